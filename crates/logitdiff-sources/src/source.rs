//! The one place that turns a source (a path, `hf:MODEL` or a server's URL) into a run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logitdiff_core::internal::json_line;
use logitdiff_core::{Error, Result, Run};
use logitdiff_files::atomic::AtomicFile;

use crate::input::Input;
use crate::model::Model;
use crate::observer::Observer;
use crate::prompts;
use crate::scratch::scratch_folder;
use crate::servers::{Address, Server};

pub enum Source {
    File(PathBuf),
    Model(Model),
    Server(Address),
}

/// A server's address or a model's name without its prefix would only be reported as a missing file.
pub fn refuse_missing_prefix(source: &Path) -> Result<()> {
    let Some(text) = source.to_str().filter(|text| !source.exists() && !text.contains('#')) else {
        return Ok(());
    };
    let first = text.split('/').next().unwrap_or_default();
    let next_step = if first
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok())
    {
        format!("For a server, write http://{text}.")
    } else if text.matches('/').count() == 1 && !first.is_empty() && !Path::new(first).exists() {
        format!("Check the path. For a model, write hf:{text}.")
    } else {
        return Ok(());
    };
    Err(Error::io("there is no such file", next_step).in_file(text))
}

impl Source {
    pub fn parse(source: &Path, trust_remote_code: bool) -> Result<Self> {
        let text = source.to_str().unwrap_or_default();
        if let Some(model) = text.strip_prefix("hf:") {
            Model::parse(model, trust_remote_code).map(Self::Model)
        } else if Address::matches(text) {
            Address::parse(text).map(Self::Server)
        } else {
            refuse_missing_prefix(source).map(|()| Self::File(source.to_owned()))
        }
    }

    /// Writes the source's run to `output`, and returns what the user should know about it. `precision` is what a
    /// server is said to use.
    pub fn record(
        &self,
        input: &Input,
        precision: Option<&str>,
        output: &Path,
        observer: &Arc<dyn Observer>,
    ) -> Result<Vec<String>> {
        match self {
            Self::Model(model) => model.record(input, output, observer.as_ref()),
            Self::Server(address) => {
                let (tasks, fresh) = match input {
                    Input::Prompts(file) => (prompts::read(*file)?, true),
                    Input::Tokenized(tasks) => (tasks.clone(), true),
                    Input::Like(tasks) => (tasks.clone(), false),
                };
                let provenance = BTreeMap::from_iter(precision.map(|precision| ("precision".into(), precision.into())));
                Server::connect(address, observer)?.record(tasks, fresh, provenance, output)
            }
            Self::File(path) => rewrite_as_lines(path, output),
        }
    }

    /// Records a model or a server for one comparison. A file is only opened.
    pub(crate) fn open(&self, input: &Input, observer: &Arc<dyn Observer>) -> Result<Run> {
        Ok(self
            .open_unless_declined(input, observer)?
            .expect("only a choice of modes can be declined"))
    }

    /// None where a model has a choice of modes, and none of them is sound.
    pub(crate) fn open_unless_declined(&self, input: &Input, observer: &Arc<dyn Observer>) -> Result<Option<Run>> {
        let name = match self {
            Self::File(path) => return Run::open(path).map(Some),
            Self::Model(model) => model.to_string(),
            Self::Server(address) => address.root.clone(),
        };
        // The folder goes at once and the open file lives on, so that not even a kill leaves gigabytes behind.
        let folder = scratch_folder()?;
        let path = folder.path().join("run");
        let notes = self.record(input, None, &path, observer)?;
        let has_choice = matches!(self, Self::Model(model) if !model.modes.is_empty());
        if has_choice && path.metadata().is_ok_and(|file| file.len() == 0) {
            return Ok(None);
        }
        let mut run = Run::open(path)?;
        run.name = name;
        run.notes.extend(notes);
        Ok(Some(run))
    }
}

/// Saved replies, in any dialect, become our own JSON Lines.
fn rewrite_as_lines(path: &Path, output: &Path) -> Result<Vec<String>> {
    let run = Run::open(path)?;
    let mut file = AtomicFile::create(output)?;
    for sequence in &run.sequences {
        let line = json_line(&run, sequence).map_err(|_| {
            let next_step = "Give the file to `compare` as it is, or make it small with `pack`.";
            Error::usage("it holds logits already, so there is nothing to record", next_step).in_file(path.display())
        })?;
        file.append(line.as_bytes())?;
    }
    file.commit().map(|()| run.notes)
}
