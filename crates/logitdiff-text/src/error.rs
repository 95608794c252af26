//! What can go wrong with a reply, a request or a tokenizer.

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Input that cannot be used. Each prints as a clause without a full stop.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not JSON.
    #[error("{0}")]
    Syntax(String),
    /// The JSON is not a `tokenizer.json`, or its decoder cannot be followed token by token.
    #[error("{0}")]
    Tokenizer(String),
    /// The JSON is not a reply or a request in a known layout.
    #[error("{0}")]
    Layout(String),
    /// An actual token has no place in the vocabulary.
    #[error("token id {0} is not in the vocabulary")]
    UnknownToken(u32),
    /// A detokeniser was started with no token.
    #[error("the context is empty, but it must hold at least the first token, which has no score")]
    EmptyContext,
    /// A repair was asked of a reply that names its tokens by text alone.
    #[error("the reply holds no token ids to repair its text from")]
    NoIds,
}
