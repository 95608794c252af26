//! Our JSON Lines layout for logprobs: one sequence a record.

use logitdiff_text::json::Json;
use logitdiff_text::reply::{self, Parsed};

use super::assemble::names;
use super::logprobs::{Entry, Naming, Token, Top, push_sequence};
use super::replies::bad_layout;
use super::version::check_version;
use crate::run::Run;
use logitdiff_files::{Error, Result};

const LOGPROBS: &[&str] = &["logprobs", "token_logprobs", "log_probs", "token_log_probs"];

pub fn matches(record: &Json) -> bool {
    LOGPROBS
        .iter()
        .chain(&["top_logprobs", "logitdiff_version"])
        .any(|&key| !record[key].is_null())
}

pub fn parse(record: &Json) -> Result<Run> {
    match &record["logitdiff_version"] {
        Json::Null => {}
        version => check_version(
            &version
                .spelled_number()
                .map_or_else(|| version.to_string(), |number| number.to_string()),
        )?,
    }
    let tokens = each(record, names::TOKEN_IDS, |token| Ok(Token::of(&reply::token(token)?)))?;
    let keys_are_ids = tokens.iter().all(|token| token.bytes.is_none());
    let tops = each(record, &["top_logprobs"], |top| {
        reply::alternatives(top, keys_are_ids).map(|(scores, listing)| Top::new(&scores, listing))
    })?;
    let scores = scores(each(record, LOGPROBS, reply::logprob)?, tops)?;
    let generated_from: Option<usize> = match &record["generated_from"] {
        Json::Null => None,
        value => Some(
            value
                .integer()
                .ok_or_else(|| bad_layout(value.unexpected("an index")).at("generated_from"))?,
        ),
    };

    let mut run = Run::default();
    let is_number = |token: &Token| {
        token
            .bytes
            .as_ref()
            .is_some_and(|text| !text.is_empty() && text.iter().all(u8::is_ascii_digit))
    };
    if !tokens.is_empty() && tokens.iter().all(is_number) {
        run.notes
            .push("Took the numbers in quotes as the tokens' text; if they are ids, write them without quotes.".into());
    }
    let length = tokens.len();
    let (entries, hidden) = line_up(tokens, scores, &mut run.notes)?;
    let generated_from = if hidden == 0 {
        generated_from
    } else {
        Some(generated_from.unwrap_or(0).saturating_add(1))
    };
    push_sequence(&mut run, &entries, Naming::Either, generated_from);
    let tokens = &mut run.sequences[0].tokens;
    *tokens = tokens
        .take()
        .filter(|_| length > 0)
        .map(|tokens| tokens[..hidden + length].to_vec());
    let texts = record["provenance"]
        .fields()
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), value.text()?.into())));
    run.provenance = texts.collect();
    Ok(run)
}

/// Reads each item of the list under the first of `keys` that is there. An error says which item it was.
fn each<T>(record: &Json, keys: &[&str], read: impl Fn(&Json) -> Parsed<T>) -> Result<Vec<T>> {
    let Some(&key) = keys.iter().find(|&&key| !record[key].is_null()) else {
        return Ok(Vec::new());
    };
    if !record[key].is_list() {
        return Err(bad_layout(record[key].unexpected("a list")).at(key));
    }
    let at_item = |index, cause| bad_layout(cause).at(format!("{key}[{index}]"));
    record[key]
        .each()
        .enumerate()
        .map(|(index, item)| read(&item).map_err(|cause| at_item(index, cause)))
        .collect()
}

/// Entries that have their scores and no token yet.
fn scores(mut logprobs: Vec<Option<f64>>, mut tops: Vec<Top>) -> Result<Vec<Entry>> {
    if !logprobs.is_empty() && !tops.is_empty() && logprobs.len() != tops.len() {
        let cause = format!(
            "`logprobs` has {} entries and `top_logprobs` has {}",
            logprobs.len(),
            tops.len()
        );
        return Err(Error::new(
            cause,
            "Give each an entry for every token, with null where there is no score.",
        ));
    }
    let length = logprobs.len().max(tops.len());
    logprobs.resize(length, None);
    tops.resize(length, Top::default());
    Ok(logprobs
        .into_iter()
        .zip(tops)
        .map(|(logprob, top)| Entry {
            token: Token::default(),
            logprob,
            top,
        })
        .collect())
}

/// Gives each score its token. Returns the entries, and 1 if the first of them stands for a hidden prompt.
fn line_up(tokens: Vec<Token>, scores: Vec<Entry>, notes: &mut Vec<String>) -> Result<(Vec<Entry>, usize)> {
    const OVERRIDE: &str = "if that is wrong, give every token an entry, with null for the first";
    let starts_scored = scores.first().is_some_and(Entry::is_scored);
    let mut guess = |guess: &str| notes.push(format!("{guess}; {OVERRIDE}."));
    let (missing, hidden) = match (tokens.len(), scores.len()) {
        (0, _) => (usize::from(starts_scored), 0),
        (length, count) if !starts_scored && (count == 0 || count == length || count == length + 1) => (0, 0),
        (length, count) if count + 1 == length && starts_scored => (1, 0),
        (length, count)
            if count == length && scores[0].logprob == Some(0.0) && scores[0].top.alternatives.is_empty() =>
        {
            guess("Took the first token's logprob of 0 as a placeholder");
            (0, 0)
        }
        (length, count) if count == length => {
            guess("The first token has a logprob, so took the tokens as generated after a prompt that is not given");
            (1, 1)
        }
        (length, count) if count < length && starts_scored => {
            guess("There are fewer logprobs than tokens, so took them as those of the last tokens");
            (length - count, 0)
        }
        (length, count) => {
            let cause = format!("there are {length} tokens and {count} logprobs");
            return Err(Error::new(cause, "Give every token an entry, with null for the first."));
        }
    };
    let mut entries = vec![Entry::default(); missing];
    entries.extend(scores);
    entries.resize(entries.len().max(tokens.len()), Entry::default());
    entries[hidden..]
        .iter_mut()
        .zip(tokens)
        .for_each(|(entry, token)| entry.token = token);
    Ok((entries, hidden))
}
