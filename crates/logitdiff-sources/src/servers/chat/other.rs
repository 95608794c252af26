//! SGLang, trtllm-serve and any other server, through the routes that all share.

use logitdiff_chat::server::{Api, Server, Ways};

use super::openai::OpenAi;
use crate::servers::server::Engine;

pub struct Other<'a> {
    pub api: OpenAi<'a>,
}

impl Server for Other<'_> {
    fn api(&self) -> &dyn Api {
        &self.api
    }

    fn ways(&self) -> Ways {
        Ways {
            name: self.api.server.engine_name(),
            are_unknown: self.api.server.engine != Engine::Sglang,
            // Most servers do, and a wrong guess here allows only for what transformers itself does.
            uses_transformers: true,
            runs_jinja: self.api.server.engine == Engine::Sglang,
            ..Ways::default()
        }
    }
}
