//! Holds the candidate's prompt for one conversation against the reference's.

use logitdiff_files::Result;

use super::allowances::{own_opening, readings_of};
use crate::conversation::{Content, Conversation, Ending};
use crate::excerpt::common_ends;
use crate::renderer::Renderer;
use crate::server::{Ground, Prompt, Refusal, Served};
use crate::sides::{Candidate, Sides};

#[derive(Clone)]
pub enum Compared {
    /// With a note for each allowance that it took.
    Agrees(Vec<String>),
    /// The model's own template refuses it.
    DoesNotApply(String),
    Declined(String),
    Differs(Difference),
}

#[derive(Clone)]
pub enum Difference {
    /// The reference's prompt and the candidate's.
    Texts([String; 2]),
    /// The text is the same.
    Ids,
    Counts([usize; 2]),
    Fails(String),
}

pub struct Comparer<'a> {
    pub sides: &'a Sides<'a>,
    /// What a server puts around the text that it shows.
    around: [String; 2],
}

impl<'a> Comparer<'a> {
    pub fn new(sides: &'a Sides<'a>) -> Result<Self> {
        let ends = match sides.server() {
            Some(server) => server.ends()?.unwrap_or_default(),
            None => Default::default(),
        };
        let around = [ends.opening, ends.closing].map(|ids| ids.iter().map(|&id| sides.data.text_of(id)).collect());
        Ok(Self { sides, around })
    }

    /// With whether the candidate gave only a count.
    pub fn compare(&self, conversation: &Conversation) -> Result<(Compared, bool)> {
        let wanted = match self.sides.renderer().render(conversation)? {
            Ok(prompt) => prompt,
            Err(reason) => return Ok((Compared::DoesNotApply(reason), false)),
        };
        if let Some(limit) = self.sides.server().and_then(|server| server.silent_limit())
            && self.sides.encode(&wanted)?.len() >= limit
        {
            return Ok((
                Compared::Declined(format!("the server's context has only {limit} tokens")),
                false,
            ));
        }
        Ok(match self.prompt_of_candidate(conversation)? {
            Ok(prompt) => (
                self.judge(conversation, &wanted, &prompt)?,
                matches!(prompt, Prompt::Count(_)),
            ),
            Err(refusal) if is_fault(&refusal, conversation, self.sides) => {
                (Compared::Differs(Difference::Fails(refusal.words)), false)
            }
            Err(refusal) => (Compared::Declined(refusal.words), false),
        })
    }

    pub fn judge(&self, conversation: &Conversation, wanted: &str, prompt: &Prompt) -> Result<Compared> {
        if let Some(notes) = self.agreement(conversation, prompt)? {
            return Ok(Compared::Agrees(notes));
        }
        let sides = self.sides;
        if let Prompt::Text(text) = prompt
            && let Some(note) = own_opening(
                conversation,
                &self.closest_reading(conversation, wanted, text)?,
                text,
                sides,
            )
        {
            return Ok(Compared::Agrees(vec![note]));
        }
        Ok(Compared::Differs(match prompt {
            Prompt::Text(text) => Difference::Texts([self.closest_reading(conversation, wanted, text)?, text.clone()]),
            Prompt::Count(count) => Difference::Counts([sides.encode(wanted)?.len(), *count]),
            Prompt::Ids(ids) => {
                let text = sides.decode(ids)?;
                let wanted = self.closest_reading(conversation, wanted, &text)?;
                match sides.decode(&sides.encode(&wanted)?)? {
                    wanted if wanted == text => Difference::Ids,
                    wanted => Difference::Texts([wanted, text]),
                }
            }
        }))
    }

    /// The notes of the first allowed reading that gives this prompt.
    pub fn agreement(&self, conversation: &Conversation, prompt: &Prompt) -> Result<Option<Vec<String>>> {
        for reading in readings_of(conversation, self.sides) {
            if let Ok(wanted) = self.sides.renderer().render_on(reading.day, &reading.conversation)?
                && self.is_same(&wanted, prompt)?
            {
                return Ok(Some(reading.notes));
            }
        }
        Ok(None)
    }

    /// Of all readings, the prompt that is like `got` for longest. An allowed change must not hide the fault behind it.
    fn closest_reading(&self, conversation: &Conversation, wanted: &str, got: &str) -> Result<String> {
        let likeness = |text: &str| {
            let (start, end) = common_ends(text.as_bytes(), got.as_bytes());
            start + end
        };
        let mut closest = wanted.to_owned();
        for reading in readings_of(conversation, self.sides) {
            let prompt = self.sides.renderer().render_on(reading.day, &reading.conversation)?;
            closest = prompt
                .ok()
                .filter(|prompt| likeness(prompt) > likeness(&closest))
                .unwrap_or(closest);
        }
        Ok(closest)
    }

    fn is_same(&self, wanted: &str, prompt: &Prompt) -> Result<bool> {
        let agrees = |ids: &[u32]| match prompt {
            Prompt::Ids(own) => own == ids,
            Prompt::Count(count) => *count == ids.len(),
            Prompt::Text(_) => false,
        };
        if let Prompt::Text(text) = prompt {
            return Ok(text == wanted);
        }
        if agrees(&self.sides.encode(wanted)?) {
            return Ok(true);
        }
        Ok(match self.sides.allowed_tokenizer() {
            Some(allowed) => self
                .sides
                .encode_with(&allowed.tokenizer, wanted)?
                .is_some_and(|ids| agrees(&ids)),
            None => false,
        })
    }

    fn prompt_of_candidate(&self, conversation: &Conversation) -> Served<Prompt> {
        match self.sides.candidate {
            Candidate::Server(server) => Ok(server.show(conversation)?.map(|prompt| match prompt {
                Prompt::Text(text) => Prompt::Text(format!("{}{text}{}", self.around[0], self.around[1])),
                other => other,
            })),
            Candidate::Files(setup) => {
                let library = self.sides.library;
                let prompt = Renderer { setup, library }.render(conversation)?;
                Ok(prompt.map(Prompt::Text).map_err(|reason| Refusal {
                    words: format!("its template says {reason:?}"),
                    ground: Ground::Failure,
                }))
            }
        }
    }
}

/// An engine that runs the model's template must take what that takes, unless it says that it lacks something. Other
/// servers have rules of their own, and are held only to plain text. None has to go on with a prefilled answer.
fn is_fault(refusal: &Refusal, conversation: &Conversation, sides: &Sides) -> bool {
    let is_plain_text = |content: &Content| matches!(content, Content::Text(text) if !text.is_empty());
    let is_plain = conversation.tools.is_empty()
        && conversation.switches.is_empty()
        && conversation
            .messages
            .iter()
            .all(|message| is_plain_text(&message.content) && message.reasoning.is_none());
    let is_rejected_wrongly = refusal.ground == Ground::Rejection && sides.ways.runs_jinja;
    conversation.ending != Ending::Prefill && (refusal.is_failure() || is_rejected_wrongly || is_plain)
}
