//! Where each server puts its logprobs.

use super::choice::Choice;
use crate::read::assemble::token_id;
use crate::read::json::Json;
use crate::read::partial::{Alternative, Entry, Listing, Token, Top, parse_id};
use crate::{Error, Result};

/// The choices of one reply or event, each with its index.
pub fn choices(reply: &Json, is_event: bool) -> Result<Vec<(usize, Choice)>> {
    let index = |value: &Json| value["index"].count();
    if !reply["meta_info"].is_null() {
        return Ok(vec![(
            index(reply).unwrap_or(0),
            sglang(&reply["meta_info"]).map_err(|error| error.at("meta_info"))?,
        )]);
    }
    if reply["choices"].is_null() {
        return Ok(vec![(index(reply).unwrap_or(0), single(reply)?)]);
    }
    let choices = reply.each("choices", |choice| Ok((index(choice), openai(choice, reply, is_event)?)))?;
    Ok(choices.into_iter().enumerate().map(|(order, (index, choice))| (index.unwrap_or(order), choice)).collect())
}

fn ids(parent: &Json, key: &str) -> Result<Vec<u32>> {
    parent.each(key, |id| token_id(id.number()?.ok_or_else(|| id.unexpected("a token id"))?))
}

/// OpenAI's completions and chat, with vLLM's additions, which chat keeps on the reply instead of the choice.
fn openai(choice: &Json, reply: &Json, is_event: bool) -> Result<Choice> {
    let holder = |key: &str| if choice[key].is_null() { reply } else { choice };
    let logprobs = &choice["logprobs"];
    let entries =
        if logprobs["tokens"].is_null() { logprobs.each("content", chat_entry) } else { completion_entries(logprobs) };
    let has_reason = choice["finish_reason"].text().is_some_and(|reason| !reason.is_empty());
    let is_chunk =
        is_event || !choice["delta"].is_null() || (choice.get("finish_reason").is_some() && reply["usage"].is_null());
    Ok(Choice {
        prompt: holder("prompt_logprobs").each("prompt_logprobs", prompt_entry)?,
        entries: entries.map_err(|error| error.at("logprobs"))?,
        prompt_ids: ids(holder("prompt_token_ids"), "prompt_token_ids")?,
        generated_ids: ids(choice, "token_ids")?,
        is_finished: has_reason || !is_chunk,
        ..Choice::default()
    })
}

fn chat_entry(item: &Json) -> Result<Entry> {
    if item.get("prob").is_some() || item.get("probs").is_some() {
        return Err(Error::new(
            "the reply holds probabilities after sampling, not the model's logprobs",
            "Ask again without `post_sampling_probs`, from a recent llama.cpp.",
        ));
    }
    if item.get("logprob").is_none() {
        return Err(item.unexpected("an object with `token` and `logprob`"));
    }
    let top = Top::from_json(&item["top_logprobs"], false)?;
    // With no list to bound it, OpenAI's floor only says that the token is not among the top 20.
    let logprob = item["logprob"].number()?.filter(|&logprob| logprob != -9999.0 || !top.alternatives.is_empty());
    Ok(Entry { token: Token::from_object(item)?, logprob, top })
}

fn completion_entries(logprobs: &Json) -> Result<Vec<Entry>> {
    let tokens = logprobs.each("tokens", Token::from_json)?;
    let values = logprobs.each("token_logprobs", Json::number)?;
    let tops = logprobs.each("top_logprobs", |top| Top::from_json(top, false))?;
    check_lengths(tokens.len(), "token_logprobs", values.len())?;
    let entries = tokens.into_iter().zip(values).map(|(token, logprob)| Entry { token, logprob, top: Top::default() });
    with_tops(entries.collect(), "top_logprobs", tops)
}

fn with_tops(mut entries: Vec<Entry>, key: &str, tops: Vec<Top>) -> Result<Vec<Entry>> {
    if !tops.is_empty() {
        check_lengths(entries.len(), key, tops.len())?;
    }
    entries.iter_mut().zip(tops).for_each(|(entry, top)| entry.top = top);
    Ok(entries)
}

