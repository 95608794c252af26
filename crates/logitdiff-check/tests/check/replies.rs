//! The simulated engine's requests and replies, in three dialects.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::engine::{Answer, CONTEXT, Request};
use crate::model::{Row, VOCABULARY, hashed};

const ALTERNATIVES: usize = 20;
pub const ADAPTER: &str = "tuned";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Api {
    #[default]
    Vllm,
    /// After its source.
    Sglang,
    /// A hosted server, which takes only chat and only OpenAI's parameters.
    Chat,
}

pub fn models(api: Api) -> Value {
    let owner = ["vllm", "sglang", "someone"][api as usize];
    let base = json!({"id": "toy", "owned_by": owner, "max_model_len": CONTEXT});
    let adapter = json!({"id": ADAPTER, "owned_by": owner, "parent": "toy"});
    json!({"data": if api == Api::Chat { vec![base] } else { vec![base, adapter] }})
}

/// With a BOS. A token's text is `t` and its id.
pub fn tokenize(text: &str) -> Vec<u32> {
    let id_of = |word: &str| {
        let stated = word.strip_prefix('t').and_then(|id| id.parse().ok());
        stated.unwrap_or(2 + (hashed(word) % u64::from(VOCABULARY - 2)) as u32)
    };
    let spaced = text.replace('\n', " t1");
    [0].into_iter().chain(spaced.split_whitespace().map(id_of)).collect()
}

/// None for a request that this dialect does not take.
pub fn request(api: Api, path: &str, body: &Value) -> Option<Request> {
    let ids = |key: &str| serde_json::from_value(body[key].clone()).ok();
    let (prompt, settings, salt) = match (api, path) {
        (Api::Vllm, "/v1/completions") => (ids("prompt")?, body, &body["cache_salt"]),
        (Api::Sglang, "/generate") => (ids("input_ids")?, &body["sampling_params"], &body["extra_key"]),
        (Api::Chat, "/v1/chat/completions") if body.get("top_k").is_none() => {
            (tokenize(body["messages"][0]["content"].as_str()?), body, &Value::Null)
        }
        _ => return None,
    };
    let request = Request {
        generate: settings["max_tokens"]
            .as_u64()
            .or(settings["max_new_tokens"].as_u64())? as usize,
        prompt,
        settings: settings.clone(),
        salt: salt.as_str().map(str::to_owned),
        scores_prompt: body.get("prompt_logprobs").or(body.get("logprob_start_len")).is_some(),
        has_adapter: body["model"] == ADAPTER || body["lora_path"] == ADAPTER,
        streams: body["stream"] == true,
    };
    let is_refused = api == Api::Vllm && request.streams && request.scores_prompt;
    (request.prompt.len() + request.generate <= CONTEXT && !is_refused).then_some(request)
}

/// Of a whole reply or a stream's last event if there is a `whole`, and otherwise of one event.
pub fn reply(api: Api, request: &Request, steps: &[(u32, Row)], whole: Option<&Answer>) -> String {
    let (prompt, generated) = (request.prompt.len(), whole.map_or(0, |answer| answer.steps.len()));
    let cached = whole.map_or(0, |answer| answer.cached);
    let scored: Vec<(u32, Row)> = match whole {
        Some(answer) => request.prompt[1..]
            .iter()
            .copied()
            .zip(answer.prompt_rows.clone())
            .collect(),
        None => Vec::new(),
    };
    let text = joined(steps, "", |token, _| format!(" t{token}"));
    if api == Api::Sglang {
        let own = |token, row: &Row| format!("[{},{token},null]", logprob_of(token, row));
        let top = |_, row: &Row| format!("[{}]", listed(row, |token, value| format!("[{value},{token},null]")));
        let mut info = format!(
            r#""output_token_logprobs":[{}],"output_top_logprobs":[{}]"#,
            joined(steps, ",", own),
            joined(steps, ",", top)
        );
        if !scored.is_empty() {
            let (first, own, top) = (request.prompt[0], joined(&scored, ",", own), joined(&scored, ",", top));
            write!(
                info,
                r#","input_token_logprobs":[[null,{first},null],{own}],"input_top_logprobs":[null,{top}]"#
            )
            .unwrap();
        }
        let end = whole.map_or(Value::Null, |_| json!({"type": "length"}));
        let generated = generated.max(steps.len());
        let counts = format!(r#""prompt_tokens":{prompt},"completion_tokens":{generated},"cached_tokens":{cached}"#);
        return format!(r#"{{"text":"{text}","meta_info":{{{info},{counts},"finish_reason":{end}}}}}"#);
    }
    let choice = if api == Api::Chat {
        chat(steps, &text)
    } else {
        completion(steps, &scored, &text)
    };
    let details = json!({"cached_tokens": cached});
    let usage = whole
        .map(|_| json!({"prompt_tokens": prompt, "completion_tokens": generated, "prompt_tokens_details": details}));
    let (end, usage) = (json!(whole.map(|_| "length")), json!(usage));
    format!(r#"{{"choices":[{{"index":0,{choice},"finish_reason":{end}}}],"usage":{usage}}}"#)
}

fn chat(steps: &[(u32, Row)], text: &str) -> String {
    let score = |token, value| format!(r#""token":" t{token}","logprob":{value}"#);
    let entries = joined(steps, ",", |token, row| {
        let top = listed(row, |token, value| format!("{{{}}}", score(token, value)));
        format!(r#"{{{},"top_logprobs":[{top}]}}"#, score(token, logprob_of(token, row)))
    });
    format!(r#""message":{{"content":"{text}"}},"logprobs":{{"content":[{entries}]}}"#)
}

fn completion(steps: &[(u32, Row)], scored: &[(u32, Row)], text: &str) -> String {
    let tokens = joined(steps, ",", |token, _| format!(r#""token_id:{token}""#));
    let values = joined(steps, ",", |token, row| logprob_of(token, row).to_string());
    let top = joined(steps, ",", |_, row| {
        format!(
            "{{{}}}",
            listed(row, |token, value| format!(r#""token_id:{token}":{value}"#))
        )
    });
    let mut choice = format!(
        r#""text":"{text}","logprobs":{{"tokens":[{tokens}],"token_logprobs":[{values}],"top_logprobs":[{top}]}}"#
    );
    if !scored.is_empty() {
        let entry = |token, value| format!(r#""{token}":{{"logprob":{value}}}"#);
        let maps = joined(scored, ",", |token, row| {
            let is_listed = row[..ALTERNATIVES].iter().any(|&(own, _)| own == token);
            let actual =
                (!is_listed).then(|| format!(r#","{token}":{{"logprob":{},"rank":99}}"#, logprob_of(token, row)));
            format!("{{{}{}}}", listed(row, entry), actual.unwrap_or_default())
        });
        write!(choice, r#","prompt_logprobs":[null,{maps}]"#).unwrap();
    }
    choice
}

fn logprob_of(token: u32, row: &Row) -> f32 {
    row.iter()
        .find(|&&(own, _)| own == token)
        .map_or(-30.0, |&(_, value)| value)
}

fn joined(steps: &[(u32, Row)], separator: &str, write: impl Fn(u32, &Row) -> String) -> String {
    Vec::from_iter(steps.iter().map(|(token, row)| write(*token, row))).join(separator)
}

fn listed(row: &Row, write: impl Fn(u32, f32) -> String) -> String {
    Vec::from_iter(row[..ALTERNATIVES].iter().map(|&(token, value)| write(token, value))).join(",")
}
