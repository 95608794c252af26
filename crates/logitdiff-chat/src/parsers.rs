//! Does the client get what the model wrote? The server is given a turn as the template writes it, and the message
//! that the turn was made from must come back, whole and streamed.

use logitdiff_core::internal::wording::count;
use logitdiff_files::Result;
use serde_json::{Value, json};

use crate::excerpt::{excerpts, quoted};
use crate::outcome::{Finding, Outcome, Pattern};
use crate::samples::{CALL_WITH_TYPES, SINGLE_ARGUMENTS};
use crate::server::{Parsed, Prompt, Refusal, Served, Server, Turn};
use crate::sides::Sides;
use crate::turns::turn_of;

const LOOK_AT: &str = "which parsers for tools and reasoning the server uses, and then their code";

/// A clause that follows "the server", and what should have come and what came.
type Flaw = (String, [String; 2]);

pub fn check_parsers(sides: &Sides, turns: &[Vec<Turn>]) -> Result<Outcome> {
    let Some(server) = sides.server() else {
        return Ok(Outcome::skipped(&format!("a {} has no parser", sides.noun())));
    };
    if turns.is_empty() {
        return Ok(Outcome::skipped("no template shows what the model writes"));
    }
    let (mut outcome, mut parsed) = (Outcome::default(), Vec::new());
    for ways in turns {
        let mut first_refusal = None;
        for turn in ways {
            match check_turn(sides, server, turn, &mut outcome)? {
                Ok(()) => {
                    parsed.push(&turn.message);
                    first_refusal = None;
                    break;
                }
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
            }
        }
        if let Some(refusal) = first_refusal {
            let kind = if ways[0].message.calls.is_empty() {
                "some answers"
            } else {
                "some calls"
            };
            outcome.leave_out(format!("{kind}, as {}", refusal.words));
        }
    }
    if !parsed.is_empty() {
        let with_calls = parsed.iter().filter(|message| !message.calls.is_empty()).count();
        let with_reasoning = parsed.iter().filter(|message| message.reasoning.is_some()).count();
        let turns = count(parsed.len(), "turn");
        outcome.checked.push(format!(
            "{turns}, whole and streamed: {with_calls} with calls, {with_reasoning} with reasoning"
        ));
    }
    Ok(outcome)
}

fn check_turn(sides: &Sides, server: &dyn Server, turn: &Turn, outcome: &mut Outcome) -> Served<()> {
    let shown = match server.show(&turn.conversation)? {
        Ok(Prompt::Text(text)) => Some(text),
        Ok(Prompt::Ids(ids)) => Some(sides.decode(&ids)?),
        Ok(Prompt::Count(_)) => None,
        Err(refusal) => return Ok(Err(refusal)),
    };
    if shown.is_some_and(|prompt| !prompt.ends_with(&turn.cue)) {
        return Refusal::because("the server's prompt ends otherwise than the template's");
    }
    let mut found = finding_in(sides, server, turn)?;
    // Some templates write a boolean as Python does. Under a grammar the model cannot, so no client gets that failure.
    let as_json = Turn {
        text: turn.text.replace("False", "false"),
        ..turn.clone()
    };
    if matches!(found, Ok(Some(_)))
        && sides.ways.constrains_calls
        && as_json.text != turn.text
        && matches!(finding_in(sides, server, &as_json)?, Ok(None))
    {
        let engine = sides.ways.name;
        outcome.allow(format!(
            "The template writes False in a call. {engine} cannot parse that, and makes the model write false."
        ));
        found = Ok(None);
    }
    match found {
        Ok(Some(finding)) => {
            let smaller = of_single_arguments(sides, server, turn)?;
            let findings = if smaller.is_empty() { vec![finding] } else { smaller };
            findings.into_iter().for_each(|finding| outcome.find(finding));
            Ok(Ok(()))
        }
        other => Ok(other.map(drop)),
    }
}

/// Shrinks a call with many arguments to each one that does not come back.
fn of_single_arguments(sides: &Sides, server: &dyn Server, turn: &Turn) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let has_many = turn.message.calls.iter().any(|call| call.name == CALL_WITH_TYPES.name);
    for (index, arguments) in SINGLE_ARGUMENTS.into_iter().enumerate().filter(|_| has_many) {
        let mut message = turn.message.clone();
        message.calls[0].arguments = arguments;
        if let Some(smaller) = turn_of(sides, &turn.conversation, &message)? {
            findings.extend(finding_in(sides, server, &smaller)?.ok().flatten());
        }
        // The first is as plain as a call can be, so whatever is wrong with it is wrong with all.
        if index == 0 && !findings.is_empty() {
            break;
        }
    }
    Ok(findings)
}

