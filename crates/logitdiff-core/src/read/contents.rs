//! What a parser found in a file, before any choice is made among its tensors.

use super::assemble::{Tensors, run_from_tensors};
use super::json::line_at;
use super::storage::Source;
use super::{ReadOptions, limits};
use crate::run::Run;
use crate::{Error, Result};

pub struct Contents {
    pub format: &'static str,
    pub parts: Vec<Part>,
    pub notes: Vec<String>,
    /// Whether the parser has used the `NAME` of `FILE#NAME` for a choice of its own.
    pub took_choice: bool,
}

pub enum Part {
    Tensors(Place, Tensors),
    Run(Run),
}

/// Where in its file a part lies.
pub enum Place {
    Whole,
    Record(usize),
    /// The line that holds this offset.
    Line(Source, u64),
}

impl Place {
    fn locate(&self, error: Error) -> Error {
        match self {
            Self::Whole => error,
            Self::Record(index) => error.at(format!("record {index}")),
            Self::Line(source, offset) => error.at(line_at(source, *offset)),
        }
    }
}

impl Contents {
    pub fn new(format: &'static str) -> Self {
        Self { format, parts: Vec::new(), notes: Vec::new(), took_choice: false }
    }

    pub fn of_tensors(format: &'static str, tensors: Tensors) -> Self {
        Self { parts: vec![Part::Tensors(Place::Whole, tensors)], ..Self::new(format) }
    }

    pub fn of_run(format: &'static str, run: Run) -> Self {
        Self { parts: vec![Part::Run(run)], ..Self::new(format) }
    }

    pub fn push_records(&mut self, records: Vec<Tensors>) -> Result<()> {
        let is_alone = self.parts.is_empty() && records.len() == 1;
        records.into_iter().try_for_each(|tensors| {
            self.push_tensors(if is_alone { Place::Whole } else { Place::Record(self.parts.len()) }, tensors)
        })
    }

    pub fn push_tensors(&mut self, place: Place, tensors: Tensors) -> Result<()> {
        self.parts.push(Part::Tensors(place, tensors));
        limits::check("records", self.parts.len() as u64, limits::SEQUENCES)
    }

    pub fn push_run(&mut self, run: Run) -> Result<()> {
        if let Some(Part::Run(last)) = self.parts.last_mut() {
            return append(last, run);
        }
        self.parts.push(Part::Run(run));
        Ok(())
    }

    pub fn into_run(self, name: &str, options: &ReadOptions) -> Result<Run> {
        let mut whole = Run { name: name.to_owned(), notes: self.notes, ..Run::default() };
        for part in self.parts {
            let run = match (part, options.select.as_ref().filter(|_| !self.took_choice)) {
                (Part::Tensors(place, tensors), _) => {
                    run_from_tensors(name, tensors, options).map_err(|error| place.locate(error))?
                }
                (Part::Run(run), None) => run,
                (Part::Run(_), Some(chosen)) => {
                    let cause = format!("there is no tensor {chosen:?} in {}", self.format);
                    return Err(Error::new(cause, "Give the path without the `#` and the name."));
                }
            };
            append(&mut whole, run)?;
        }
        if whole.sequences.is_empty() {
            return Err(Error::new("it holds no sequences", "Check that the program that wrote it finished."));
        }
        Ok(whole)
    }
}

/// Puts the sequences of `part` after those of `whole`. Where their provenance differs, the first stands.
pub fn append(whole: &mut Run, part: Run) -> Result<()> {
    if whole.sequences.is_empty() {
        whole.floor = part.floor;
    } else if whole.floor.is_some() || part.floor.is_some() {
        return Err(Error::new("a golden cannot be joined with other runs", "Compare each golden on its own."));
    }
    whole.sequences.extend(part.sequences);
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
