//! One choice of a reply as a sequence: which tokens were the prompt, and which id each has.

use logitdiff_text::reply::{Choice, List, Shape, Usage};

use super::entries::{entries, has_lost_key_order};
use crate::read::joining::add_note;
use crate::read::logprobs::{Entry, Naming, Token, push_sequence};
use crate::run::Run;
use logitdiff_files::limits;
use logitdiff_files::{Error, Result};

pub const LEFT_OUT_DRAFTED: &str = "Left out the tokens that speculative decoding drafted, whose logprobs come as 0; to \
                                    check them, start the server without it, or with a llama.cpp that scores them.";

pub struct Completion {
    /// Entries from the prompt's second token or so to its end, keyed by id, after one that is unscored.
    prompt: Vec<Entry>,
    /// The generated tokens' entries, after the prompt's if the request had `echo`.
    entries: Vec<Entry>,
    is_echo: bool,
    has_drafted_tokens: bool,
    pub prompt_ids: Vec<u32>,
    generated_ids: Vec<u32>,
    prompt_count: Option<usize>,
    generated_count: Option<usize>,
}

impl Completion {
    /// `shared_prompt` is the list that a chat reply holds once for all its choices.
    pub fn new(choice: Choice, shared_prompt: Option<&List>, usage: Usage) -> Result<Self> {
        let prompt_list = choice.prompt.or_else(|| shared_prompt.cloned());
        let is_sglang = prompt_list.as_ref().is_some_and(|list| list.shape == Shape::Triples);
        let mut prompt = entries(prompt_list)?;
        // Unless asked for the prompt's logprobs, SGLang lists just the prompt's last token.
        if is_sglang && !prompt.iter().any(Entry::is_scored) && usage.prompt != Some(prompt.len()) {
            prompt.clear();
        }
        Ok(Self {
            prompt,
            is_echo: choice.output.as_ref().is_some_and(List::starts_unscored),
            has_drafted_tokens: choice
                .output
                .iter()
                .flat_map(|list| &list.rows)
                .any(|row| row.is_drafted),
            entries: entries(choice.output)?,
            prompt_ids: choice.prompt_ids.unwrap_or_default(),
            generated_ids: choice.output_ids,
            prompt_count: usage.prompt,
            generated_count: usage.completion.or(usage.timed),
        })
    }

    pub fn push_to(mut self, run: &mut Run) -> Result<()> {
        if self.prompt_ids.is_empty() && has_lost_key_order(&self.prompt) {
            return Err(Error::new(
                "the keys of `prompt_logprobs` were reordered, and nothing else says which token was the actual one",
                "Save the reply as it came, or ask for `return_token_ids`.",
            ));
        }
        if self.has_drafted_tokens {
            add_note(run, LEFT_OUT_DRAFTED);
        }
        self.split_echo();
        self.name_prompt()?;
        self.name_generated(run);
        let has_ids = |entries: &[Entry]| {
            entries
                .iter()
                .all(|entry| entry.token.id.is_some() || !entry.is_scored())
        };
        if self.entries.len() == 1 && !has_ids(&self.entries) && has_ids(&self.prompt) && self.scores_prompt() {
            add_note(
                run,
                "Left out the one generated token, which has no id; ask the server for token ids to keep it.",
            );
            self.entries.clear();
        }
        let naming = if has_ids(&self.prompt) && has_ids(&self.entries) {
            Naming::Ids
        } else {
            Naming::Spellings
        };
        let is_named = |entry: &Entry| {
            if naming == Naming::Ids {
                entry.token.id.is_some()
            } else {
                entry.token.bytes.is_some()
            }
        };
        if !self.scores_prompt() && (self.prompt.is_empty() || !self.prompt.iter().all(is_named)) {
            self.prompt = vec![Entry::default()];
        }
        let generated_from = self.prompt.len();
        push_sequence(run, &joined(self.prompt, self.entries), naming, Some(generated_from));
        Ok(())
    }

    fn scores_prompt(&self) -> bool {
        self.prompt.iter().any(Entry::is_scored)
    }

    /// Moves the echoed entries to the prompt.
    fn split_echo(&mut self) {
        if !self.is_echo {
            return;
        }
        let known = [self.prompt.len(), self.prompt_ids.len()]
            .into_iter()
            .find(|&length| length > 0);
        let length = known
            .or(self.prompt_count)
            .unwrap_or(usize::MAX)
            .clamp(1, self.entries.len());
        let generated = self.entries.split_off(length);
        let echoed = std::mem::replace(&mut self.entries, generated);
        if self.prompt.is_empty() {
            self.prompt = echoed;
            return;
        }
        for (entry, echo) in self.prompt.iter_mut().zip(echoed) {
            entry.token.id = echo.token.id.or(entry.token.id);
            entry.token.bytes = echo.token.bytes.or(entry.token.bytes.take());
        }
    }

