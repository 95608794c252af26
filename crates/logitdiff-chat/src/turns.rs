//! What the model would write for an assistant's message. The template is the specification: the turn is what it adds
//! to the prompt, up to the token that ends it.

use std::collections::BTreeSet;

use logitdiff_files::Result;

use crate::conversation::{Call, Conversation, Ending, Message};
use crate::samples::{
    ANSWER, CALL_WITH_STRINGS, CALL_WITH_TYPES, CALL_WITHOUT_ARGUMENTS, CLOCK, NOTE, QUESTION, WEATHER, WEATHER_CALL,
    after_reasoning, assistant, calling,
};
use crate::server::Turn;
use crate::sides::Sides;

/// It looks a little like the start of a call or of reasoning, and has a character that takes several tokens.
const AWKWARD_ANSWER: &str = "As 1 <2, {\"a\": [1]} is 🦙.";
const THINKING_SWITCHES: [&str; 2] = ["enable_thinking", "thinking"];

/// Each message is there in the ways that the template can write it, with thinking on or off, the likeliest first.
pub fn turns_of(sides: &Sides) -> Result<Vec<Vec<Turn>>> {
    let calls: [(&str, &[Call]); 4] = [
        ("", &[CALL_WITH_STRINGS]),
        ("", &[CALL_WITH_TYPES]),
        ("Let me look.", &[WEATHER_CALL]),
        ("", &[WEATHER_CALL, CALL_WITHOUT_ARGUMENTS]),
    ];
    let mut messages = vec![assistant(AWKWARD_ANSWER), after_reasoning(assistant(ANSWER))];
    messages.extend(calls.map(|(text, calls)| calling(text, calls)));
    messages.push(after_reasoning(calling("", &[WEATHER_CALL])));
    let mut all = Vec::new();
    for message in messages.into_iter().filter(|_| sides.has_template()) {
        let mut ways = ways_to_write(sides, &message)?;
        // Some prompts always open the reasoning.
        if ways.is_empty() && message.reasoning.is_none() {
            ways = ways_to_write(sides, &after_reasoning(message))?;
        }
        all.extend((!ways.is_empty()).then_some(ways));
    }
    Ok(all)
}

fn ways_to_write(sides: &Sides, message: &Message) -> Result<Vec<Turn>> {
    let mut plain = Conversation::of_question(QUESTION);
    let is_called = |tool: &&str| message.calls.iter().any(|call| tool.contains(call.name));
    plain.tools = [WEATHER, NOTE, CLOCK].into_iter().filter(is_called).collect();
    let (renderer, thinks) = (sides.renderer(), message.reasoning.is_some());
    let conversations = match THINKING_SWITCHES
        .into_iter()
        .find(|name| renderer.source(&plain).contains(name))
    {
        Some(name) => vec![plain.with_switch(name, thinks), plain.with_switch(name, !thinks)],
        None => vec![plain],
    };
    let mut ways = Vec::new();
    for conversation in conversations {
        ways.extend(turn_of(sides, &conversation, message)?);
    }
    Ok(ways)
}

/// None where the template does not write the whole message after its own generation prompt.
pub fn turn_of(sides: &Sides, conversation: &Conversation, message: &Message) -> Result<Option<Turn>> {
    let Ok(prompt) = sides.renderer().render(conversation)? else {
        return Ok(None);
    };
    let written = |message: &Message| -> Result<Option<String>> {
        let answered = conversation.with(|own| {
            own.messages.push(message.clone());
            own.ending = Ending::Closed;
        });
        let whole = sides.renderer().render(&answered)?.unwrap_or_default();
        Ok(whole.strip_prefix(&prompt).map(str::to_owned))
    };
    let plain_answer = Message {
        reasoning: message.reasoning,
        ..assistant(ANSWER)
    };
    let (Some(whole), Some(question)) = (written(message)?, prompt.rfind(QUESTION)) else {
        return Ok(None);
    };
    let plain = written(&plain_answer)?.unwrap_or_default();
    let (lead, after_the_answer) = plain.split_once(ANSWER).unwrap_or_default();
    let ends = ends_of_a_turn(sides, after_the_answer);
    // Some templates leave the end to the next message, whose role is a stop.
    let Some((length, end)) = first_of(&ends, &whole, sides).or(ends.first().map(|&id| (whole.len(), id))) else {
        return Ok(None);
    };
    let text = &whole[..length];
    // A template may keep an answer's text after its calls, for the history. No model writes it there.
    let mut said = Vec::from_iter(message.reasoning);
    said.extend(message.texts().into_iter().filter(|words| !words.is_empty()));
    said.extend(message.calls.iter().map(|call| call.name));
    let places: Option<Vec<usize>> = said.iter().map(|words| text.find(words)).collect();
    if !places.is_some_and(|places| places.is_sorted()) {
        return Ok(None);
    }
    let is_lead = |lead: &&str| text.starts_with(lead) && lead.contains(message.reasoning.unwrap_or_default());
    // After the prompt, SentencePiece puts no space before it.
    let (before, with_text) = (sides.encode(&prompt)?, sides.encode(&format!("{prompt}{text}"))?);
    let ids = match with_text.strip_prefix(&before[..]) {
        Some(own) => own.to_vec(),
        None => sides.encode(text)?,
    };
    Ok(Some(Turn {
        conversation: conversation.clone(),
        message: message.clone(),
        cue: prompt[question..].to_owned(),
        lead: [lead, lead.trim_end()].into_iter().find(is_lead).map(str::to_owned),
        text: text.to_owned(),
        markers: ids.iter().copied().filter(|&id| sides.data.is_added(id)).collect(),
        ids,
        end,
    }))
}

/// A generation config may lack the very marker that the template closes an answer with.
fn ends_of_a_turn(sides: &Sides, after_the_answer: &str) -> BTreeSet<u32> {
    let mut ends = sides.reference.stops.ids.clone();
    let stop = first_of(&ends, after_the_answer, sides);
    let before_the_stop = &after_the_answer[..stop.map_or(after_the_answer.len(), |(place, _)| place)];
    if stop.is_none() || before_the_stop.ends_with('\n') {
        let mut added = sides.data.added().filter(|(_, text)| !text.trim().is_empty());
        ends.extend(
            added
                .find(|(_, text)| before_the_stop.trim_end().ends_with(text))
                .map(|(id, _)| id),
        );
    }
    ends
}

/// The place and the id of the first of these tokens in a text.
fn first_of(ids: &BTreeSet<u32>, text: &str, sides: &Sides) -> Option<(usize, u32)> {
    ids.iter()
        .filter_map(|&id| Some((text.find(&sides.data.text_of(id))?, id)))
        .min()
}
