//! What a parser found in a file, before any choice is made among its tensors.

use super::assemble::run_from_tensors;
use super::joining::append;
use super::options::ReadOptions;
use crate::run::Run;
use logitdiff_files::json::line_at;
use logitdiff_files::limits;
use logitdiff_files::storage::Source;
use logitdiff_files::tensor::Tensors;
use logitdiff_files::{Error, Result};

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
        Self {
            format,
            parts: Vec::new(),
            notes: Vec::new(),
            took_choice: false,
        }
    }

    pub fn of_records(format: &'static str, records: Vec<Tensors>) -> Result<Self> {
        let mut contents = Self::new(format);
        let is_alone = records.len() == 1;
        for (index, tensors) in records.into_iter().enumerate() {
            contents.push_tensors(if is_alone { Place::Whole } else { Place::Record(index) }, tensors)?;
        }
        Ok(contents)
    }

    pub fn of_run(format: &'static str, run: Run) -> Self {
        Self {
            parts: vec![Part::Run(run)],
            ..Self::new(format)
        }
    }

    /// An array that was saved without a name is taken as the logits.
    pub fn push_tensors(&mut self, place: Place, mut tensors: Tensors) -> Result<()> {
        if let Some(logits) = tensors.views.remove(Tensors::UNNAMED) {
            tensors.views.insert("logits".to_owned(), logits);
        }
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
        let mut whole = Run {
            name: name.to_owned(),
            notes: self.notes,
            ..Run::default()
        };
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
            return Err(Error::new(
                "it holds no sequences",
                "Check that the program that wrote it finished.",
            ));
        }
        Ok(whole)
    }
}
