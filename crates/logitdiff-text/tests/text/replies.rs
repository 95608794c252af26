//! Builds replies and sums up their audits.

use logitdiff_text::{Finding, Reply, Severity, Vocabulary};
use serde_json::{Value, json};

/// A completion with an entry at -1 for each token, and offsets that follow from them.
pub fn completion(text: &str, tokens: &[&str]) -> Value {
    let offsets = tokens.iter().scan(0, |end, token| {
        Some(std::mem::replace(end, *end + token.chars().count()))
    });
    let logprobs = json!({
        "tokens": tokens,
        "token_logprobs": vec![-1.0; tokens.len()],
        "top_logprobs": tokens.iter().map(|&token| json!({token: -1.0, "other": -2.0})).collect::<Value>(),
        "text_offset": offsets.collect::<Value>(),
    });
    json!({"choices": [{"text": text, "logprobs": logprobs, "finish_reason": "length"}]})
}

/// Like [`completion`], for a prompt that is echoed.
pub fn echo(text: &str, tokens: &[&str]) -> Value {
    with(
        with(completion(text, tokens), "token_logprobs/0", Value::Null),
        "top_logprobs/0",
        Value::Null,
    )
}

pub fn chat(text: &str, tokens: &[(&str, &[u8])]) -> Value {
    let entries = tokens
        .iter()
        .map(|(token, bytes)| json!({"token": token, "bytes": bytes, "logprob": -1.0}));
    let logprobs = json!({"content": entries.collect::<Value>()});
    json!({"choices": [{"message": {"content": text}, "logprobs": logprobs, "finish_reason": "length"}]})
}

/// Sets what lies at `path` under the first choice's `logprobs`.
pub fn with(mut reply: Value, path: &str, value: Value) -> Value {
    *reply.pointer_mut(&format!("/choices/0/logprobs/{path}")).unwrap() = value;
    reply
}

pub fn with_usage(mut reply: Value, prompt: usize, completion: usize) -> Value {
    reply["usage"] = json!({"prompt_tokens": prompt, "completion_tokens": completion});
    reply
}

pub fn parse(reply: &Value) -> Reply {
    Reply::parse(reply.to_string().as_bytes()).unwrap()
}

/// Such as `text@3 stand-in?@0`, where the question mark is a warning.
pub fn summary(findings: &[Finding]) -> String {
    let mark = |finding: &Finding| if finding.severity == Severity::Warning { "?" } else { "" };
    findings
        .iter()
        .map(|finding| format!("{}{}@{}", finding.check, mark(finding), finding.index))
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn found(reply: &Value) -> String {
    summary(&parse(reply).audit(None).findings)
}

pub fn found_for(request: &Value, reply: &Value) -> String {
    summary(
        &parse(reply)
            .with_request(request.to_string().as_bytes())
            .unwrap()
            .audit(None)
            .findings,
    )
}

pub fn found_by(vocabulary: &Vocabulary, reply: &Value) -> String {
    summary(&parse(reply).audit(Some(vocabulary)).findings)
}

/// vLLM's `prompt_logprobs`, from each position's `(id, text)` with the actual token first.
pub fn prompt_logprobs(first: u32, rows: &[&[(u32, &str)]]) -> Value {
    let map = |row: &&[(u32, &str)]| {
        let entry = |(rank, (id, text)): (i32, &(u32, &str))| {
            (
                id.to_string(),
                json!({"logprob": -rank, "rank": rank, "decoded_token": text}),
            )
        };
        Value::Object((1..).zip(*row).map(entry).collect())
    };
    let ids: Vec<u32> = [first].into_iter().chain(rows.iter().map(|row| row[0].0)).collect();
    let maps: Value = [Value::Null].into_iter().chain(rows.iter().map(map)).collect();
    json!({"choices": [{"text": "", "prompt_logprobs": maps, "prompt_token_ids": ids, "finish_reason": "length"}]})
}
