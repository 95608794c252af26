//! What a file holds and how it was understood.

use std::collections::BTreeMap;
use std::path::Path;

use super::assemble::names;
use super::contents::Part;
use super::path;
use crate::run::Run;
use logitdiff_files::Result;

pub struct Inspection {
    pub format: String,
    /// The type and shape of each tensor, by name. Where there are many records, these are the first one's.
    pub tensors: BTreeMap<String, String>,
    pub records: usize,
    /// Whether the file is sound, and only lacks a choice among its tensors.
    pub needs_choice: bool,
    pub run: Result<Run>,
}

/// Fails only where the file cannot be parsed at all.
pub fn inspect(given: &Path) -> Result<Inspection> {
    let name = given.display().to_string();
    let (path, options) = path::split_choice(given);
    if path.is_dir() {
        let (files, _) = path::list_folder(path).map_err(|error| error.in_file(&name))?;
        let (format, records) = ("folder".to_owned(), files.len());
        return Ok(Inspection {
            format,
            tensors: BTreeMap::new(),
            records,
            needs_choice: false,
            run: path::open(given),
        });
    }
    let contents = path::parse_file(path, &options, true).map_err(|error| error.in_file(&name))?;
    let views = contents.parts.iter().find_map(|part| {
        if let Part::Tensors(_, tensors) = part {
            Some(&tensors.views)
        } else {
            None
        }
    });
    Ok(Inspection {
        format: contents.format.to_owned(),
        tensors: views
            .into_iter()
            .flatten()
            .map(|(name, view)| (name.clone(), view.to_string()))
            .collect(),
        records: contents.parts.len(),
        needs_choice: options.select.is_none() && views.is_some_and(names::needs_choice),
        run: contents.into_run(&name, &options).map_err(|error| error.in_file(&name)),
    })
}
