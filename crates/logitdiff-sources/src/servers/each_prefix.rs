//! llama.cpp, whose server gives no prompt logprobs and nothing at all for a token that is part of a character.

use std::collections::HashMap;

use logitdiff_core::{Error, Result};
use serde_json::json;

use super::client::Response;
use super::route::Scoring;
use super::scored::{AUDIT_IT, Scored};

/// Enough to make any token the likeliest. The logprobs in the reply are those from before the bias.
const FORCING_BIAS: f64 = 1000.0;
/// The bytes that a character can still need.
const MOST_TOKENS_TO_FINISH: usize = 3;

impl Scoring<'_> {
    /// Asks for one token after each prefix, and forces it to be the next one so that its own logprob comes back.
    pub fn score_each_prefix(&self, tokens: &[u32], advance: &dyn Fn(usize)) -> Result<Scored> {
        let mut scored = Scored {
            tokens: tokens.to_vec(),
            ..Scored::default()
        };
        let (mut whole, stand_in) = (HashMap::new(), self.plain_token()?);
        advance(1);
        for (length, &next) in tokens.iter().enumerate().skip(1) {
            let is_whole = match whole.get(&next) {
                Some(&known) => known,
                None => self.is_whole_characters(next)?,
            };
            whole.insert(next, is_whole);
            let forced = if is_whole { next } else { stand_in };
            let body = json!({
                "prompt": &tokens[..length], "n_predict": 1, "n_probs": self.top_k, "temperature": 0,
                "logit_bias": [[forced, FORCING_BIAS]],
                // The first request drops whatever an earlier client left in the slot.
                "cache_prompt": length > 1,
            });
            let response = self.server.client.post(self.path(), &self.server.request(body))?;
            let step = self
                .read_generated(&response, &tokens[..length])
                .map_err(|error| error.at(format!("token {length}")))?;
            if step.rows.first().is_none_or(|row| row.actual.is_none()) {
                let error = Error::of_source("the server gives no logprob for the token after a prompt", AUDIT_IT);
                return Err(error.at(format!("token {length}")));
            }
            scored.push_step(step, next);
            advance(1);
        }
        Ok(scored)
    }

    /// The server fails when the last token leaves a character unfinished, so this tries again with a token more.
    pub fn generate_whole_characters(&self, prompt: &[u32], count: usize) -> Result<Scored> {
        let request = |count| {
            // Without the cache, the prompt goes through the batched kernels that scoring prefix by prefix never uses.
            self.server.request(json!({
                "prompt": prompt, "n_predict": count, "n_probs": self.top_k, "temperature": 0, "ignore_eos": true,
                "return_tokens": true, "cache_prompt": false,
            }))
        };
        for count in count..count + MOST_TOKENS_TO_FINISH {
            let response = self.server.client.post_expecting_500(self.path(), &request(count))?;
            if is_all_drafted(&response) {
                self.server
                    .note("Left out a generation of which speculative decoding left no token a logprob.");
                break;
            }
            if response.status != 500 {
                return self.read_generated(&response, prompt);
            }
        }
        // A broken model may never finish a character, and that must not cost the user the prompt's scores.
        Ok(Scored::default())
    }

    fn is_whole_characters(&self, token: u32) -> Result<bool> {
        let response = self
            .server
            .client
            .post_expecting_500("/detokenize", &self.server.request(json!({"tokens": [token]})))?;
        Ok(response.json_if_ok()["content"]
            .as_str()
            .is_some_and(|text| !text.contains(char::REPLACEMENT_CHARACTER)))
    }

    fn plain_token(&self) -> Result<u32> {
        let response = self.server.client.post(
            "/tokenize",
            &self.server.request(json!({"content": "a", "add_special": false})),
        )?;
        let id = response.json_if_ok()["tokens"][0]
            .as_u64()
            .and_then(|id| u32::try_from(id).ok());
        id.ok_or_else(|| -> Error {
            response
                .refusal("Check that the URL is that of llama-server.")
                .at("/tokenize")
        })
    }
}

/// The first token is never drafted, but has no entry of its own if it is part of a character.
fn is_all_drafted(response: &Response) -> bool {
    let reply = response.json_if_ok();
    let entries = reply["completion_probabilities"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    !entries.is_empty()
        && entries
            .iter()
            .all(|entry| entry["logprob"] == 0.0 && entry["top_logprobs"][0].is_null())
}
