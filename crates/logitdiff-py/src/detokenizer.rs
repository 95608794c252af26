//! The detokeniser's classes.

use logitdiff_text as text;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyString;

use crate::error::{InputError, input_error};

fn text_error(error: text::Error) -> PyErr {
    InputError::new_err(error.to_string())
}

/// The bytes of every token id. One serves any number of sequences and threads.
#[pyclass(frozen, module = "logitdiff")]
pub struct Vocabulary {
    table: text::Vocabulary,
    /// Each id's usual text. Making a new string for every alternative would be half of the detokeniser's time.
    strings: Vec<Py<PyString>>,
}

impl Vocabulary {
    fn new(py: Python<'_>, table: text::Vocabulary) -> Self {
        let text = |id| {
            table
                .bytes(id)
                .and_then(|bytes| str::from_utf8(bytes).ok())
                .unwrap_or_default()
        };
        Self {
            strings: (0..table.size() as u32)
                .map(|id| PyString::new(py, text(id)).unbind())
                .collect(),
            table,
        }
    }

    fn string(&self, py: Python<'_>, piece: &text::Piece) -> Py<PyString> {
        match self.table.bytes(piece.id) {
            // A text that is borrowed from the table is the usual one, and this finds out without reading it.
            Some(usual) if std::ptr::eq(usual, piece.text.as_bytes()) => self.strings[piece.id as usize].clone_ref(py),
            _ => PyString::new(py, &piece.text).unbind(),
        }
    }
}

#[pymethods]
impl Vocabulary {
    /// Reads a tokenizer.json, a folder that holds one, or that of a model on the Hugging Face hub.
    #[staticmethod]
    fn load(py: Python<'_>, name: std::path::PathBuf) -> PyResult<Self> {
        py.detach(|| logitdiff_sources::tokenizer::load(&name.to_string_lossy()))
            .map(|table| Self::new(py, table))
            .map_err(input_error)
    }

    /// Reads the text of a tokenizer.json, such as `tokenizer.backend_tokenizer.to_str()`.
    #[staticmethod]
    fn from_json(py: Python<'_>, contents: &str) -> PyResult<Self> {
        text::Vocabulary::from_tokenizer_json(contents.as_bytes())
            .map(|table| Self::new(py, table))
            .map_err(text_error)
    }

    /// Takes the bytes of ids 0, 1, 2 and so on, as tiktoken holds them.
    #[staticmethod]
    fn from_token_bytes(py: Python<'_>, tokens: Vec<PyBackedBytes>) -> Self {
        Self::new(py, text::Vocabulary::from_token_bytes(tokens))
    }

    fn __len__(&self) -> usize {
        self.table.size()
    }
}

/// One position: the actual token, and its alternatives as they would read in its place.
// It holds only ids and the state before them, so that no Python object is made unless it is asked for.
#[pyclass(frozen, eq, module = "logitdiff")]
pub struct TokenEntry {
    vocabulary: Py<Vocabulary>,
    #[pyo3(get)]
    id: u32,
    #[pyo3(get)]
    text: String,
    #[pyo3(get)]
    bytes: Vec<u8>,
    #[pyo3(get)]
    offset: usize,
    #[pyo3(get)]
    byte_offset: usize,
    /// The state before this token and the alternatives' ids, unless it is part of the context.
    row: Option<(text::Detokenizer, Vec<u32>)>,
}

#[pymethods]
impl TokenEntry {
    #[getter]
    fn alternative_texts(&self, py: Python<'_>) -> Vec<Py<PyString>> {
        self.alternatives()
            .iter()
            .map(|piece| self.vocabulary.get().string(py, piece))
            .collect()
    }

    #[getter]
    fn alternative_bytes(&self) -> Vec<&[u8]> {
        self.alternatives().into_iter().map(|piece| piece.bytes).collect()
    }

    fn __repr__(&self) -> String {
        let Self { id, text, offset, .. } = self;
        let alternatives: Vec<_> = self.alternatives().into_iter().map(|piece| piece.text).collect();
        format!("TokenEntry(id={id}, text={text:?}, offset={offset}, alternative_texts={alternatives:?})")
    }
}

