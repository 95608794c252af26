//! Gemini's `generateContent`: a whole reply, or one event of its stream. The API spells keys in camel case, and its
//! Python client saves them with underscores.

use super::joining::add_choice;
use super::lists;
use super::model::{Answer, Choice, List, Origin, Row, Score, Shape, Usage};
use super::scores::{Parsed, exactly, logprob, token};
use crate::json::Json;

const FIELD: &str = "logprobsResult.chosenCandidates";

pub fn is_gemini(body: &Json) -> bool {
    body["candidates"].is_list()
}

pub fn is_gemini_list(list: &List) -> bool {
    list.field == FIELD
}

pub fn read(body: &Json, origin: Origin) -> Parsed<Answer> {
    let counts = body.any_of(&["usageMetadata", "usage_metadata"]);
    let mut answer = Answer {
        id: body.get("responseId").or(body.get("response_id")).cloned(),
        model: body
            .any_of(&["modelVersion", "model_version"])
            .text()
            .map(str::to_owned),
        usage: Usage {
            prompt: counts.any_of(&["promptTokenCount", "prompt_token_count"]).integer(),
            completion: counts
                .any_of(&["candidatesTokenCount", "candidates_token_count"])
                .integer(),
            ..Usage::default()
        },
        ..Answer::default()
    };
    for candidate in body["candidates"].each() {
        add_choice(&mut answer, choice(&candidate, origin)?);
    }
    Ok(answer)
}

fn choice(candidate: &Json, origin: Origin) -> Parsed<Choice> {
    let (mut text, mut diverted) = (String::new(), false);
    for part in candidate["content"]["parts"].each() {
        match part["text"].text() {
            Some(piece) if !part["thought"].is_true() => text.push_str(piece),
            _ => diverted = true,
        }
    }
    let finish_reason = match candidate.any_of(&["finishReason", "finish_reason"]).text() {
        Some("MAX_TOKENS") => Some("length".to_owned()),
        other => other.map(str::to_lowercase),
    };
    Ok(Choice {
        index: candidate["index"].integer().unwrap_or(0),
        text: Some(text),
        diverted,
        goes_on: finish_reason.is_none(),
        finish_reason,
        output: output(candidate.any_of(&["logprobsResult", "logprobs_result"]), origin)?,
        ..Choice::default()
    })
}

/// The chosen tokens and their alternatives are two lists side by side.
fn output(result: &Json, origin: Origin) -> Parsed<Option<List>> {
    let chosen = result.any_of(&["chosenCandidates", "chosen_candidates"]);
    if chosen.count() == 0 {
        return Ok(None);
    }
    let mut tops = result.any_of(&["topCandidates", "top_candidates"]).each();
    let list = lists::list(Shape::Records, FIELD, chosen.each(), origin, |entry| {
        Ok(Row {
            own: score(entry)?,
            top: exactly(tops.next_or_null()["candidates"].items().iter().map(score))?,
            ..Row::default()
        })
    })?;
    Ok(Some(List {
        uneven: lists::uneven(result, list.rows.len(), &["topCandidates", "top_candidates"]),
        ..list
    }))
}

fn score(entry: &Json) -> Parsed<Score> {
    if entry["token"].text().is_none() {
        return Err(entry.unexpected("an object with `token` and `logProbability`"));
    }
    // The reply is a protocol buffer, whose JSON may leave out a number that is zero.
    let logprob = logprob(entry.any_of(&["logProbability", "log_probability"]))?.unwrap_or(0.0);
    Ok(Score {
        id: token(entry.any_of(&["tokenId", "token_id"]))?.id,
        logprob: Some(logprob),
        ..token(&entry["token"])?
    })
}
