//! A detokeniser for logprobs, and an audit of logprob replies. It needs a tokenizer's file, and never a model.
//!
//! A server that returns logprobs must give each token a text. Decoding a token alone gets that wrong: a character may
//! span several tokens, and many tokenizers drop a space at the start of whatever they decode.
//!
//! - [`Vocabulary`] holds the bytes of every token id, and is usually read from a `tokenizer.json`.
//! - [`Detokenizer`] is for those who write a server. It takes one token at a time, and gives it and its alternatives
//!   the text that they have in context. The tokens' texts then join to the whole text.
//! - [`Reply`] is for those who test one. It parses a reply or a stream from an OpenAI-compatible server, vLLM, SGLang,
//!   llama.cpp or Ollama. [`Reply::audit`] lists what is wrong with its logprobs, and [`Reply::repair`] corrects their
//!   texts.
//!
//! Here the three bytes of 你 are split between tokens 1 and 2. The character belongs to the token that completes it:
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
//!
//! # The code
//!
//! `json` parses a reply without losing NaN or the order of keys, and `reply` turns every server's dialect into one
//! form. `audit` checks that form against `vocabulary` and `detokenizer`. logitdiff's other crates read replies through
//! the same `reply`, so a dialect is known in one place.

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
#[doc(hidden)]
pub use encoding::utf16_as_utf8;
pub use error::{Error, Result};
pub use vocabulary::Vocabulary;
