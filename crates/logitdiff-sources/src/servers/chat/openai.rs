//! The routes that OpenAI-like servers share.

use std::fmt::Display;

use logitdiff_chat::conversation::Conversation;
use logitdiff_chat::server::{Api, Drawn, Ground, Prompt, Refusal, Served, Tokenized, Turn};
use logitdiff_chat::setup::{Ends, Sampling, Setting};
use logitdiff_core::Result;
use serde_json::{Map, Value, json};

use super::messages::{drawn_in, events_in, ids_in};
use crate::servers::client::{Client, Response};
use crate::servers::server::{CHAT, COMPLETIONS, Engine, Server};

/// The most that OpenAI's API allows. No model's logits span as much.
pub const FORCING_BIAS: f64 = 100.0;
const DRAWN_TOKENS: usize = 24;
const DRAWN_ALTERNATIVES: usize = 10;
const WORDS_OF_A_LACK: [&str; 6] = [
    "requires --",
    "mmproj",
    "not support tools",
    "context length",
    "context size",
    "At most",
];
const LONGEST_COMPLAINT: usize = 200;

#[derive(Clone, Copy)]
pub struct OpenAi<'a> {
    pub server: &'a Server,
}

impl OpenAi<'_> {
    pub fn post(&self, path: &str, body: Value) -> Served<Value> {
        Ok(send(&self.server.client, path, &self.server.request(body))?.map(|response| response.json_if_ok()))
    }

    pub fn post_conversation(&self, path: &str, conversation: &Conversation, settings: Value) -> Served<Value> {
        self.post_text(path, &self.body(conversation, settings))
    }

    pub fn post_text(&self, path: &str, body: &str) -> Served<Value> {
        Ok(send(&self.server.client, path, &body)?.map(|response| response.json_if_ok()))
    }

    pub fn body(&self, conversation: &Conversation, settings: Value) -> String {
        conversation.body(&self.server.request(settings))
    }

    /// The chat route's whole reply, or each event of its stream.
    pub fn chat(&self, conversation: &Conversation, mut settings: Value, streams: bool) -> Served<Vec<Value>> {
        settings["stream"] = streams.into();
        // llama-server closes the connection after a stream without saying so, which would fail the next request.
        let own_client = streams
            .then(|| Client::new(&self.server.address, &self.server.observer))
            .transpose()?;
        let client = own_client.as_ref().unwrap_or(&self.server.client);
        let replies = match send(client, CHAT, &self.body(conversation, settings))? {
            Ok(response) if streams => events_in(&response.body),
            Ok(response) => vec![response.json_if_ok()],
            Err(refusal) => return Ok(Err(refusal)),
        };
        Ok(match replies.iter().find_map(|reply| reply.get("error")) {
            Some(error) => Err(refusal(&format!("breaks off its stream with {error}"), Ground::Failure)),
            None => Ok(replies),
        })
    }

    /// llama.cpp names the keys one way, and vLLM and SGLang another.
    fn ids_of(&self, text: &str, with_ends: bool) -> Served<Vec<u32>> {
        let body = match self.server.engine {
            Engine::LlamaCpp => json!({"content": text, "add_special": with_ends}),
            _ => json!({"prompt": text, "add_special_tokens": with_ends}),
        };
        found(self.post("/tokenize", body)?, "no ids", |reply| {
            ids_in(&reply["tokens"])
        })
    }
}

