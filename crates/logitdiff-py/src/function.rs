//! A Python function from token ids to logits as a [`Scorer`]. That is how a port in JAX or MLX is asked.

use std::sync::Arc;

use logitdiff_core::{Error, Result};
use logitdiff_sources::{Abilities, Answer, Request, Scored, Scorer};
use pyo3::prelude::*;

use crate::caller::Caller;
use crate::run::PyRun;

pub struct FunctionScorer {
    pub name: String,
    /// Takes lists of token ids, and returns their run.
    pub score: Arc<Py<PyAny>>,
    pub caller: Arc<Caller>,
}

impl Scorer for FunctionScorer {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    fn score(&self, request: &Request) -> Result<Answer<Scored>> {
        let Some(sequences) = request.sequences.token_ids().filter(|sequences| !sequences.is_empty()) else {
            let cause = "it takes token ids, and no other side has any or can make them";
            return Err(Error::usage(cause, "Give the tokens as input_ids=.").in_file(&self.name));
        };
        let sequences: Vec<Vec<u32>> = sequences.into_iter().map(Vec::from).collect();
        let score = Arc::clone(&self.score);
        let run: PyRun = self
            .caller
            .run_python(move |py| Ok(score.call1(py, (sequences,))?.extract(py)?))?;
        Ok(Answer::Given(Scored { run: run.0, file: None }))
    }
}
