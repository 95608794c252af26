//! The requests with which `audit` provokes a live server's faults.

use std::time::Instant;

use logitdiff_core::{Error, Result};
use logitdiff_text::{Audit, Finding, Reply, Severity, Vocabulary};
use serde_json::{Value, json};

use super::client::Client;
use super::generation::ollama_request;
use super::server::{CHAT, COMPLETIONS, Engine, OLLAMA_GENERATE, Server};
use crate::prompts::Prompt;

const LONG_PROMPT: &str = "long-prompt";
const RESPONSES: &str = "/v1/responses";
const SPLIT_CHARACTERS: &str = "Hi 你好 🦙! Ça va? नमस्ते";
/// Models go on with more of them, and each takes several tokens.
const LLAMAS: &str = "🦙🦙🦙🦙";
/// Runs of one token make it an alternative to its own neighbours.
const REPEATED_TOKENS: &str = "\n1. Carol has\n\n\n\n 2000000 the the the the books";
/// Long enough to fill several blocks of a prefix cache.
const STORY: &str = "The lighthouse keeper climbed the stairs every evening, lit the lamp, wrote the weather in his book \
    and watched the boats come home. One night in late autumn the wind turned, the sea rose, and he saw that";
/// Past 2,048 tokens, the largest prefill chunk in common use. The story is about 45 tokens and never over 64.
const LONG_PROMPT_STORIES: usize = 50;
const MOST_TOKENS_A_STORY: usize = 64;

pub enum ProbeOutcome {
    Audited {
        probe: &'static str,
        audit: Audit,
    },
    /// `complaint` is the status and the server's own words.
    Refused {
        probe: &'static str,
        complaint: String,
    },
}

struct Probe {
    name: &'static str,
    path: &'static str,
    body: Value,
    /// The earlier probe whose entries this one must repeat.
    repeats: Option<&'static str>,
}

impl Probe {
    /// The same request with some parameters changed, which must not change the entries.
    fn again(&self, name: &'static str, changes: Value) -> Self {
        Self {
            name,
            path: self.path,
            body: merged(&self.body, changes),
            repeats: Some(self.name),
        }
    }
}

