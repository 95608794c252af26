//! The detokeniser's classes.

use logitdiff_text as text;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::{InputError, input_error};

fn text_error(error: text::Error) -> PyErr {
    InputError::new_err(error.to_string())
}

/// The bytes of every token id. One serves any number of sequences and threads.
#[pyclass(frozen, module = "logitdiff")]
pub struct Vocabulary(text::Vocabulary);

#[pymethods]
impl Vocabulary {
    /// Reads a tokenizer.json, a folder that holds one, or that of a model on the Hugging Face hub.
    #[staticmethod]
    fn load(py: Python<'_>, name: std::path::PathBuf) -> PyResult<Self> {
        py.detach(|| logitdiff::load_tokenizer(&name.to_string_lossy())).map(Self).map_err(input_error)
    }

    /// Reads the text of a tokenizer.json, such as `tokenizer.backend_tokenizer.to_str()`.
    #[staticmethod]
    fn from_json(contents: &str) -> PyResult<Self> {
        text::Vocabulary::from_tokenizer_json(contents.as_bytes()).map(Self).map_err(text_error)
    }

    /// Takes the bytes of ids 0, 1, 2 and so on, as tiktoken holds them.
    #[staticmethod]
    fn from_token_bytes(tokens: Vec<PyBackedBytes>) -> Self {
        Self(text::Vocabulary::from_token_bytes(tokens))
    }

    fn __len__(&self) -> usize {
        self.0.size()
    }
}

/// One position: the actual token, and its alternatives as they would read in its place.
#[pyclass(frozen, eq, get_all, skip_from_py_object, module = "logitdiff")]
#[derive(Debug, Clone, PartialEq)]
pub struct TokenEntry {
    id: u32,
    text: String,
    bytes: Vec<u8>,
    offset: usize,
    byte_offset: usize,
    alternative_texts: Vec<String>,
    alternative_bytes: Vec<Vec<u8>>,
}

#[pymethods]
impl TokenEntry {
    fn __repr__(&self) -> String {
        format!(
            "TokenEntry(id={}, text={:?}, offset={}, alternative_texts={:?})",
            self.id, self.text, self.offset, self.alternative_texts
        )
    }
}

impl From<text::Entry<'_>> for TokenEntry {
    fn from(entry: text::Entry) -> Self {
        let alternatives = entry.alternatives.into_iter().map(|piece| (piece.text.into_owned(), piece.bytes.to_vec()));
        let (alternative_texts, alternative_bytes) = alternatives.unzip();
        let (token, offset, byte_offset) = (entry.token, entry.offset, entry.byte_offset);
        let (text, bytes) = (token.text.into_owned(), token.bytes.to_vec());
        Self { id: token.id, text, bytes, offset, byte_offset, alternative_texts, alternative_bytes }
    }
}

/// The state of one sequence. `context` is the tokens that have no score: the first one for prompt logprobs, or the
/// whole prompt for a generation.
#[pyclass(module = "logitdiff")]
pub struct Detokenizer {
    vocabulary: Py<Vocabulary>,
    state: text::Detokenizer,
    /// The entries of the context's tokens.
    #[pyo3(get)]
    context: Vec<TokenEntry>,
}

#[pymethods]
impl Detokenizer {
    #[new]
    #[pyo3(signature = (vocabulary, context, *, skip_special_tokens = false))]
    fn new(vocabulary: Py<Vocabulary>, context: Vec<u32>, skip_special_tokens: bool) -> PyResult<Self> {
        let special_tokens = if skip_special_tokens { text::SpecialTokens::Skip } else { text::SpecialTokens::Show };
        let (state, entries) =
            text::Detokenizer::start(&vocabulary.get().0, &context, special_tokens).map_err(text_error)?;
        let context = entries.into_iter().map(TokenEntry::from).collect();
        Ok(Self { vocabulary, state, context })
    }

    /// Reads the next token, with the tokens that could have stood in its place.
    #[pyo3(signature = (token, alternatives = Vec::new()))]
    fn push(&mut self, token: u32, alternatives: Vec<u32>) -> PyResult<TokenEntry> {
        self.state.push(&self.vocabulary.get().0, token, &alternatives).map(TokenEntry::from).map_err(text_error)
    }

    /// Reads a chunk: tokens, and a row of alternatives for each. After an error, none of the chunk has been read.
    fn extend(&mut self, tokens: Vec<u32>, alternatives: Vec<Vec<u32>>) -> PyResult<Vec<TokenEntry>> {
        if tokens.len() != alternatives.len() {
            return Err(InputError::new_err(format!(
                "there are {} tokens but {} rows of alternatives.\nThe first token has no row: give it as the context.",
                tokens.len(),
                alternatives.len()
            )));
        }
        let (vocabulary, mut state) = (&self.vocabulary.get().0, self.state.clone());
        let entries = tokens
            .iter()
            .zip(&alternatives)
            .map(|(&token, row)| state.push(vocabulary, token, row).map(TokenEntry::from));
        let entries = entries.collect::<Result<_, _>>().map_err(text_error)?;
        self.state = state;
        Ok(entries)
    }

    /// The text still owed if the sequence ends here: U+FFFD in the middle of a character, or else nothing.
    #[getter]
    fn remainder(&self) -> &'static str {
        self.state.remainder()
    }
}
