//! Reads a generation as far as it is sure which tokens the server read and wrote.

use logitdiff_core::internal::{PartialRow, SPELLED_TOKEN_BIT, UNKNOWN_TOKEN};
use logitdiff_core::{Error, Result};
use logitdiff_files::{Flag, Message, message};
use logitdiff_text::Vocabulary;
use logitdiff_text::json::Json;
use logitdiff_text::reply::{Answer, Choice, List, Shape, read_frame};

use super::names::{Names, is_unclear};
use super::way::Way;
use crate::servers::client::Response;
use crate::servers::scored::{AUDIT_IT, Scored, refuse_positive, too_few_alternatives};
use crate::servers::server::Server;

/// The end token has no entry on most servers, nor have the three tokens at most of a character that the limit cuts.
const MOST_TOKENS_WITHOUT_ENTRY: usize = 4;

/// A reply that holds a generation with logprobs, or one that ended before its first token.
pub struct Generation {
    choice: Choice,
    prompt_tokens: Option<usize>,
    generated_tokens: Option<usize>,
    /// The reply without its list of ids, beside which the parser would drop the alternatives that are named by text.
    body: String,
}

impl Generation {
    /// None for a refusal, and for a reply without logprobs.
    pub fn find(response: &Response) -> Option<Self> {
        let mut reply = Json::parse(&String::from_utf8_lossy(&response.body))
            .ok()
            .filter(|_| response.status == 200)?;
        let Answer {
            choices,
            usage,
            error: None,
            ..
        } = read_frame(&reply, 0, false).ok()?
        else {
            return None;
        };
        let [choice] = <[Choice; 1]>::try_from(choices).ok()?;
        let wrote_nothing = choice.text.as_deref().is_none_or(str::is_empty) && choice.output_ids.is_empty();
        let ended_at_once = wrote_nothing && choice.stopped() && usage.completion <= Some(1);
        if !ended_at_once && choice.output.as_ref().is_none_or(|list| list.rows.is_empty()) {
            return None;
        }
        if let Some(Json::List(choices)) = reply.get_mut("choices")
            && let Some(ids) = choices.first_mut().and_then(|choice| choice.get_mut("token_ids"))
        {
            *ids = Json::Null;
        }
        Some(Self {
            choice,
            prompt_tokens: usage.prompt,
            generated_tokens: usage.completion,
            body: reply.to_string(),
        })
    }

    /// The server's count is all that shows which tokens it read. A reference that read others would diverge.
    pub fn check_prompt(&self, ids: &[u32], way: Way) -> Result<()> {
        let Some(counted) = self.prompt_tokens else {
            let cause = "the server does not count the prompt's tokens, so nothing shows that it reads the model's";
            return Err(Error::of_source(
                cause,
                "Compare it with another server, which needs no tokenizer.",
            ));
        };
        if counted == ids.len() {
            return Ok(());
        }
        let (maker, next_step): (&str, Message) = match way {
            Way::Ids => (
                "it was sent",
                "Check that it adds no token, such as a BOS, to a prompt of ids.".into(),
            ),
            Way::Text { .. } => (
                "the model's tokenizer makes",
                message!(
                    "The server's tokenizer differs or adds a BOS, which is a fault of its model file, or its context is too \
                 short. To compare all the same, give {} that both read alike, with the BOS if it adds one.",
                    Flag::named("prompts")
                ),
            ),
            Way::Chat { .. } => (
                "the model's chat template makes",
                "The server has another template or a system prompt of its own. Give it the model's, or give hf: a \
                 folder that has the server's."
                    .into(),
            ),
        };
        Err(Error::of_source(
            format!(
                "the server reads a prompt as {counted} tokens, where {maker} {}",
                ids.len()
            ),
            next_step,
        ))
    }

    /// The generated tokens by their text, each with the row that scores it.
    pub fn spelled(&self, server: &Server, top_k: usize) -> Result<Scored> {
        let Some(list) = self.choice.output.as_ref().filter(|list| !list.rows.is_empty()) else {
            return Ok(Scored::default());
        };
        self.check_entries(list, top_k)?;
        let mut scored = server.parse(self.body.as_bytes(), None)?.scored;
        if list.starts_unscored() || scored.tokens.first() != Some(&UNKNOWN_TOKEN) {
            return Err(Error::of_source(
                "the server gives entries for the prompt unasked",
                AUDIT_IT,
            ));
        }
        scored.tokens.remove(0);
        scored.rows.resize(scored.tokens.len(), PartialRow::default());
        for (row, given) in scored.rows.iter_mut().zip(&list.rows) {
            // Two tokens with one text share a key, and nothing says whose value it has.
            if list.shape == Shape::Columns && given.top.len() < top_k {
                row.top.clear();
            }
        }
        Ok(scored)
    }

