//! A server as a [`Scorer`].

use std::path::Path;
use std::sync::Arc;

use logitdiff_chat::server::Server as ChatServer;
use logitdiff_core::Result;

use super::address::Address;
use super::server::Server;
use crate::observer::Observer;
use crate::scorer::{Abilities, Answer, Request, Scored, Scorer};
use crate::scratch::RunFile;

pub struct ServerScorer {
    server: Server,
    /// The tokenizer that the URL names. It is preferred to one that another side lends.
    tokenizer: Option<Arc<dyn Scorer>>,
}

impl ServerScorer {
    pub fn connect(
        address: &Address,
        tokenizer: Option<Arc<dyn Scorer>>,
        observer: &Arc<dyn Observer>,
    ) -> Result<Self> {
        let server = Server::connect(address, observer)?;
        Ok(Self { server, tokenizer })
    }
}

impl Scorer for ServerScorer {
    fn name(&self) -> String {
        self.server.address.root.clone()
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            generates: true,
            ..Abilities::default()
        }
    }

    fn score(&self, request: &Request) -> Result<Answer<Scored>> {
        let file = RunFile::temporary()?;
        let notes = self.record(request, file.path())?.required(self)?;
        Scored::open(file, self.name(), notes).map(Answer::Given)
    }

    fn chat_server(&self) -> Result<Option<Box<dyn ChatServer + '_>>> {
        self.server.for_chat().map(Some)
    }

    fn record(&self, request: &Request, output: &Path) -> Result<Answer<Vec<String>>> {
        let request = Request {
            tokenizer: self.tokenizer.as_deref().or(request.tokenizer),
            ..*request
        };
        self.server.record(&request, output).map(Answer::Given)
    }
}
