//! Puts runs together, from the records of a file or the files of a folder.

use crate::run::Run;
use logitdiff_files::limits;
use logitdiff_files::{Error, Result};

/// Puts the sequences of `part` after those of `whole`. Where their provenance differs, the first stands.
pub fn append(whole: &mut Run, part: Run) -> Result<()> {
    if whole.sequences.is_empty() {
        whole.floor = part.floor;
    } else if whole.floor.is_some() || part.floor.is_some() {
        return Err(Error::new(
            "a golden cannot be joined with other runs",
            "Compare each golden on its own.",
        ));
    }
    for mut batch in part.batches {
        batch.first_sequence += whole.sequences.len();
        whole.batches.push(batch);
    }
    whole.sequences.extend(part.sequences);
    whole.paths.extend(part.paths);
    if whole.execution_order.is_empty() {
        whole.execution_order = part.execution_order;
    }
    whole.spellings.extend(part.spellings);
    part.notes.into_iter().for_each(|note| add_note(whole, note));
    for (key, value) in part.provenance {
        whole.provenance.entry(key).or_insert(value);
    }
    limits::check("sequences", whole.sequences.len() as u64, limits::SEQUENCES)
}

/// The same guess is often made for every record, and is told once.
pub fn add_note(run: &mut Run, note: impl Into<String>) {
    let note = note.into();
    if !run.notes.contains(&note) {
        run.notes.push(note);
    }
}
