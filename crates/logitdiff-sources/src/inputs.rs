//! Keeps a command's outputs away from every file that it reads.
//!
//! What the user types is often not what is read. `hf:MODEL` stands for a folder, a shard for its siblings, and a folder
//! of weights for its `config.json` too.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use logitdiff_core::Result;
use logitdiff_core::internal::refuse_overwriting;

use crate::hub;
use crate::model::Spec;
use crate::servers::Address;

/// sentence-transformers keeps settings one folder down, as in `1_Pooling/config.json`.
const DEPTH_OF_A_MODEL: usize = 2;

/// One argument of a command, as the user typed it.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// A side of a comparison, or any other file or folder of runs.
    Source(&'a Path),
    /// Weights, in any form that `weights` takes.
    Checkpoint(&'a Path),
}

pub fn protect_inputs(outputs: &[&Path], inputs: &[Input]) -> Result<()> {
    let (mut as_typed, mut of_models) = (Vec::new(), Vec::new());
    for &input in inputs {
        let (Input::Source(path) | Input::Checkpoint(path)) = input;
        if let Some(model) = model_in(path) {
            for folder in folders_of(&model) {
                list_files(&folder, DEPTH_OF_A_MODEL, &mut of_models);
            }
            continue;
        }
        match input {
            Input::Source(_) => as_typed.push(path.to_owned()),
            Input::Checkpoint(_) if path.is_dir() => list_files(path, DEPTH_OF_A_MODEL, &mut of_models),
            Input::Checkpoint(_) => as_typed.extend(logitdiff_weights::files_of(path)),
        }
    }
    refuse_overwriting(outputs, &as_typed)?;
    // People keep reports and recordings beside a model, and write them again.
    for output in outputs.iter().filter(|output| !is_own_output(output)) {
        refuse_overwriting([output], &of_models)?;
    }
    Ok(())
}

/// The model of an `hf:` source, or the one that lends a server its tokenizer. A mistyped source is refused later.
fn model_in(source: &Path) -> Option<Spec> {
    let source = source.to_str()?;
    let name = if Address::matches(source) {
        Address::parse(source).ok()?.tokenizer?
    } else {
        source.strip_prefix("hf:")?.to_owned()
    };
    Spec::parse(name.trim_start_matches("hf:"), false).ok()
}

/// Those of the model and of its adapter, as far as they are on this machine.
fn folders_of(spec: &Spec) -> Vec<PathBuf> {
    let model = &spec.model;
    let mut folders = vec![PathBuf::from(&model.name)];
    folders.extend(hub::snapshot(&model.name, model.revision.as_deref()));
    if let Some(adapter) = &model.adapter {
        folders.push(adapter.into());
        folders.extend(hub::snapshot(adapter, None));
    }
    folders
}

fn list_files(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        if path.is_file() {
            files.push(path);
        } else if depth > 1 {
            list_files(&path, depth - 1, files);
        }
    }
}

/// Whether it is empty, or a run that logitdiff wrote. The command has removed its earlier reports by now.
fn is_own_output(path: &Path) -> bool {
    /// Both layouts of runs state their version at the start of the file.
    const START_BYTES: u64 = 64 << 10;
    let mut start = Vec::new();
    let is_read = path.is_file()
        && File::open(path)
            .and_then(|file| file.take(START_BYTES).read_to_end(&mut start))
            .is_ok();
    is_read && (start.is_empty() || String::from_utf8_lossy(&start).contains("\"logitdiff_version\""))
}
