//! What every format is read into: sequences of rows, fetched on demand.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::basis::Basis;
use super::batch::Batch;
use super::dump::Dump;
use super::own_state::OwnState;
use super::partial::PartialRows;
use crate::limits::FEWEST_TOP_ENTRIES;
use logitdiff_files::Result;
use logitdiff_files::tensor::DenseRows;

/// A token that the run does not name, such as the prompt of a chat reply. It matches any token.
pub const UNKNOWN_TOKEN: u32 = u32::MAX;

/// Tokens known only by their text get a hash of its bytes as their id, with this bit set.
pub const SPELLED_TOKEN_BIT: u32 = 1 << 31;

/// The scores that one implementation gave to some token sequences.
#[derive(Clone, Default)]
pub struct Run {
    /// What the user called it: a path, a model or a URL.
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub sequences: Vec<Sequence>,
    /// Guesses made while reading, each a sentence that names the way to override it.
    #[doc(hidden)]
    pub notes: Vec<String>,
    /// What the file says of its making: `model`, `precision`, `mode`, `experts_per_token` and so on.
    #[doc(hidden)]
    pub provenance: BTreeMap<String, String>,
    /// The bytes of every token whose id has [`SPELLED_TOKEN_BIT`].
    #[doc(hidden)]
    pub spellings: HashMap<u32, Vec<u8>>,
    /// The baseline's error, where the run is a golden that was packed with one.
    #[doc(hidden)]
    pub floor: Option<StoredFloor>,
    /// The files and folders that it is read from.
    #[doc(hidden)]
    pub paths: Vec<PathBuf>,
    /// Where its scores are whole rows, the calls of the model that gave them.
    #[doc(hidden)]
    pub batches: Vec<Batch>,
    /// The names of its states as they were stored, unless that is the alphabet's order and so says nothing.
    #[doc(hidden)]
    pub execution_order: Vec<String>,
}

/// The key and the value in a run's provenance that say that its rows are embeddings. A golden keeps them too.
pub const HOLDS_VECTORS: (&str, &str) = ("rows", "embeddings");

/// The same for a run that holds only the order of each row's likeliest tokens, and none of their scores.
pub const HOLDS_RANKS: (&str, &str) = ("rows", "ranks");

/// The key in a run's provenance that says how many of its likeliest tokens a server was asked to write after each
/// prompt. The run's generated tokens are then the server's own choice.
pub const GREEDY_TOKENS: &str = "greedy_tokens";

impl Run {
    #[doc(hidden)]
    pub fn holds_only_ranks(&self) -> bool {
        let (key, value) = HOLDS_RANKS;
        self.provenance.get(key).is_some_and(|own| own == value)
    }

    #[doc(hidden)]
    pub fn holds_vectors(&self) -> bool {
        let (key, value) = HOLDS_VECTORS;
        self.provenance.get(key).is_some_and(|own| own == value)
    }

    /// The activations of the call that gave this sequence, and the sequence's place in that call.
    #[doc(hidden)]
    pub fn dump_of(&self, sequence: usize) -> Option<(&Arc<Dump>, usize)> {
        self.batches.iter().find_map(|batch| {
            let (dump, place) = (batch.dump.as_ref()?, sequence.checked_sub(batch.first_sequence)?);
            (place < dump.spans.len()).then_some((dump, place))
        })
    }

    /// Whether it holds activations beyond our own states, such as `layers.3`, which a comparison judges itself.
    #[doc(hidden)]
    pub fn holds_ops(&self) -> bool {
        let dumps = self.batches.iter().filter_map(|batch| batch.dump.as_ref());
        let mut activations = dumps.flat_map(|dump| dump.tensors.iter().rev().skip(1));
        activations.any(|(name, _)| OwnState::of(name).is_none())
    }

    #[doc(hidden)]
    pub fn holds_a_dump(&self) -> bool {
        self.batches.iter().any(|batch| batch.dump.is_some())
    }

    /// What most of the run's rows hold.
    pub(crate) fn basis(&self) -> Result<Basis> {
        const SAMPLES: usize = 16;
        if self.holds_only_ranks() {
            return Ok(Basis::TopK);
        }
        let mut basis = Basis::Dense;
        let (mut rows_with_top, mut rows_without) = (0, 0);
        for sequence in &self.sequences {
            match &sequence.scores {
                Scores::Dense(_) => {}
                Scores::Sketched { .. } => basis = basis.min(Basis::Sketch),
                Scores::Partial(rows) => {
                    basis = basis.min(Basis::TopK);
                    for index in (0..rows.rows()).step_by(rows.rows().div_ceil(SAMPLES).max(1)) {
                        let row = rows.read(index)?;
                        if row.top.len() >= FEWEST_TOP_ENTRIES {
                            rows_with_top += 1;
                        } else if row.actual.is_some() || !row.top.is_empty() {
                            rows_without += 1;
                        }
                    }
                }
            }
        }
        Ok(if rows_without > rows_with_top {
            Basis::ActualToken
        } else {
            basis
        })
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("name", &self.name)
            .field("sequences", &self.sequences.len())
            .finish_non_exhaustive()
    }
}

/// A noise floor that was measured when a golden was packed.
#[derive(Clone)]
pub struct StoredFloor {
    /// For each sequence, a golden's record for each row of its scores.
    pub records: Vec<Arc<dyn DenseRows>>,
    /// What the baseline held.
    pub basis: Basis,
    /// The baseline's typical error in each range of the sketch, as a base-2 logarithm.
    pub profile: Vec<f32>,
}

/// One sequence, with its padding already removed.
#[derive(Clone)]
pub struct Sequence {
    /// All tokens from the start. The row at position t has read `tokens[..=t]` and scores `tokens[t + 1]`.
    pub tokens: Option<Vec<u32>>,
    /// Where row 0 of `scores` lies. Rows are consecutive positions.
    pub start: Start,
    /// The index in `tokens` of the first generated token. Where a reply hides its prompt, one [`UNKNOWN_TOKEN`]
    /// stands for all of it, and this is 1.
    pub generated_from: Option<usize>,
    pub scores: Scores,
    /// Hidden states, router logits and other activations by their stored name, such as `layers.3`.
    pub states: BTreeMap<String, Arc<dyn DenseRows>>,
}

/// The position of a sequence's first row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    At(usize),
    /// The rows are the last ones of a sequence whose length the file does not give.
    FromEnd,
}

/// How much of each row a run holds.
#[derive(Clone)]
pub enum Scores {
    /// A logit or logprob for every token id.
    Dense(Arc<dyn DenseRows>),
    /// Logprobs of the likeliest tokens, of the actual token, or both.
    Partial(Arc<dyn PartialRows>),
    /// A golden's records, each of which stands for a dense row of `vocabulary` values.
    Sketched {
        records: Arc<dyn DenseRows>,
        vocabulary: usize,
    },
}

impl Scores {
    /// The size of the vocabulary, where the scores cover all of it.
    pub fn width(&self) -> Option<usize> {
        match self {
            Self::Dense(rows) => Some(rows.width()),
            Self::Sketched { vocabulary, .. } => Some(*vocabulary),
            Self::Partial(_) => None,
        }
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Dense(rows) | Self::Sketched { records: rows, .. } => rows.rows(),
            Self::Partial(rows) => rows.rows(),
        }
    }
}