fn finding_in(sides: &Sides, server: &dyn Server, turn: &Turn) -> Served<Option<Finding>> {
    for streams in [false, true] {
        let flaw = match server.parse(turn, streams)? {
            Ok(parsed) if !streams && leaves_reasoning_unparsed(turn, &parsed) => {
                let flag = sides
                    .ways
                    .reasoning_flag
                    .map_or(String::new(), |flag| format!("; see {flag}"));
                return Refusal::because(&format!("the server leaves reasoning in the content{flag}"));
            }
            Ok(parsed) => flaw_in(&parsed, turn),
            Err(refusal) if refusal.is_failure() => {
                let written = match &turn.message.calls[..] {
                    [] => "an answer".to_owned(),
                    [call] => format!("a call with {}", call.arguments),
                    _ => "two calls, of which one has no arguments".to_owned(),
                };
                Some((
                    format!("fails to parse {written}, as the template writes it"),
                    ["a message".to_owned(), refusal.words],
                ))
            }
            Err(refusal) => return Ok(Err(refusal)),
        };
        if let Some((clause, shown)) = flaw {
            let summary = format!(
                "{}the server {clause}",
                if streams { "only when it streams, " } else { "" }
            );
            let evidence = format!("The model wrote: {}", turn.text);
            return Ok(Ok(Some(Finding {
                text: Some(turn.text.clone()),
                request: Some(turn.conversation.body(&json!({}))),
                ..Finding::new(Pattern::Parser, summary, LOOK_AT).showing(evidence, shown)
            })));
        }
    }
    Ok(Ok(None))
}

fn leaves_reasoning_unparsed(turn: &Turn, parsed: &Parsed) -> bool {
    turn.message
        .reasoning
        .is_some_and(|reasoning| parsed.reasoning.is_empty() && parsed.content.contains(reasoning))
}

/// Engines trim content and reasoning as they like, so spaces at their ends do not count.
fn flaw_in(parsed: &Parsed, turn: &Turn) -> Option<Flaw> {
    let message = &turn.message;
    let (content, reasoning) = (message.texts().concat(), message.reasoning.unwrap_or_default());
    let got = parsed.content.trim();
    // A server with no parser for reasoning rightly leaves an empty `<think>` in the content.
    let lead = turn
        .lead
        .as_deref()
        .filter(|_| message.reasoning.is_none())
        .unwrap_or_default()
        .trim();
    let got = got.strip_prefix(lead).unwrap_or(got).trim();
    if parsed.reasoning.trim() != reasoning {
        let clause = match reasoning {
            "" => "takes an answer for reasoning",
            _ if parsed.content.contains(reasoning) => "leaves reasoning in the content",
            _ => "does not give the reasoning as it was written",
        };
        return Some((clause.to_owned(), excerpts(reasoning, parsed.reasoning.trim())));
    }
    let wanted = Vec::from_iter(message.calls.iter().map(|call| call.name));
    let names = Vec::from_iter(parsed.calls.iter().map(|(name, _)| name.as_str()));
    if names != wanted {
        let clause = match names.len() {
            0 => "does not recognise a call as the template writes it",
            length if length < wanted.len() => "loses one of two calls",
            _ => "gives other calls than were written",
        };
        let got = if names.is_empty() {
            format!("no call, and the content {}", quoted(got))
        } else {
            names.join(", ")
        };
        return Some((clause.to_owned(), [wanted.join(", "), got]));
    }
    for (call, (_, arguments)) in message.calls.iter().zip(&parsed.calls) {
        if let Some(flaw) = flaw_in_arguments(call.arguments, arguments) {
            return Some(flaw);
        }
    }
    (got != content).then(|| {
        (
            "does not give the content as it was written".to_owned(),
            excerpts(&content, got),
        )
    })
}

fn flaw_in_arguments(written: &str, given: &str) -> Option<Flaw> {
    let wanted: Value = serde_json::from_str(written).expect("the samples are JSON");
    let got = serde_json::from_str::<Value>(given).ok().filter(Value::is_object);
    let Some(got) = got else {
        return Some((
            "gives a call's arguments that are no JSON object".to_owned(),
            excerpts(written, given),
        ));
    };
    let mut keys = [&wanted, &got]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|fields| fields.keys());
    let key = keys.find(|&key| wanted.get(key) != got.get(key))?;
    let clause = match (wanted.get(key), got.get(key)) {
        (Some(one), Some(other)) if std::mem::discriminant(one) != std::mem::discriminant(other) => {
            format!("changes the type of a call's argument, from {one} to {other}")
        }
        (Some(_), Some(_)) => "changes the value of a call's argument".to_owned(),
        (Some(_), None) => "loses an argument of a call".to_owned(),
        (None, _) => "adds an argument to a call".to_owned(),
    };
    let shown = [&wanted, &got].map(|fields| {
        fields
            .get(key)
            .map_or(format!("no {key}"), |value| format!("{key}: {value}"))
    });
    Some((clause, shown))
}
