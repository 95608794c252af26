//! vLLM. With `--enable-scale-out` it renders and parses without running the model.

use std::time::Duration;

use logitdiff_chat::conversation::Conversation;
use logitdiff_chat::server::{Api, Parsed, Prompt, Refusal, Served, Server, Turn, Ways};
use logitdiff_chat::setup::{Sampling, Setting};
use logitdiff_core::Result;
use serde_json::{Value, json};

use super::messages::{ids_in, is_cut_off, message_in};
use super::openai::{OpenAi, forcing, found};

const RENDER: &str = "/v1/chat/completions/render";
const DERENDER: &str = "/v1/chat/completions/derender";

pub struct Vllm<'a> {
    api: OpenAi<'a>,
    /// What it makes of a request without settings. It is null where it has no route for that.
    rendered: Value,
}

impl<'a> Vllm<'a> {
    pub fn new(api: OpenAi<'a>) -> Self {
        let request = api
            .server
            .request(json!({"messages": [{"role": "user", "content": "Hi"}]}));
        // Without its flag the route answers with 403, which elsewhere means a wrong key.
        let response = api
            .server
            .client
            .attempt(RENDER, Some(&request), Duration::MAX, &mut || true);
        let rendered = response.map_or(Value::Null, |response| response.json_if_ok());
        Self { api, rendered }
    }

    fn renders(&self) -> bool {
        self.rendered["token_ids"].is_array()
    }

    /// None where the route is too old to parse or to stream.
    fn parse_by_route(&self, turn: &Turn, streams: bool) -> Result<Option<Result<Parsed, Refusal>>> {
        let Ok(Prompt::Ids(prompt)) = self.show(&turn.conversation)? else {
            return Ok(None);
        };
        let request = self.api.body(&turn.conversation, json!({"stream": streams}));
        let ids = [&turn.ids[..], &[turn.end]].concat();
        let (mut replies, mut state) = (Vec::new(), Value::Null);
        let pieces = ids.chunks(if streams { 1 } else { ids.len() });
        let last = pieces.len() - 1;
        for (index, piece) in pieces.enumerate() {
            let choice = json!({"index": 0, "token_ids": piece, "finish_reason": (index == last).then_some("stop")});
            let generated = json!({"request_id": "logitdiff", "choices": [choice]});
            let fields = match streams {
                true => {
                    json!({"stream": true, "generate_chunk": generated, "stream_state": state, "prompt_token_ids": prompt})
                }
                false => json!({"generate_response": generated, "prompt_token_ids": prompt}),
            };
            // The request goes in as text, to keep the order of its keys.
            let fields = self.api.server.request(fields).to_string();
            match self
                .api
                .post_text(DERENDER, &format!(r#"{{"chat_request": {request}, {}"#, &fields[1..]))?
            {
                Ok(mut reply) if streams => {
                    state = reply["stream_state"].take();
                    replies.push(reply["chunk"].take());
                }
                Ok(reply) => replies.push(reply),
                Err(refusal) => return Ok(refusal.is_failure().then_some(Err(refusal))),
            }
        }
        // The engine's own detokeniser drops the token that it stops at, and this route does not.
        let (mut parsed, end) = (
            message_in(&replies),
            self.api.detokenize(&[turn.end])?.unwrap_or_default(),
        );
        if let Some(content) = parsed.content.strip_suffix(&end) {
            parsed.content = content.to_owned();
        }
        Ok(Some(Ok(parsed)))
    }

    fn parse_by_forcing(&self, turn: &Turn, streams: bool) -> Served<Parsed> {
        let (grammar, mut settings) = forcing(turn);
        settings["structured_outputs"] = json!({"grammar": grammar});
        settings["return_token_ids"] = true.into();
        let replies = match self.api.chat(&turn.conversation, settings, streams)? {
            Ok(replies) => replies,
            Err(refusal) => return Ok(Err(refusal)),
        };
        // A grammar waits until the model has finished reasoning, and some parsers for tools replace it.
        let written: Vec<u32> = replies
            .iter()
            .filter_map(|reply| ids_in(&reply["choices"][0]["token_ids"]))
            .flatten()
            .collect();
        let markers = written.iter().filter(|id| turn.markers.contains(id));
        let is_forced = !is_cut_off(&replies)
            && markers.eq(&turn.markers)
            && self
                .api
                .detokenize(&written)?
                .is_ok_and(|text| text.trim_start().starts_with(turn.text.trim_start()));
        match is_forced {
            true => Ok(Ok(message_in(&replies))),
            false => Refusal::because("a grammar does not make the server write them; see --enable-scale-out"),
        }
    }
}

impl Server for Vllm<'_> {
    fn api(&self) -> &dyn Api {
        &self.api
    }

    fn ways(&self) -> Ways {
        Ways {
            name: "vLLM",
            uses_transformers: true,
            runs_jinja: true,
            reasoning_flag: Some("--reasoning-parser"),
            ..Ways::default()
        }
    }

    fn show(&self, conversation: &Conversation) -> Served<Prompt> {
        let (path, key) = if self.renders() {
            (RENDER, "token_ids")
        } else {
            ("/tokenize", "tokens")
        };
        let reply = self.api.post_conversation(path, conversation, json!({}))?;
        found(reply, "no ids", |reply| ids_in(&reply[key]).map(Prompt::Ids))
    }

    fn listed_stops(&self) -> Result<Vec<u32>> {
        Ok(ids_in(&self.rendered["sampling_params"]["stop_token_ids"]).unwrap_or_default())
    }

    fn default_sampling(&self) -> Result<Option<Sampling>> {
        Ok(self
            .renders()
            .then(|| Setting::read_all(|name| self.rendered["sampling_params"][name].as_f64())))
    }

    fn parse(&self, turn: &Turn, streams: bool) -> Served<Parsed> {
        if self.renders()
            && let Some(parsed) = self.parse_by_route(turn, streams)?
        {
            return Ok(parsed);
        }
        self.parse_by_forcing(turn, streams)
    }
}
