//! The message in a reply of the chat route, whole or in pieces.

use logitdiff_chat::server::{Drawn, Parsed, Scored};
use serde_json::Value;

/// Each reply is a whole one, or one event of a stream.
pub fn message_in(replies: &[Value]) -> Parsed {
    let mut parsed = Parsed::default();
    for reply in replies {
        let choice = &reply["choices"][0];
        let piece = choice.get("message").unwrap_or(&choice["delta"]);
        parsed.content += piece["content"].as_str().unwrap_or_default();
        // Some servers give it under both names.
        parsed.reasoning += piece["reasoning_content"]
            .as_str()
            .or(piece["reasoning"].as_str())
            .unwrap_or_default();
        for (place, call) in piece["tool_calls"].as_array().into_iter().flatten().enumerate() {
            let index = call["index"]
                .as_u64()
                .map_or(place, |index| index as usize)
                .min(parsed.calls.len());
            if index == parsed.calls.len() {
                parsed.calls.push(Default::default());
            }
            let (name, arguments) = &mut parsed.calls[index];
            *name += call["function"]["name"].as_str().unwrap_or_default();
            match &call["function"]["arguments"] {
                Value::Null => {}
                Value::String(text) => *arguments += text,
                object => *arguments += &object.to_string(),
            }
        }
    }
    parsed
}

pub fn events_in(stream: &[u8]) -> Vec<Value> {
    let lines = stream.split(|&byte| byte == b'\n');
    let data = lines.filter_map(|line| line.strip_prefix(b"data:").or(line.strip_prefix(b"error:")));
    data.filter_map(|event| serde_json::from_slice(event).ok()).collect()
}

pub fn is_cut_off(replies: &[Value]) -> bool {
    replies
        .iter()
        .any(|reply| reply["choices"][0]["finish_reason"] == "length")
}

pub fn ids_in(list: &Value) -> Option<Vec<u32>> {
    serde_json::from_value(list.clone()).ok()
}

/// One entry of a reply's logprobs.
pub fn drawn_in(entry: &Value) -> Option<Drawn> {
    let scored = |entry: &Value| {
        let text = entry["token"].as_str()?.to_owned();
        let id = entry["id"]
            .as_u64()
            .or_else(|| text.strip_prefix("token_id:")?.parse().ok());
        Some(Scored {
            id: id.and_then(|id| u32::try_from(id).ok()),
            logprob: entry["logprob"].as_f64()?,
            text,
        })
    };
    Some(Drawn {
        token: scored(entry)?,
        row: entry["top_logprobs"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(scored)
            .collect(),
    })
}
