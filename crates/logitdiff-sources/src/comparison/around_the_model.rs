//! What a comparison of a model with a server would otherwise skip, since it sends token ids.
//!
//! A wrong tokenizer or template gets a note. Pictures get a comparison of their own, since only logprobs show a wrong
//! resize.

use logitdiff_chat::images;
use logitdiff_chat::library::{Library, Offer, Process};
use logitdiff_chat::server::{Drawn, Scored, Server};
use logitdiff_chat::setup::{Sampling, Setting, Setup};
use logitdiff_chat::{Candidate, Sides, glance_at_server};
use logitdiff_core::{ErrorKind, Options, Precision, Report, Result, Run};
use logitdiff_files::atomic::write_file;
use serde_json::{Value, json};

use super::plan::{CANDIDATE, Plan, Purpose, REFERENCE};
use super::runs::Runs;
use super::settings::Settings;
use crate::model::PythonLibrary;
use crate::outputs::Outputs;
use crate::prompts::Prompts;
use crate::scratch::RunFile;

pub struct AroundTheModel<'a> {
    plan: &'a Plan,
    server: Box<dyn Server + 'a>,
    library: PythonLibrary,
    setup: Setup,
}

impl<'a> AroundTheModel<'a> {
    /// Adds a note on the server's tokenizer and template, unless they are the model's.
    pub fn glance(plan: &'a Plan, settings: &Settings, notes: &mut Vec<String>) -> Result<Option<Self>> {
        let mut glance = || {
            let around = Self::of(plan, settings)?;
            notes.extend(around.as_ref().map(Self::note).transpose()?.flatten());
            Ok(around)
        };
        Ok(unless_interrupted(glance())?.unwrap_or_else(|reason| {
            notes.push(format!("Its tokenizer and template were not checked: {reason}."));
            None
        }))
    }

    /// None unless a model with a tokenizer.json is compared with a server.
    fn of(plan: &'a Plan, settings: &Settings) -> Result<Option<Self>> {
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

    fn note(&self) -> Result<Option<String>> {
        let sides = Sides::new(&self.setup, Candidate::Server(self.server.as_ref()), &self.library)?;
        let clauses = glance_at_server(&sides)?;
        let command = format!("logitdiff chat {} {}", self.setup.name, self.server.api().url());
        Ok((!clauses.is_empty())
            .then(|| format!("Outside this verdict, {}. `{command}` says more.", clauses.join("; "))))
    }

    /// A search replays mistakes on text alone, and a user's prompts say what is to be compared.
    pub fn has_pictures_to_try(&self, settings: &Settings) -> bool {
        self.setup.reads_pictures
            && self.plan.purpose == Purpose::Verdict
            && matches!(settings.prompts, Prompts::BuiltIn | Prompts::WithALongOne)
    }

    /// Returns the report on pictures unless they pass. Otherwise it only adds to the `notes` of the run on text.
    pub fn compare_pictures(
        &self,
        settings: &Settings,
        notes: &mut Vec<String>,
        judge: impl Fn(&Runs, &Options) -> Result<Report>,
    ) -> Result<Option<Report>> {
        // Pillow and torchvision round a resized picture to 8 bits differently, which is far more than fp32's noise.
        let mut options = settings.options.clone();
        if matches!(options.precision, Some(Precision::Fp32 | Precision::Tf32)) {
            options.precision = Some(Precision::Fp16);
        }
        let mut runs = match unless_interrupted(self.runs_with_pictures(&options))?.flatten() {
            Ok(runs) => runs,
            Err(reason) => {
                notes.push(format!("Pictures were not checked: {reason}."));
                return Ok(None);
            }
        };
        let hint = "Text alone passes, so look at how it resizes, normalises and places pictures.";
        runs.candidate
            .notes
            .extend([hint.to_owned()].into_iter().chain(notes.clone()));
        let report = judge(&runs, &options)?;
        if !report.verdict().passes() {
            return Ok(Some(report));
        }
        notes.push(format!("Its answers to pictures pass too: {}.", report.summary()));
        Ok(None)
    }

    /// The server answers each request with pictures, and the model scores that answer after its own processor's work.
    fn runs_with_pictures(&self, options: &Options) -> Offer<Runs> {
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
        Runs::against_the_model(candidate, &Outputs::after_chat_requests(bodies), self.plan, options).map(Ok)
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