impl Api for OpenAi<'_> {
    fn url(&self) -> &str {
        &self.server.address.root
    }

    fn read(&self, conversation: &Conversation) -> Served<Prompt> {
        let settings = match self.server.engine {
            Engine::Vllm => json!({"max_tokens": 1, "return_token_ids": true}),
            Engine::Sglang => json!({"max_tokens": 1, "return_prompt_token_ids": true}),
            _ => json!({"max_tokens": 1}),
        };
        let reply = self.post_conversation(CHAT, conversation, settings)?;
        found(reply, "no count of tokens", |reply| {
            let ids = ids_in(&reply["prompt_token_ids"]).or(ids_in(&reply["choices"][0]["prompt_token_ids"]));
            let count = reply["usage"]["prompt_tokens"].as_u64().filter(|&count| count > 0);
            ids.map(Prompt::Ids)
                .or(count.map(|count| Prompt::Count(count as usize)))
        })
    }

    fn tokenize(&self, text: &str) -> Served<Tokenized> {
        let text = text.to_owned();
        Ok(self.ids_of(&text, false)?.map(|ids| Tokenized { text, ids }))
    }

    fn ends(&self) -> Result<Option<Ends>> {
        let (Ok(bare), Ok(whole)) = (self.ids_of("a", false)?, self.ids_of("a", true)?) else {
            return Ok(None);
        };
        let start = (0..whole.len()).find(|&start| whole[start..].starts_with(&bare));
        Ok(start.map(|start| Ends {
            opening: whole[..start].to_vec(),
            closing: whole[start + bare.len()..].to_vec(),
        }))
    }

    fn detokenize(&self, ids: &[u32]) -> Served<String> {
        let reply = self.post("/detokenize", json!({"tokens": ids, "skip_special_tokens": false}))?;
        found(reply, "no text", |reply| {
            ["content", "prompt", "text"]
                .iter()
                .find_map(|key| reply[key].as_str())
                .map(str::to_owned)
        })
    }

    /// The route for completions comes first, since it has no parser that forced tokens could upset.
    fn force_token(&self, id: u32) -> Served<Option<String>> {
        let settings = json!({"max_tokens": 2, "temperature": 0, "logit_bias": {id.to_string(): FORCING_BIAS}});
        let mut completion = settings.clone();
        completion["prompt"] = "Hi".into();
        let reply = match self.post(COMPLETIONS, completion)? {
            Err(refusal) if !refusal.is_failure() => {
                self.post_conversation(CHAT, &Conversation::of_question("Hi"), settings)?
            }
            reply => reply,
        };
        found(reply, "no reason for its end", |reply| {
            let choice = &reply["choices"][0];
            let text = choice["text"]
                .as_str()
                .or(choice["message"]["content"].as_str())
                .unwrap_or_default();
            Some((choice["finish_reason"].as_str()? == "length").then(|| text.to_owned()))
        })
    }

    fn draw(&self, conversation: &Conversation, sampling: &Sampling, seed: u32) -> Served<Vec<Drawn>> {
        let mut settings =
            json!({"max_tokens": DRAWN_TOKENS, "seed": seed, "logprobs": true, "top_logprobs": DRAWN_ALTERNATIVES});
        match self.server.engine {
            Engine::Vllm => settings["return_tokens_as_token_ids"] = true.into(),
            // It leaves out the entry of a token that is part of a character. Its logprobs come before the grammar.
            Engine::LlamaCpp => settings["grammar"] = "root ::= [ -~]+".into(),
            _ => {}
        }
        if matches!(self.server.engine, Engine::Vllm | Engine::LlamaCpp) {
            settings["ignore_eos"] = true.into();
        }
        for (&setting, &value) in sampling {
            settings[setting.name()] = if setting == Setting::TopK {
                json!(value as u64)
            } else {
                json!(value)
            };
        }
        found(
            self.post_conversation(CHAT, conversation, settings)?,
            "no logprobs",
            |reply| {
                reply["choices"][0]["logprobs"]["content"]
                    .as_array()?
                    .iter()
                    .map(drawn_in)
                    .collect()
            },
        )
    }
}

/// A grammar that allows only the turn's text, and the settings under which it is written with the turn's own tokens.
pub fn forcing(turn: &Turn) -> (String, Value) {
    let mut biases = Map::new();
    for id in turn.ids.iter().chain([&turn.end]) {
        let share = if turn.markers.contains(id) { 1.0 } else { 0.5 };
        biases.insert(id.to_string(), (share * FORCING_BIAS).into());
    }
    let settings = json!({"max_tokens": 2 * turn.ids.len() + 8, "temperature": 0, "logit_bias": biases});
    (format!("root ::= {}", json!(turn.text)), settings)
}

/// `lack` is what the reply holds if `read` finds nothing in it.
pub fn found<T>(reply: Result<Value, Refusal>, lack: &str, read: impl FnOnce(&Value) -> Option<T>) -> Served<T> {
    Ok(reply.and_then(|reply| read(&reply).ok_or_else(|| refusal(&format!("gives {lack}"), Ground::Lack))))
}

fn refusal(clause: &str, ground: Ground) -> Refusal {
    Refusal {
        words: format!(
            "the server {}",
            String::from_iter(clause.chars().take(LONGEST_COMPLAINT))
        ),
        ground,
    }
}

fn send(client: &Client, path: &str, body: &dyn Display) -> Served<Response> {
    let response = client.post_expecting_500(path, body)?;
    if response.status == 200 && !response.hides_error() {
        return Ok(Ok(response));
    }
    let complaint = response.complaint();
    let ground = match response.status {
        // llama.cpp answers with 500 where a flag or a file is missing, too.
        _ if WORDS_OF_A_LACK.iter().any(|words| complaint.contains(words)) => Ground::Lack,
        400 | 422 => Ground::Rejection,
        500 => Ground::Failure,
        _ => Ground::Lack,
    };
    Ok(Err(refusal(&format!("answers with {complaint}"), ground)))
}
