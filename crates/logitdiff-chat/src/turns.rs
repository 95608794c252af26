//! What the model would write for an assistant's message. The template is the specification: the turn is what it adds
//! to the prompt, up to the token that ends it.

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

/// The plain answer comes first, if the template has any turn. Each is there in the ways that the template can write it,
/// with thinking on or off, the likeliest first.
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
    for message in messages.iter().filter(|_| sides.has_template()) {
        let mut ways = Vec::new();
        for conversation in conversations_before(message, sides) {
            ways.extend(turn_of(sides, conversation, message)?);
        }
        all.extend((!ways.is_empty()).then_some(ways));
    }
    Ok(all)
}

fn conversations_before(message: &Message, sides: &Sides) -> Vec<Conversation> {
    let mut plain = Conversation::of_question(QUESTION);
    let is_called = |tool: &&str| message.calls.iter().any(|call| tool.contains(call.name));
    plain.tools = [WEATHER, NOTE, CLOCK].into_iter().filter(is_called).collect();
    let (renderer, thinks) = (sides.renderer(), message.reasoning.is_some());
    let switch = THINKING_SWITCHES
        .into_iter()
        .find(|name| renderer.source(&plain).contains(name));
    let switched = switch.map(|name| plain.with_switch(name, thinks));
    switched.into_iter().chain([plain]).collect()
}

fn turn_of(sides: &Sides, conversation: Conversation, message: &Message) -> Result<Option<Turn>> {
    let answered = conversation.with(|own| {
        own.messages.push(message.clone());
        own.ending = Ending::Closed;
    });
    let (Ok(prompt), Ok(whole)) = (
        sides.renderer().render(&conversation)?,
        sides.renderer().render(&answered)?,
    ) else {
        return Ok(None);
    };
    let (Some(written), Some(question)) = (whole.strip_prefix(&prompt), prompt.rfind(QUESTION)) else {
        return Ok(None);
    };
    let stops = &sides.reference.stops.ids;
    let first_stop = stops
        .iter()
        .filter_map(|&id| Some((written.find(&sides.data.text_of(id))?, id)))
        .min();
    // Some templates leave the end to the next message, whose role is a stop.
    let Some((length, end)) = first_stop.or(stops.first().map(|&id| (written.len(), id))) else {
        return Ok(None);
    };
    let text = &written[..length];
    let mut said = message.texts();
    said.extend(message.reasoning);
    said.extend(message.calls.iter().map(|call| call.name));
    if !said.iter().all(|words| text.contains(words)) {
        return Ok(None);
    }
    // After a marker, as in the prompt, SentencePiece puts no space before it.
    let (before, mut ids) = (sides.encode(&prompt)?, sides.encode(&format!("{prompt}{text}"))?);
    ids = match ids.strip_prefix(&before[..]) {
        Some(own) => own.to_vec(),
        None => sides.encode(text)?,
    };
    Ok(Some(Turn {
        conversation,
        message: message.clone(),
        cue: prompt[question..].to_owned(),
        text: text.to_owned(),
        markers: ids.iter().copied().filter(|&id| sides.data.is_added(id)).collect(),
        ids,
        end,
    }))
}
