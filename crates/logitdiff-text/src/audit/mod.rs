//! Checks that the logprobs in a server's reply carry the right text.

mod answers;
mod checks;
mod differences;
mod finding;
mod frames;
mod identify;
mod repair;
mod request;
mod spelling;

pub use finding::{Audit, Finding, Severity};

use self::frames::Frames;
use self::request::Request;
use crate::error::Result;
use crate::reply::Answer;
use crate::vocabulary::Vocabulary;

/// What a server sent: a reply, a stream of events, or several replies in a row. It may be in the dialect of OpenAI
/// (completions, chat or responses), vLLM, SGLang, llama.cpp or Ollama.
///
/// ```
/// let reply = r#"{"choices": [{"text": " Paris", "logprobs": {"tokens": ["Paris"], "token_logprobs": [-0.7]}}]}"#;
/// let audit = logitdiff_text::Reply::parse(reply.as_bytes())?.audit(None);
/// assert_eq!((audit.findings[0].check, audit.findings[0].index), ("lost-space", 0));
/// # Ok::<(), logitdiff_text::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Reply {
    frames: Frames,
    answers: Vec<Answer>,
    request: Option<Request>,
}

impl Reply {
    /// Reads the body of a reply.
    pub fn parse(body: &[u8]) -> Result<Self> {
        let frames = Frames::new(body)?;
        let mut answers = answers::answers(&frames)?;
        identify::tokens(&mut answers, None);
        Ok(Self {
            frames,
            answers,
            request: None,
        })
    }

    /// Adds the request that was sent, so that the audit can tell what the server ignored. `request` is the JSON
    /// body, or an object that holds it under `body`.
    pub fn with_request(mut self, request: &[u8]) -> Result<Self> {
        let request = request::read(request)?;
        identify::tokens(&mut self.answers, Some(&request));
        Ok(Self {
            request: Some(request),
            ..self
        })
    }

    /// What the server said, for logitdiff's other crates.
    #[doc(hidden)]
    pub fn into_answers(self) -> Vec<Answer> {
        self.answers
    }

    /// Runs every check. With a vocabulary, strings are also checked against ids.
    pub fn audit(&self, vocabulary: Option<&Vocabulary>) -> Audit {
        checks::run(&self.answers, self.request.as_ref(), vocabulary)
    }

    /// Where `other` departs from this reply, when the two requests should have given the same entries: streamed
    /// and whole, say, or before and after the prompt was cached.
    pub fn differences(&self, other: &Self) -> Vec<Finding> {
        let greedy = [self, other]
            .iter()
            .all(|reply| reply.request.as_ref().is_none_or(|request| request.greedy));
        differences::between(&self.answers, &other.answers, greedy)
    }

    /// The reply in its own layout, with every string, `bytes` and offset that has an id written again from that id.
    pub fn repair(&self, vocabulary: &Vocabulary) -> Result<Vec<u8>> {
        repair::rewrite(&self.frames, &self.answers, vocabulary)
    }
}
