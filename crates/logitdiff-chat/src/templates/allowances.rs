//! The other prompts that a sound server may make of a conversation. Each is the reference's own, for a request that
//! was changed as the engine documents it.

use crate::conversation::{Content, Conversation, Ending, Part};
use crate::excerpt::{quoted, visible};
use crate::renderer::{as_lists, joined, without_null};
use crate::sides::Sides;

/// The server's today may be another, by its time zone.
const DAYS: [i32; 3] = [0, -1, 1];
const THINKING: &str = "enable_thinking";

#[derive(Clone)]
pub struct Reading {
    pub conversation: Conversation,
    pub day: Option<i32>,
    /// One for each change that a user should know of.
    pub notes: Vec<String>,
}

/// Every combination of the changes, with the conversation as it is first.
pub fn readings_of(conversation: &Conversation, sides: &Sides) -> Vec<Reading> {
    let mut readings = vec![Reading {
        conversation: conversation.clone(),
        day: None,
        notes: Vec::new(),
    }];
    if sides.server().is_none() {
        return readings;
    }
    let (ways, engine) = (&sides.ways, sides.ways.name);
    let renderer = sides.renderer();
    let source = renderer.source(conversation);
    add(&mut readings, None, without_null);
    for separator in ["\n", "", "\n\n", " "] {
        let note = format!("The server joins a list of text parts with {}.", quoted(separator));
        add(&mut readings, Some(note), |own| joined(own, separator));
    }
    if !source.contains("reasoning_content") && source.contains("'thinking'") {
        let note = "The server gives the template reasoning as a part of the content.".to_owned();
        add(&mut readings, Some(note), with_reasoning_as_a_part);
    }
    if ways.uses_transformers {
        let note =
            "The server gives the template text as a list of one part, which that renders differently.".to_owned();
        add(&mut readings, Some(note), as_lists);
    }
    if ways.thinks_unless_told && source.contains(THINKING) && !conversation.switches.contains_key(THINKING) {
        let note =
            format!("{engine} turns enable_thinking on where a request does not say, and the template does not.");
        add(&mut readings, Some(note), |own| own.with_switch(THINKING, true));
    }
    if !ways.runs_jinja && conversation.ending == Ending::Prefill {
        let note =
            "The server starts a new turn after a prefilled answer. It has no continue_final_message.".to_owned();
        add(&mut readings, Some(note), |own| {
            own.with(|own| own.ending = Ending::NewTurn)
        });
    }
    if source.contains("strftime_now") || source.contains("date_string") {
        for reading in readings.clone() {
            readings.extend(DAYS.map(|day| Reading {
                day: Some(day),
                ..reading.clone()
            }));
        }
    }
    readings
}

/// A note, if the two prompts differ only in what comes between the question and a prefilled answer.
pub fn own_opening(conversation: &Conversation, wanted: &str, got: &str, sides: &Sides) -> Option<String> {
    let [.., question, answer] = &conversation.messages[..] else {
        return None;
    };
    let (question, answer) = (question.texts().concat(), answer.texts().concat());
    let (before, opening) = wanted.strip_suffix(&answer)?.rsplit_once(&question)?;
    let (own_before, own) = got.strip_suffix(&answer)?.rsplit_once(&question)?;
    let is_allowed = sides.ways.opens_prefills_itself && conversation.ending == Ending::Prefill && before == own_before;
    let engine = sides.ways.name;
    is_allowed.then(|| {
        format!(
            "{engine} opens a prefilled answer by its own rules, with \"{}\" for \"{}\".",
            visible(own),
            visible(opening)
        )
    })
}

/// Mistral's templates take reasoning only in this form.
fn with_reasoning_as_a_part(conversation: &Conversation) -> Conversation {
    conversation.with_each_message(|message| {
        if let Some(reasoning) = message.reasoning.take() {
            let texts = message.texts().into_iter().filter(|text| !text.is_empty());
            let texts = texts.map(|text| Part::Text(text.to_owned()));
            message.content = Content::Parts([Part::Reasoning(reasoning)].into_iter().chain(texts).collect());
        }
    })
}

fn add(readings: &mut Vec<Reading>, note: Option<String>, change: impl Fn(&Conversation) -> Conversation) {
    for reading in readings.clone() {
        let conversation = change(&reading.conversation);
        if readings.iter().all(|own| own.conversation != conversation) {
            readings.push(Reading {
                conversation,
                day: None,
                notes: reading.notes.into_iter().chain(note.clone()).collect(),
            });
        }
    }
}