impl Server {
    /// Sends the probes one at a time, so that batching adds no noise between those that are compared.
    ///
    /// With a `deadline`, it leaves out the long prompt and whatever is left by then.
    pub fn probe(&self, vocabulary: Option<&Vocabulary>, deadline: Option<Instant>) -> Result<Vec<ProbeOutcome>> {
        let mut probes = self.probes();
        probes.retain(|probe| deadline.is_none() || probe.name != LONG_PROMPT);
        let advance = self.observer.start("probing", probes.len());
        let (mut outcomes, mut replies) = (Vec::new(), Vec::<(&str, Reply)>::new());
        let (mut echoes, mut refusal) = (true, None);
        for probe in &probes {
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                break;
            }
            advance(1);
            if probe.body["echo"] == true && !echoes {
                continue;
            }
            let send = if self.engine == Engine::LlamaCpp {
                Client::post_expecting_500
            } else {
                Client::post
            };
            let response = send(&self.client, probe.path, &probe.body)?;
            if response.status != 200 {
                outcomes.push(ProbeOutcome::Refused {
                    probe: probe.name,
                    complaint: response.complaint(),
                });
                refusal.get_or_insert(response);
                continue;
            }
            let reply = self.read(probe.path, &probe.body, &response.body)?;
            let mut audit = reply.audit(vocabulary);
            // Once is enough to say that the server cannot echo.
            let ignored =
                |finding: &Finding| (finding.check, finding.severity) == ("ignored-parameter", Severity::Error);
            echoes &= !(probe.body["echo"] == true && audit.findings.iter().any(ignored));
            let earlier = replies.iter().find(|(name, _)| Some(*name) == probe.repeats);
            audit
                .findings
                .extend(earlier.into_iter().flat_map(|(_, earlier)| earlier.differences(&reply)));
            outcomes.push(ProbeOutcome::Audited {
                probe: probe.name,
                audit,
            });
            replies.push((probe.name, reply));
        }
        match refusal.filter(|_| replies.is_empty()) {
            Some(response) => Err(response
                .refusal("It refused every probe. Check the URL and the model's name.")
                .in_file(&self.address.root)),
            None => Ok(outcomes),
        }
    }

    /// Sends a saved request, to the route that it names or that its shape implies.
    pub fn replay(&self, saved: &Value) -> Result<Reply> {
        let body = if saved["body"].is_object() {
            &saved["body"]
        } else {
            saved
        };
        let has = |keys: &[&str]| keys.iter().any(|key| !body[key].is_null());
        let path = match saved["path"].as_str() {
            // Anything else could change the host when it is added to the URL.
            Some(path) if path.starts_with('/') => path,
            _ if has(&["input"]) => RESPONSES,
            _ if self.engine == Engine::Ollama && has(&["options", "raw"]) => {
                if has(&["messages"]) {
                    "/api/chat"
                } else {
                    OLLAMA_GENERATE
                }
            }
            _ if has(&["messages"]) => CHAT,
            _ if has(&["input_ids", "sampling_params", "return_logprob"]) => "/generate",
            _ if has(&["n_probs", "n_predict"]) => "/completion",
            _ => COMPLETIONS,
        };
        let body = merged(&self.request(json!({})), body.clone());
        self.read(path, &body, &self.client.post(path, &body)?.body)
    }

    fn read(&self, path: &str, request: &Value, body: &[u8]) -> Result<Reply> {
        let reply = Reply::parse(body).and_then(|reply| reply.with_request(request.to_string().as_bytes()));
        reply.map_err(|error| {
            let next_step = "Check that the URL is that of an OpenAI-compatible server.";
            Error::of_source(error.to_string(), next_step)
                .at(path)
                .in_file(&self.address.root)
        })
    }

    fn probes(&self) -> Vec<Probe> {
        let k = self.address.top_k.unwrap_or(5);
        let ids = if self.engine == Engine::Vllm {
            json!({"return_token_ids": true})
        } else {
            json!({})
        };
        let probe = |name, path, body| Probe {
            name,
            path,
            body: self.request(merged(&ids, body)),
            repeats: None,
        };
        let complete = |name, prompt: &str, tokens: usize| {
            probe(
                name,
                COMPLETIONS,
                json!({"prompt": prompt, "max_tokens": tokens, "logprobs": k, "temperature": 0}),
            )
        };
        let echo = |name, prompt: &str| Probe {
            repeats: None,
            ..complete(name, prompt, 1).again(name, json!({"echo": true}))
        };
        let message = json!([{"role": "user", "content": "Repeat this exactly: 你好 🦙🦙 and then count to three."}]);
        let chat =
            json!({"messages": message, "max_tokens": 12, "logprobs": true, "top_logprobs": k, "temperature": 0});
        // The Responses API takes no limit under 16, and keeps a reply unless it is told not to.
        let respond = json!({
            "input": message, "max_output_tokens": 16, "include": ["message.output_text.logprobs"], "top_logprobs": k,
            "temperature": 0, "store": false,
        });
        let responses = Probe {
            name: "responses",
            path: RESPONSES,
            body: self.request(respond),
            repeats: None,
        };
        let stories = self.context.map_or(LONG_PROMPT_STORIES, |context| {
            (context / MOST_TOKENS_A_STORY).clamp(1, LONG_PROMPT_STORIES)
        });

        let (plain, split, chat) = (
            complete("plain", STORY, 8),
            complete("split-output", LLAMAS, 6),
            probe("chat", CHAT, chat),
        );
        let repeated = echo("repeated-tokens", REPEATED_TOKENS);
        let stream = json!({"stream": true});
        let repeats = [
            plain.again("cached", json!({})),
            plain.again("temperature", json!({"temperature": 0.5, "max_tokens": 1})),
            split.again("streamed", stream.clone()),
            split.again("fewer-alternatives", json!({"logprobs": k.min(2)})),
            chat.again("chat-streamed", stream.clone()),
            responses.again("responses-streamed", stream),
            repeated.again("cached-prompt", json!({})),
        ];
        let firsts = [
            plain,
            split,
            chat,
            responses,
            repeated,
            echo("split-prompt", SPLIT_CHARACTERS),
            echo(LONG_PROMPT, &[STORY].repeat(stories).join(" ")),
        ];
        let own_route = self
            .own_route_probe(k)
            .map(|(path, body)| probe("own-route", path, body));
        firsts.into_iter().chain(repeats).chain(own_route).collect()
    }

    fn own_route_probe(&self, k: usize) -> Option<(&'static str, Value)> {
        let prompt = format!("{SPLIT_CHARACTERS}{REPEATED_TOKENS}");
        match self.engine {
            Engine::Vllm => Some((
                COMPLETIONS,
                json!({
                    "prompt": prompt, "max_tokens": 1, "prompt_logprobs": k, "temperature": 0,
                    "return_tokens_as_token_ids": true,
                }),
            )),
            Engine::LlamaCpp => Some((
                "/completion",
                json!({"prompt": prompt, "n_predict": 4, "n_probs": k, "temperature": 0}),
            )),
            Engine::Sglang => Some((
                "/generate",
                json!({
                    "text": prompt, "sampling_params": {"max_new_tokens": 4, "temperature": 0}, "return_logprob": true,
                    "logprob_start_len": 0, "top_logprobs_num": k, "return_text_in_logprobs": true,
                }),
            )),
            Engine::Ollama => Some((OLLAMA_GENERATE, ollama_request(&Prompt::Text(LLAMAS.into()), 6, k))),
            Engine::TensorRt | Engine::Other => None,
        }
    }
}

pub fn merged(base: &Value, changes: Value) -> Value {
    let fields = [base.clone(), changes].into_iter().filter_map(|value| match value {
        Value::Object(fields) => Some(fields),
        _ => None,
    });
    Value::Object(fields.flatten().collect())
}