    /// Gives the prompt its full length and its ids.
    fn name_prompt(&mut self) -> Result<()> {
        let given = self.prompt_ids.len();
        let counted = self.prompt_count.unwrap_or(given).max(self.prompt.len());
        if given > 0 && given != counted {
            return Err(Error::new(
                format!("the prompt has {given} token ids, but the server counted {counted} tokens"),
                "Check that the request belongs to this reply, and that the server adds no token, such as a BOS.",
            ));
        }
        if given > 0 || self.scores_prompt() {
            limits::check(
                "unscored tokens in a prompt",
                (counted - self.prompt.len()) as u64,
                given as u64 + limits::UNLISTED_TOKENS,
            )?;
            self.prompt
                .splice(..0, vec![Entry::default(); counted - self.prompt.len()]);
        }
        for (index, (entry, &id)) in self.prompt.iter_mut().zip(&self.prompt_ids).enumerate() {
            rename(entry, id).map_err(|error| error.at(format!("prompt token {index}")))?;
        }
        Ok(())
    }

    /// Gives the generated entries their ids. llama.cpp has one entry for all the tokens of a character: the last
    /// one's.
    fn name_generated(&mut self, run: &mut Run) {
        let count = self.generated_count.unwrap_or(self.generated_ids.len());
        let has_own_ids = self.entries.first().is_some_and(|entry| entry.token.id.is_some());
        if !has_own_ids && self.generated_ids.len() == self.entries.len() {
            self.entries
                .iter_mut()
                .zip(&self.generated_ids)
                .for_each(|(entry, &id)| entry.token.id = Some(id));
        }
        let may_be_merged = |entry: &Entry| entry.token.bytes.as_ref().is_some_and(|bytes| !bytes.is_ascii());
        let first_merged = self
            .entries
            .iter()
            .position(may_be_merged)
            .filter(|_| has_own_ids && self.entries.len() < count);
        let Some(first_merged) = first_merged else { return };
        if self.generated_ids.len() == count {
            self.entries = spread(std::mem::take(&mut self.entries), &self.generated_ids);
            return;
        }
        add_note(
            run,
            "The reply merges the tokens of a character and does not list them, so its token ids hold only up to \
             there; ask llama.cpp's /completion for return_tokens, without streaming, to keep all of it.",
        );
        match first_merged {
            0 => self.entries.iter_mut().for_each(|entry| entry.token.id = None),
            _ => self.entries.truncate(first_merged),
        }
    }
}

/// The shorter list moves into the longer, which may be most of the memory in use.
fn joined(mut prompt: Vec<Entry>, mut generated: Vec<Entry>) -> Vec<Entry> {
    if prompt.len() >= generated.len() {
        prompt.append(&mut generated);
        return prompt;
    }
    generated.splice(..0, prompt);
    generated
}

/// Makes `id` the entry's token. An entry that had guessed another takes that token's score from its own list.
fn rename(entry: &mut Entry, id: u32) -> Result<()> {
    if entry.token.id.is_some_and(|own| own != id) {
        let listed = entry
            .top
            .alternatives
            .iter()
            .find(|alternative| alternative.token.id == Some(id))
            .ok_or_else(|| {
                Error::new(
                    format!("the reply does not score token {id} here"),
                    "Check that the request belongs to this reply.",
                )
            })?;
        (entry.token, entry.logprob) = (listed.token.clone(), Some(listed.logprob.into()));
    }
    entry.token.id = Some(id);
    Ok(())
}

/// Puts each entry at its token among `ids`. Where a repeated byte leaves that open, the rest stays unscored.
fn spread(entries: Vec<Entry>, ids: &[u32]) -> Vec<Entry> {
    let mut spread: Vec<Entry> = ids.iter().map(|&id| Entry::unscored(Token::with_id(id))).collect();
    let mut next = 0;
    for entry in entries {
        let Some(at) = (next..ids.len()).find(|&at| Some(ids[at]) == entry.token.id) else {
            break;
        };
        let length = entry.token.bytes.as_ref().map_or(0, |bytes| bytes.len());
        if at > next && ids[at + 1..ids.len().min(next + length).max(at + 1)].contains(&ids[at]) {
            break;
        }
        spread[at] = entry;
        next = at + 1;
    }
    spread
}
