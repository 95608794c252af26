//! A detokeniser for logprobs, and an audit of logprob replies.
//!
//! ```
//! use logitdiff_text::{Detokenizer, SpecialTokens, Vocabulary};
//!
//! let vocabulary = Vocabulary::from_token_bytes([&b"Hi"[..], b" \xe4\xbd", b"\xa0", b"\x86"]);
//! let (mut detokenizer, _unscored) = Detokenizer::start(&vocabulary, &[0], SpecialTokens::Show)?;
//! assert_eq!(detokenizer.push(&vocabulary, 1, &[])?.token.text, " ");
//!
//! let entry = detokenizer.push(&vocabulary, 2, &[3])?;
//! assert_eq!((&*entry.token.text, entry.token.bytes, entry.offset), ("你", &b"\xa0"[..], 3));
//! assert_eq!(entry.alternatives[0].text, "但");
//! # Ok::<(), logitdiff_text::Error>(())
//! ```

#![warn(missing_docs)]

mod audit;
mod detokenizer;
mod encoding;
mod error;
// These two serve logitdiff's other crates, and may change in any release.
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod reply;
mod utf8;
mod vocabulary;

pub use audit::{Audit, Finding, Reply, Severity};
pub use detokenizer::{Detokenizer, Entry, Piece, SpecialTokens};
pub use error::{Error, Result};
pub use vocabulary::Vocabulary;
