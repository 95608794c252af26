//! llama-server.

use logitdiff_chat::conversation::{Content, Conversation, Ending, Message};
use logitdiff_chat::server::{Api, Parsed, Prompt, Refusal, Served, Server, Turn, Ways};
use logitdiff_chat::setup::{Sampling, Setting};
use logitdiff_core::Result;
use serde_json::{Value, json};

use super::messages::{is_cut_off, message_in};
use super::openai::{FORCING_BIAS, OpenAi, forcing, found};

/// Shows whether a prefilled answer comes back.
const PLACEHOLDER: &str = "Placeholder";

pub struct LlamaCpp<'a> {
    api: OpenAi<'a>,
    settings: Value,
}

impl<'a> LlamaCpp<'a> {
    pub fn new(api: OpenAi<'a>) -> Result<Self> {
        let settings = api.server.client.get("/props")?;
        Ok(Self { api, settings })
    }

    /// It takes no grammar beside tools. But it parses a prefilled answer with what follows, so the whole turn is
    /// prefilled, and the model is made to end it.
    fn parse_as_prefill(&self, turn: &Turn, streams: bool) -> Served<Parsed> {
        let prefilled = |text: &str| {
            turn.conversation.with(|own| {
                own.messages.push(Message {
                    content: Content::Text(text.to_owned()),
                    calls: Vec::new(),
                    ..turn.message.clone()
                });
                own.ending = Ending::Prefill;
            })
        };
        let settings = json!({"max_tokens": 2, "temperature": 0, "echo": true, "logit_bias": {turn.end.to_string(): FORCING_BIAS}});
        // It opens the turn itself, with any reasoning.
        let Some(rest) = turn.lead.as_ref().and_then(|lead| turn.text.strip_prefix(lead)) else {
            return Refusal::because("the server cannot be prefilled with them");
        };
        let is_exact = matches!(self.show(&prefilled(rest))?, Ok(Prompt::Text(prompt)) if prompt.ends_with(rest));
        match self.api.chat(&prefilled(PLACEHOLDER), settings.clone(), streams)? {
            Ok(replies) if is_exact && !is_cut_off(&replies) && message_in(&replies).content.trim() == PLACEHOLDER => {}
            Err(refusal) if !refusal.is_failure() => return Ok(Err(refusal)),
            _ => return Refusal::because("the server does not parse a prefilled answer"),
        }
        Ok(self
            .api
            .chat(&prefilled(rest), settings, streams)?
            .map(|replies| message_in(&replies)))
    }
}

/// As its README gives them.
pub fn documented_sampling(top_p: f64) -> Sampling {
    Sampling::from([
        (Setting::Temperature, 0.8),
        (Setting::TopK, 40.0),
        (Setting::TopP, top_p),
    ])
}

impl Server for LlamaCpp<'_> {
    fn api(&self) -> &dyn Api {
        &self.api
    }

    fn ways(&self) -> Ways {
        let mut sampling = documented_sampling(0.95);
        sampling.extend([(Setting::MinP, 0.05), (Setting::RepetitionPenalty, 1.0)]);
        Ways {
            name: "llama.cpp",
            skips_normal_forms: true,
            knows_ends_by_name: true,
            runs_jinja: true,
            thinks_unless_told: true,
            constrains_calls: true,
            opens_prefills_itself: true,
            sampling,
            picture_marker: Some("<__media".to_owned()),
            reasoning_flag: Some("--reasoning-format"),
            ..Ways::default()
        }
    }

    fn show(&self, conversation: &Conversation) -> Served<Prompt> {
        let reply = self.api.post_conversation("/apply-template", conversation, json!({}))?;
        found(reply, "no prompt", |reply| {
            Some(Prompt::Text(reply["prompt"].as_str()?.to_owned()))
        })
    }

    /// It ignores the end of a generation by banning each of them, and says which it has banned.
    fn listed_stops(&self) -> Result<Vec<u32>> {
        let reply = self.api.post(
            "/completion",
            json!({"prompt": "Hi", "n_predict": 1, "ignore_eos": true}),
        )?;
        let reply = reply.unwrap_or_default();
        let banned = reply["generation_settings"]["logit_bias"]
            .as_array()
            .into_iter()
            .flatten();
        Ok(banned
            .filter_map(|entry| u32::try_from(entry["token"].as_u64()?).ok())
            .collect())
    }

    fn default_sampling(&self) -> Result<Option<Sampling>> {
        let sampling = Setting::read_all(|name| self.settings["default_generation_settings"]["params"][name].as_f64());
        Ok((!sampling.is_empty()).then_some(sampling))
    }

    fn parse(&self, turn: &Turn, streams: bool) -> Served<Parsed> {
        if !turn.conversation.tools.is_empty() {
            return self.parse_as_prefill(turn, streams);
        }
        let (grammar, mut settings) = forcing(turn);
        settings["grammar"] = grammar.into();
        match self.api.chat(&turn.conversation, settings, streams)? {
            Ok(replies) if is_cut_off(&replies) => {
                Refusal::because("a grammar does not make the server write a given turn")
            }
            replies => Ok(replies.map(|replies| message_in(&replies))),
        }
    }
}
