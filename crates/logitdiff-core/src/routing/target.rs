//! Which of a run's values are being judged. A flip explains only the error of what is computed after it.

/// What a sample holds the errors of.
#[derive(Clone, Copy)]
pub enum Target {
    Logits,
    /// The paired state with this index.
    State(usize),
}

impl Target {
    /// Whether it is computed after the router with this index among the paired states.
    pub(super) fn follows(self, router: usize) -> bool {
        match self {
            Self::Logits => true,
            Self::State(state) => router < state,
        }
    }
}