impl TokenEntry {
    fn new(py: Python<'_>, vocabulary: &Py<Vocabulary>, entry: text::Entry) -> Self {
        let text::Entry {
            token,
            offset,
            byte_offset,
            ..
        } = entry;
        let (text, bytes) = (token.text.into_owned(), token.bytes.to_vec());
        Self {
            vocabulary: vocabulary.clone_ref(py),
            id: token.id,
            text,
            bytes,
            offset,
            byte_offset,
            row: None,
        }
    }

    fn alternatives(&self) -> Vec<text::Piece<'_>> {
        let Some((before, ids)) = &self.row else {
            return Vec::new();
        };
        let entry = before.clone().push(&self.vocabulary.get().table, self.id, ids);
        entry.expect("the token was read once before").alternatives
    }
}

impl PartialEq for TokenEntry {
    fn eq(&self, other: &Self) -> bool {
        let own = |entry: &Self| {
            (
                entry.id,
                entry.text.clone(),
                entry.bytes.clone(),
                entry.offset,
                entry.byte_offset,
            )
        };
        own(self) == own(other) && self.alternatives() == other.alternatives()
    }
}

/// The state of one sequence. `context` is the tokens that have no score: the first one for prompt logprobs, or the
/// whole prompt for a generation.
#[pyclass(module = "logitdiff")]
pub struct Detokenizer {
    vocabulary: Py<Vocabulary>,
    state: text::Detokenizer,
    context: Vec<u32>,
    special_tokens: text::SpecialTokens,
}

#[pymethods]
impl Detokenizer {
    #[new]
    #[pyo3(signature = (vocabulary, context, *, skip_special_tokens = false))]
    fn new(vocabulary: Py<Vocabulary>, context: Vec<u32>, skip_special_tokens: bool) -> PyResult<Self> {
        let special_tokens = if skip_special_tokens {
            text::SpecialTokens::Skip
        } else {
            text::SpecialTokens::Show
        };
        let (state, _) =
            text::Detokenizer::start(&vocabulary.get().table, &context, special_tokens).map_err(text_error)?;
        Ok(Self {
            vocabulary,
            state,
            context,
            special_tokens,
        })
    }

    /// The entries of the context's tokens.
    #[getter]
    fn context(&self, py: Python<'_>) -> PyResult<Vec<TokenEntry>> {
        let (_, entries) = text::Detokenizer::start(&self.vocabulary.get().table, &self.context, self.special_tokens)
            .map_err(text_error)?;
        Ok(entries
            .into_iter()
            .map(|entry| TokenEntry::new(py, &self.vocabulary, entry))
            .collect())
    }

    /// Reads the next token, with the tokens that could have stood in its place.
    #[pyo3(signature = (token, alternatives = Vec::new()))]
    fn push(&mut self, py: Python<'_>, token: u32, alternatives: Vec<u32>) -> PyResult<TokenEntry> {
        let row = Some((self.state.clone(), alternatives));
        let entry = self
            .state
            .push(&self.vocabulary.get().table, token, &[])
            .map_err(text_error)?;
        Ok(TokenEntry {
            row,
            ..TokenEntry::new(py, &self.vocabulary, entry)
        })
    }

    /// Reads a chunk: tokens, and a row of alternatives for each. After an error, none of the chunk has been read.
    fn extend(&mut self, py: Python<'_>, tokens: Vec<u32>, alternatives: Vec<Vec<u32>>) -> PyResult<Vec<TokenEntry>> {
        if tokens.len() != alternatives.len() {
            return Err(InputError::new_err(format!(
                "there are {} tokens but {} rows of alternatives.\nThe first token has no row: give it as the context.",
                tokens.len(),
                alternatives.len()
            )));
        }
        let before = self.state.clone();
        let entries = tokens
            .into_iter()
            .zip(alternatives)
            .map(|(token, row)| self.push(py, token, row));
        entries.collect::<PyResult<_>>().inspect_err(|_| self.state = before)
    }

    /// The text still owed if the sequence ends here: U+FFFD in the middle of a character, or else nothing.
    #[getter]
    fn remainder(&self) -> &'static str {
        self.state.remainder()
    }
}
