//! Ollama. It shows its model's GGUF keys and its prompts, but cannot be made to write anything.

use logitdiff_chat::conversation::Conversation;
use logitdiff_chat::server::{Api, Prompt, Served, Server, Tokenized, Ways};
use logitdiff_chat::setup::{Ends, Sampling, Setting, Setup};
use logitdiff_core::Result;
use serde_json::{Value, json};

use super::llama_cpp::documented_sampling;
use super::messages::ids_in;
use super::openai::{OpenAi, found};
use crate::servers::live::Features;
use crate::servers::server::{CHAT, OLLAMA_GENERATE};

pub struct Ollama<'a> {
    api: OpenAi<'a>,
    setup: Setup,
    context: Option<usize>,
}

impl<'a> Ollama<'a> {
    pub fn new(api: OpenAi<'a>) -> Result<Self> {
        let card = api.post("/api/show", json!({"verbose": true}))?.unwrap_or_default();
        let mut setup = Setup::of_gguf_keys(&card["model_info"], api.url());
        // Each line of the Modelfile's parameters is a name and a value in Go's quotes, which are much like JSON's.
        let lines = card["parameters"].as_str().unwrap_or_default().lines();
        let parameters = lines.filter_map(|line| line.split_once(' '));
        let parameters: Vec<(&str, Value)> = parameters
            .filter_map(|(name, value)| Some((name, serde_json::from_str(value).ok()?)))
            .collect();
        let stops = parameters.iter().filter(|(name, _)| *name == "stop");
        setup.stops.texts = stops.filter_map(|(_, text)| text.as_str().map(str::to_owned)).collect();
        setup.sampling = own_sampling();
        setup.sampling.extend(Setting::read_all(|wanted| {
            parameters.iter().find(|(name, _)| *name == wanted)?.1.as_f64()
        }));
        let mut ollama = Self {
            api,
            setup,
            context: None,
        };
        // It knows its context only once a request has loaded the model.
        drop(ollama.show(&Conversation::of_question("Hi"))?);
        ollama.context = Features::of(api.server, 0).context;
        Ok(ollama)
    }
}

fn own_sampling() -> Sampling {
    let mut sampling = documented_sampling(0.9);
    sampling.extend([(Setting::MinP, 0.0), (Setting::RepetitionPenalty, 1.1)]);
    sampling
}

impl Server for Ollama<'_> {
    fn api(&self) -> &dyn Api {
        &self.api
    }

    fn ways(&self) -> Ways {
        Ways {
            name: "Ollama",
            skips_normal_forms: true,
            thinks_unless_told: true,
            sampling: own_sampling(),
            picture_marker: Some("[img-".to_owned()),
            ..Ways::default()
        }
    }

    /// An older version ignores the key and answers, so its count is taken.
    fn show(&self, conversation: &Conversation) -> Served<Prompt> {
        let reply =
            self.api
                .post_conversation(CHAT, conversation, json!({"_debug_render_only": true, "max_tokens": 1}))?;
        found(reply, "no prompt", |reply| {
            let text = reply["_debug_info"]["rendered_template"]
                .as_str()
                .map(|text| Prompt::Text(text.to_owned()));
            let count = reply["usage"]["prompt_tokens"].as_u64().filter(|&count| count > 0);
            text.or(count.map(|count| Prompt::Count(count as usize)))
        })
    }

    fn silent_limit(&self) -> Option<usize> {
        self.context
    }

    fn setup(&self) -> Option<&Setup> {
        self.setup.tokenizer.is_some().then_some(&self.setup)
    }

    /// `context` holds the ids of the prompt with its answer. A template that is given replaces the model's own.
    fn tokenize(&self, text: &str) -> Served<Tokenized> {
        let body = json!({"prompt": text, "template": "{{ .Prompt }}", "system": "", "stream": false, "options": {"num_predict": 1}});
        let ends = self.ends()?.unwrap_or_default();
        found(self.api.post(OLLAMA_GENERATE, body)?, "no ids", |reply| {
            let (answer, mut ids) = (reply["response"].as_str()?, ids_in(&reply["context"])?);
            // A parser may have kept the answer back, as it does a marker.
            if answer.is_empty() {
                let count = reply["prompt_eval_count"].as_u64()? as usize;
                ids.truncate(count.saturating_sub(ends.opening.len() + ends.closing.len()));
            }
            let text = format!("{text}{answer}");
            Some(Tokenized { text, ids })
        })
    }

    fn tokenizes_freely(&self) -> bool {
        false
    }

    fn ends(&self) -> Result<Option<Ends>> {
        Ok(self.setup.tokenizer.as_ref().map(|data| data.ends.clone()))
    }

    fn default_sampling(&self) -> Result<Option<Sampling>> {
        Ok(self.setup().map(|setup| setup.sampling.clone()))
    }
}