    fn check_entries(&self, list: &List, top_k: usize) -> Result<()> {
        let entries = list.rows.len();
        // After a token without an entry, every later one would be scored in another context.
        let is_whole = match self.generated_tokens {
            Some(tokens) if self.choice.diverted => (entries..=entries + 1).contains(&tokens),
            Some(tokens) => (entries..=entries + MOST_TOKENS_WITHOUT_ENTRY).contains(&tokens),
            None => !self.choice.diverted,
        };
        if !is_whole {
            let tokens = self
                .generated_tokens
                .map_or_else(|| "more".into(), |tokens| tokens.to_string());
            let next_step = if self.choice.diverted {
                "Switch off its parser of reasoning and tools."
            } else {
                AUDIT_IT
            };
            return Err(Error::of_source(
                format!("the server gives {entries} entries for {tokens} tokens"),
                next_step,
            ));
        }
        let scores = list.rows.iter().flat_map(|row| row.top.iter().chain([&row.own]));
        refuse_positive(scores.filter_map(|score| Some(score.logprob? as f32)))?;
        let most = list.rows.iter().map(|row| row.top.len()).max().unwrap_or(0);
        if top_k > 1 && most + 1 < top_k {
            Err(too_few_alternatives(most, top_k))
        } else {
            Ok(())
        }
    }

    /// Gives the tokens of `spelled` their ids. The tokens end at the first that has none, and so does each list of
    /// alternatives, which then still holds the likeliest.
    pub fn with_ids(&self, spelled: Scored, names: &Names, vocabulary: &Vocabulary) -> Result<Scored> {
        let id_of = |token: u32| match spelled.spellings.get(&token) {
            Some(spelling) => names.id(spelling),
            None => (token & SPELLED_TOKEN_BIT == 0).then_some(token),
        };
        let given_ids = &self.choice.output_ids;
        let tokens: Vec<u32> = if given_ids.len() == spelled.tokens.len() {
            given_ids.clone()
        } else {
            self.check_text(&spelled, &id_of, vocabulary)?;
            spelled.tokens.iter().map_while(|&token| id_of(token)).collect()
        };
        let mut rows = Vec::new();
        for row in spelled.rows.iter().take(tokens.len()) {
            let top = row
                .top
                .iter()
                .map_while(|&(token, logprob)| Some((id_of(token)?, logprob)))
                .collect();
            rows.push(PartialRow { top, ..*row });
        }
        Ok(Scored {
            tokens,
            rows,
            ..Scored::default()
        })
    }

    /// A token that is misspelled, as by the loss of its space, would pass for another one.
    fn check_text(&self, spelled: &Scored, id_of: &dyn Fn(u32) -> Option<u32>, vocabulary: &Vocabulary) -> Result<()> {
        let Some(text) = self.choice.text.as_ref().filter(|_| !self.choice.diverted) else {
            return Ok(());
        };
        let mut rest = text.as_bytes().trim_ascii_start();
        let mut is_opening = true;
        for (index, token) in spelled.tokens.iter().enumerate() {
            let Some(spelling) = spelled.spellings.get(token).filter(|spelling| !is_unclear(spelling)) else {
                break;
            };
            // Servers leave the first space and the markers out of the text, and may end it early.
            let piece = if is_opening {
                spelling.trim_ascii_start()
            } else {
                spelling
            };
            if let Some(after) = rest.strip_prefix(piece) {
                rest = after;
                is_opening &= piece.is_empty();
            } else if piece.starts_with(rest) || rest.starts_with("\u{fffd}".as_bytes()) {
                break;
            } else if !id_of(*token).is_some_and(|id| vocabulary.is_special(id)) {
                let shown = String::from_utf8_lossy(spelling);
                let cause =
                    format!("generated token {index} is spelled {shown:?}, unlike the text, so its id is unknown");
                return Err(Error::of_source(cause, AUDIT_IT));
            }
        }
        Ok(())
    }
}

/// Two runs may have written different tokens under one unclear spelling, and go on from different contexts.
pub fn until_unclear(mut spelled: Scored) -> Scored {
    let is_clear = |token: &&u32| {
        spelled
            .spellings
            .get(token)
            .is_none_or(|spelling| !is_unclear(spelling))
    };
    let length = spelled.tokens.iter().take_while(is_clear).count();
    spelled.tokens.truncate(length);
    spelled.rows.truncate(length);
    spelled
}