fn check_lengths(tokens: usize, key: &str, entries: usize) -> Result<()> {
    if tokens == entries {
        return Ok(());
    }
    Err(Error::new(
        format!("there are {tokens} tokens, but `{key}` has {entries} entries"),
        "Run `logitdiff audit` on the reply to see what the server got wrong.",
    ))
}

/// vLLM does not mark the actual token. It is the one ranked outside the list, or else the first key.
fn prompt_entry(item: &Json) -> Result<Entry> {
    if let Some((key, _)) = item.fields().iter().find(|(key, _)| parse_id(key).is_none()) {
        return Err(Json::Text(key.clone()).unexpected("a token id"));
    }
    let top = Top::from_json(item, true)?;
    let outsider = top.alternatives.iter().find(|alternative| alternative.rank > Some(top.alternatives.len()));
    let actual = outsider.or(top.alternatives.first());
    let token = actual.map(|actual| actual.token.clone()).unwrap_or_default();
    Ok(Entry { token, logprob: actual.map(|actual| actual.logprob.into()), top })
}

/// Whether the keys of `prompt_logprobs` were sorted on saving, so that the first no longer is the actual token.
pub fn has_lost_key_order(prompt: &[Entry]) -> bool {
    let lists = prompt.iter().filter(|entry| entry.top.listing == Listing::Keyed).map(|entry| &entry.top.alternatives);
    lists.into_iter().any(|list| !list.iter().skip(1).filter_map(|alternative| alternative.rank).is_sorted())
}

/// Replies with one completion and no `choices`: llama.cpp's own, Ollama's and OpenAI's responses.
fn single(reply: &Json) -> Result<Choice> {
    let mut entries = reply.each("completion_probabilities", chat_entry)?;
    entries.extend(reply.each("logprobs", chat_entry)?);
    let outputs =
        reply.each("output", |output| output.each("content", |content| content.each("logprobs", chat_entry)))?;
    entries.extend(outputs.into_iter().flatten().flatten());
    Ok(Choice {
        entries,
        generated_ids: ids(reply, "tokens")?,
        prompt_count: reply["tokens_evaluated"].count(),
        generated_count: reply["tokens_predicted"].count(),
        is_finished: *reply["stop"].or(&reply["done"]) != Json::Bool(false),
        ..Choice::default()
    })
}

fn sglang(meta: &Json) -> Result<Choice> {
    let triple = |item: &Json| match item.list()? {
        [logprob, id @ Json::Number(_), ..] => Ok((Token::from_json(id)?, logprob.clone())),
        _ => Err(item.unexpected("[logprob, id, text]")),
    };
    let entry = |item| {
        triple(item).and_then(|(token, logprob)| Ok(Entry { logprob: logprob.number()?, ..Entry::unscored(token) }))
    };
    let alternative = |item| triple(item).and_then(|(token, logprob)| Alternative::new(token, &logprob));
    let side = |side: &str| {
        let top_key = format!("{side}_top_logprobs");
        let tops = meta.each(&top_key, |top| {
            Ok(Top {
                alternatives: top.list()?.iter().map(alternative).collect::<Result<_>>()?,
                listing: Listing::Exact,
            })
        })?;
        with_tops(meta.each(&format!("{side}_token_logprobs"), entry)?, &top_key, tops)
    };
    if meta["finish_reason"]["type"].text() == Some("abort") {
        return Err(super::refusal(&meta["finish_reason"]));
    }
    let (mut prompt, prompt_count) = (side("input")?, meta["prompt_tokens"].count());
    // Unless asked for the prompt's logprobs, it lists just the prompt's last token.
    if !prompt.iter().any(Entry::is_scored) && prompt_count != Some(prompt.len()) {
        prompt.clear();
    }
    Ok(Choice {
        prompt,
        entries: side("output")?,
        prompt_count,
        generated_count: meta["completion_tokens"].count(),
        is_finished: meta.get("finish_reason").is_none_or(|reason| !reason.is_null()),
        ..Choice::default()
    })
}
