//! Runs the search for a cause, which needs the model and so is a Python process.

use std::fs;
use std::path::Path;

use logitdiff_core::internal::Searched;
use logitdiff_core::{Error, Options, Result, Run};
use serde_json::json;

use crate::checkpoint::Dequantised;
use crate::comparison::Settings;
use crate::input::Input;
use crate::model::unicode;
use crate::python::SEARCH;
use crate::scratch::scratch_folder;
use crate::source::Source;

/// `reference` must be a model. A `candidate` that is a server or a model is recorded first. Also returns the model's name.
pub fn search_for_cause(
    reference: &Path,
    candidate: &Path,
    options: &Options,
    budget: f64,
    settings: &Settings,
) -> Result<(Searched, String)> {
    let Source::Model(mut model) = Source::parse(reference, settings.trust_remote_code)? else {
        let error = Error::usage(
            "mistakes are replayed in the reference, so it must be a model",
            "Give it as hf:MODEL.",
        );
        return Err(error.in_file(reference.display()));
    };
    let folder = scratch_folder()?;
    let mut path = candidate.to_owned();
    match candidate_source(candidate, settings)? {
        Source::File(_) if settings.prompts.is_some() => {
            return Err(Error::usage(
                "--prompts has nothing to run, since the candidate is a file",
                "Leave it out.",
            ));
        }
        // Opened here too, so that a damaged file is named before a model is loaded.
        Source::File(file) => drop(Run::open(file)?),
        source => {
            path = folder.path().join("candidate");
            let notes = source.record(
                &Input::Prompts(settings.prompts.as_deref()),
                None,
                &path,
                &settings.observer,
            )?;
            notes.iter().for_each(|note| settings.observer.note(note));
        }
    }
    let observer = settings.observer.as_ref();
    let dequantised = settings
        .checkpoint
        .as_ref()
        .map(|path| Dequantised::new(&model, path, observer))
        .transpose()?;
    model.weights = dequantised.as_ref().map(Dequantised::folder).transpose()?;
    let job = json!({
        "candidate": unicode(&path)?,
        "name": candidate.display().to_string(),
        "options": json!(options).to_string(),
        "budget": budget,
    });
    model.run(&SEARCH, job, None, folder.path(), observer)?;

    let read = |name: &str| {
        let path = folder.path().join(name);
        fs::read(&path).map_err(|error| Error::io(error.to_string(), "Check TMPDIR.").in_file(path.display()))
    };
    Ok((
        Searched {
            before: read("before")?,
            after: read("after").ok(),
            diagnosis: read("diagnosis.json")?,
            checkpoint: dequantised.map(|own| own.report),
        },
        model.tokenizer(),
    ))
}

/// The run of any source, by itself.
pub fn open_candidate(candidate: &Path, settings: &Settings) -> Result<Run> {
    candidate_source(candidate, settings)?.open(&Input::Prompts(settings.prompts.as_deref()), &settings.observer)
}

fn candidate_source(candidate: &Path, settings: &Settings) -> Result<Source> {
    let mut source = Source::parse(candidate, settings.trust_remote_code)?;
    if let Source::Model(model) = &mut source {
        model.precision = model
            .precision
            .take()
            .or(settings.precision.map(|precision| precision.to_string()));
    }
    Ok(source)
}
