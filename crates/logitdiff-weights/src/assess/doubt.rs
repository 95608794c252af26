//! The reasons for which a checkpoint without a known fault cannot pass.

pub enum Doubt {
    Unreadable {
        tensor: String,
        format: String,
        count: usize,
    },
    /// The table does not say how this type of model becomes this architecture of GGUF.
    UnknownConversion {
        architecture: String,
        model_type: Option<String>,
    },
    /// So many tensors have scales folded into them, as by AWQ or SmoothQuant.
    Rescaled(usize),
    /// So many are further off than calibration usually leaves them.
    Moved(usize),
    /// No tensor of these roles matches, and the candidate may hold them in a form that is not known.
    Transformed(Vec<String>),
    /// The candidate states its architecture, and has these roles under names that are not known for it.
    UnknownNames(Vec<String>),
    /// Only the candidate has these roles, and what they do is not known.
    UnknownTensors(Vec<String>),
    /// The sides have so many tokens, and nothing shows that the further ones are padding.
    Vocabulary {
        reference: usize,
        candidate: usize,
    },
    /// One side has these, and what the other does is not known.
    UnknownSettings(Vec<String>),
    /// These differ, but may mean something else in an architecture that is not known.
    UnlikeSettings(Vec<String>),
    ShorterContext {
        reference: u64,
        candidate: u64,
    },
}
