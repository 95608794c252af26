//! `tokenizers` and transformers, for `chat`.
//!
//! They run in a worker of their own, even for the Python package. A template is untrusted code, and only a process can
//! be held to bounds on its time and memory.

use std::path::{Path, PathBuf};

use logitdiff_chat::library::{Decode, Draw, Encode, Library, Offer, Process, Render};
use logitdiff_chat::setup::{FILES, Setup};
use logitdiff_core::{Error, Result};
use serde::de::DeserializeOwned;

use super::process::WorkerProcess;
use super::protocol::{FetchSettings, Fetched, Ids, Text, WorkerRequest};
use super::spec::Spec;
use super::worker::{self, Worker};
use crate::observer::Observer;
use crate::scorer::Answer;
use std::sync::Arc;

pub struct PythonLibrary {
    for_text: WorkerProcess,
    /// A model's processor needs torch.
    for_pictures: WorkerProcess,
}

impl PythonLibrary {
    /// No process starts before it is asked.
    pub fn beside(worker: &dyn Worker, observer: &Arc<dyn Observer>) -> Result<Self> {
        let interpreter = worker.interpreter()?;
        Ok(Self {
            for_text: WorkerProcess::new(interpreter.clone(), Arc::clone(observer)).without_torch(),
            for_pictures: WorkerProcess::new(interpreter, Arc::clone(observer)),
        })
    }

    /// `source` is what follows `hf:`. No weights are fetched.
    pub fn setup_of(&self, source: &str) -> Result<Setup> {
        let (model, name) = (Spec::parse(source, false)?.model, format!("hf:{source}"));
        if Path::new(&model.name).is_dir() {
            return Setup::of_folder(Path::new(&model.name), &name);
        }
        let patterns = FILES.map(str::to_owned).into();
        let request = WorkerRequest::FetchSettings(FetchSettings { model, patterns });
        let fetched: Result<Fetched, _> = ask(&self.for_text, request).map_err(|error| error.in_file(&name))?;
        let fetched = fetched.map_err(|reason| Error::of_source(reason, "Give the model's folder.").in_file(&name))?;
        Setup::of_folder(&PathBuf::from(fetched.folder), &name)
    }
}

impl Library for PythonLibrary {
    fn encode(&self, request: Encode) -> Offer<Vec<u32>> {
        Ok(ask(&self.for_text, WorkerRequest::Encode(request))?.map(|Ids { ids }| ids))
    }

    fn decode(&self, request: Decode) -> Offer<String> {
        Ok(ask(&self.for_text, WorkerRequest::Decode(request))?.map(|Text { text }| text))
    }

    fn render(&self, request: Render) -> Offer<String> {
        Ok(ask(&self.for_text, WorkerRequest::Render(request))?.map(|Text { text }| text))
    }

    fn draw(&self, request: Draw) -> Offer<String> {
        Ok(ask(&self.for_text, WorkerRequest::Draw(request))?.map(|Text { text }| text))
    }

    fn process(&self, request: Process) -> Offer<Vec<u32>> {
        Ok(ask(&self.for_pictures, WorkerRequest::Process(request))?.map(|Ids { ids }| ids))
    }
}

fn ask<Reply: DeserializeOwned>(process: &WorkerProcess, request: WorkerRequest) -> Offer<Reply> {
    Ok(match worker::ask(process, &request, None)? {
        Answer::Given(reply) => Ok(reply),
        Answer::Declined(reason) => Err(reason),
    })
}
