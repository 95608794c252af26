//! `twin`: have the worker make it in a folder beside the output, and then move that into place.

use std::path::Path;

use logitdiff_core::{Error, Result};

use crate::model::write_twin;
use crate::source::{Context, refuse_missing_prefix};
use crate::twin::{Twin, TwinFolder};

/// `model` is `hf:MODEL`, or a folder with a `config.json`.
pub fn make_twin(model: &Path, output: &Path, seed: u32, context: &Context) -> Result<Twin> {
    let name = model.to_string_lossy();
    let source = match name.strip_prefix("hf:") {
        Some(source) => source,
        None if model.is_dir() => &name,
        None => {
            refuse_missing_prefix(model)?;
            let next_step = "Give hf:MODEL, or the folder that holds the model's config.json.";
            return Err(Error::usage("it is no folder", next_step).in_file(&name));
        }
    };
    let folder = TwinFolder::begin(output, Path::new(source))?;
    let json = write_twin(context.worker.as_ref(), source, &name, folder.unfinished(), seed)
        .map_err(|error| error.in_file(&name))?;
    let twin = Twin::read(json, output)?;
    folder.finish()?;
    Ok(twin)
}
