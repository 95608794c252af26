//! Measures the cases of a zoo.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use logitdiff_core::internal::{Basis, Control, measure};
use logitdiff_core::{Options, Run, pack};
use serde::Deserialize;

use crate::case::{Case, Truth};

#[derive(Deserialize)]
struct Entry {
    reference: PathBuf,
    baseline: PathBuf,
    candidate: PathBuf,
    #[serde(flatten)]
    truth: Truth,
}

/// Each case with its baseline and, where the zoo holds whole rows and no layers, against a golden too.
pub fn measure_zoo(name: &str, zoo: &Path) -> Result<Vec<Case>, Box<dyn Error>> {
    let scratch = tempfile::tempdir()?;
    let (options, control) = (Options::default(), Control::default());
    let mut cases = Vec::new();
    for entry in entries(zoo)? {
        let reference = open(zoo, &entry.reference)?;
        let candidate = open(zoo, &entry.candidate)?;
        let baselines = [open(zoo, &entry.baseline)?];
        let mut measurements = measure(&reference, &candidate, &baselines, &options, control)?;
        let is_dense = measurements.setup.basis == Basis::Dense;
        // A profile has a figure for every id, which is too large to keep where no range is planted.
        if is_dense && entry.truth.pattern.as_deref() != Some("vocabulary-range") {
            measurements.profiles = Default::default();
        }
        let is_packable = is_dense && measurements.setup.states.is_empty();
        cases.push(Case {
            set: name.to_owned(),
            truth: entry.truth.clone(),
            measurements,
        });

        if is_packable {
            let golden = PathBuf::from(entry.baseline.to_string_lossy().replace('/', "-"));
            if !scratch.path().join(&golden).exists() {
                pack(&reference, &baselines, None, scratch.path().join(&golden))?;
            }
            let measurements = measure(&open(scratch.path(), &golden)?, &candidate, &[], &options, control)?;
            cases.push(Case {
                set: format!("{name}, golden"),
                truth: entry.truth,
                measurements,
            });
        }
    }
    Ok(cases)
}

fn entries(zoo: &Path) -> Result<Vec<Entry>, Box<dyn Error>> {
    let mut indices: Vec<PathBuf> = fs::read_dir(zoo)?
        .map(|file| Ok(file?.path()))
        .collect::<std::io::Result<_>>()?;
    indices.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    indices.sort();
    let mut entries = Vec::new();
    for index in indices {
        entries.extend(serde_json::from_slice::<Vec<Entry>>(&fs::read(index)?)?);
    }
    Ok(entries)
}

/// Named without its folder, so that the data does not depend on where the zoo lay.
fn open(folder: &Path, file: &Path) -> Result<Run, Box<dyn Error>> {
    let mut run = Run::open(folder.join(file))?;
    run.name = file.display().to_string();
    Ok(run)
}
