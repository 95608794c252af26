//! What a comparison of a model with a server would otherwise skip, since it sends token ids.
//!
//! A wrong tokenizer or template gets a note. Pictures get a comparison of their own, since only logprobs show a wrong
//! resize.

use logitdiff_chat::images;
use logitdiff_chat::library::{Library, Offer, Process};
use logitdiff_chat::server::{Drawn, Scored, Server};
use logitdiff_chat::setup::{Sampling, Setting, Setup};
use logitdiff_chat::{Candidate, Sides, glance_at_server};
use logitdiff_core::{ErrorKind, Result, Run};
use logitdiff_files::atomic::write_file;
use serde_json::{Value, json};

use super::plan::{CANDIDATE, Plan, REFERENCE};
use super::runs::Runs;
use super::settings::Settings;
use crate::model::PythonLibrary;
use crate::outputs::Outputs;
use crate::scratch::RunFile;

pub struct AroundTheModel<'a> {
    plan: &'a Plan,
    server: Box<dyn Server + 'a>,
    library: PythonLibrary,
    setup: Setup,
}

impl<'a> AroundTheModel<'a> {
    /// None unless a model with a tokenizer.json is compared with a server.
    pub fn of(plan: &'a Plan, settings: &Settings) -> Result<Option<Self>> {
        let model = plan.sources[REFERENCE]
            .model()
            .and_then(|model| model.abilities().tokenizer);
        let (Some(model), Some(candidate)) = (model, plan.sources[CANDIDATE].scorer()) else {
            return Ok(None);
        };
        let Some(server) = candidate.chat_server()? else {
            return Ok(None);
        };
        let library = PythonLibrary::beside(settings.context.worker.as_ref(), &settings.context.observer)?;
        let setup = library.setup_of(&model)?;
        Ok(setup.tokenizer.is_some().then_some(Self {
            plan,
            server,
            library,
            setup,
        }))
    }

    pub fn note(&self) -> Result<Option<String>> {
        let sides = Sides::new(&self.setup, Candidate::Server(self.server.as_ref()), &self.library)?;
        let clauses = glance_at_server(&sides)?;
        let command = format!("logitdiff chat {} {}", self.setup.name, self.server.api().url());
        Ok((!clauses.is_empty())
            .then(|| format!("Outside this verdict, {}. `{command}` says more.", clauses.join("; "))))
    }

    pub fn reads_pictures(&self) -> bool {
        self.setup.reads_pictures
    }

    /// The server answers each request with pictures, and the model scores that answer after its own processor's work.
    pub fn runs_with_pictures(&self, settings: &Settings) -> Offer<Runs> {
        let requests = match images::requests(&self.library)? {
            Ok(requests) => requests,
            Err(reason) => return Ok(Err(reason)),
        };
        let (greedy, mut lines, mut bodies) =
            (Sampling::from([(Setting::Temperature, 0.0)]), String::new(), Vec::new());
        for images::Request { conversation, .. } in &requests {
            let answer = match self.server.api().draw(conversation, &greedy, 0)? {
                Ok(answer) => answer,
                Err(refusal) => return Ok(Err(refusal.words)),
            };
            let (folder, body) = (self.setup.own_tokenizer().folder, conversation.body(&json!({})));
            bodies.push(body.clone());
            let line = match self.library.process(Process { folder, body })? {
                Ok(prompt) => line_of(&prompt, &answer),
                Err(reason) => return Ok(Err(reason)),
            };
            match line {
                Some(line) => lines += &format!("{line}\n"),
                None => return Ok(Err("the server does not give the ids of its tokens".to_owned())),
            }
        }
        let file = RunFile::temporary()?;
        write_file(file.path(), lines.as_bytes())?;
        let mut candidate = Run::open(file.path())?;
        candidate.name = self.server.api().url().to_owned();
        let descriptions = Vec::from_iter(requests.iter().map(|request| request.description.as_str()));
        candidate.notes.push(format!(
            "These are its answers to {}, in that order.",
            descriptions.join(", to ")
        ));
        Runs::against_the_model(candidate, &Outputs::after_chat_requests(bodies), self.plan, settings).map(Ok)
    }
}

/// What goes wrong here must not cost the verdict that is there already.
pub fn unless_interrupted<T>(result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
        other => Ok(other.map_err(|error| error.cause().to_owned())),
    }
}

/// A sequence as JSON Lines of logprobs have it.
fn line_of(prompt: &[u32], answer: &[Drawn]) -> Option<Value> {
    let mut tokens = prompt.to_vec();
    let (mut logprobs, mut rows) = (vec![None; prompt.len()], vec![None; prompt.len()]);
    for Drawn { token, row } in answer {
        let pair = |own: &Scored| Some((own.id?, own.logprob));
        tokens.push(token.id?);
        logprobs.push(Some(token.logprob));
        rows.push(Some(row.iter().map(pair).collect::<Option<Vec<_>>>()?));
    }
    (!answer.is_empty())
        .then(|| json!({"tokens": tokens, "logprobs": logprobs, "top_logprobs": rows, "generated_from": prompt.len()}))
}
