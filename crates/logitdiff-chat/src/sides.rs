//! The reference and the candidate, and the library that reads their files.

use logitdiff_files::{Error, Result};

use crate::library::{Decode, Encode, Library, Tokenizer};
use crate::renderer::Renderer;
use crate::server::{Server, Ways};
use crate::setup::{Setup, TokenizerData};

#[derive(Clone, Copy)]
pub enum Candidate<'a> {
    Server(&'a dyn Server),
    Files(&'a Setup),
}

pub struct Sides<'a> {
    pub(crate) reference: &'a Setup,
    pub(crate) data: &'a TokenizerData,
    pub(crate) candidate: Candidate<'a>,
    pub(crate) ways: Ways,
    pub(crate) library: &'a dyn Library,
}

/// A tokenizer other than the reference's that the candidate may agree with.
pub struct Allowed {
    pub tokenizer: Tokenizer,
    pub note: String,
}

impl<'a> Sides<'a> {
    pub fn new(reference: &'a Setup, candidate: Candidate<'a>, library: &'a dyn Library) -> Result<Self> {
        let Some(data) = &reference.tokenizer else {
            let next_step =
                "`AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)` writes one. Give hf:FOLDER.";
            return Err(Error::new("it has no tokenizer.json", next_step).in_file(&reference.name));
        };
        let ways = match candidate {
            Candidate::Server(server) => server.ways(),
            Candidate::Files(_) => Ways {
                runs_jinja: true,
                ..Ways::default()
            },
        };
        Ok(Self {
            reference,
            data,
            candidate,
            ways,
            library,
        })
    }

    pub(crate) fn server(&self) -> Option<&'a dyn Server> {
        match self.candidate {
            Candidate::Server(server) => Some(server),
            Candidate::Files(_) => None,
        }
    }

    /// What the candidate's files say, if they can be seen.
    pub(crate) fn setup(&self) -> Option<&'a Setup> {
        match self.candidate {
            Candidate::Server(server) => server.setup(),
            Candidate::Files(setup) => Some(setup),
        }
    }

    /// What sentences call the candidate.
    pub(crate) fn noun(&self) -> &'static str {
        match self.candidate {
            Candidate::Server(_) => "server",
            Candidate::Files(setup) => setup.noun(),
        }
    }

    pub(crate) fn renderer(&self) -> Renderer<'a> {
        Renderer {
            setup: self.reference,
            library: self.library,
        }
    }

    pub(crate) fn has_template(&self) -> bool {
        self.reference.templates.default.is_some()
    }

    pub(crate) fn tokenizer(&self) -> Tokenizer {
        self.reference.own_tokenizer()
    }

    pub(crate) fn tokenizer_of_transformers(&self) -> Tokenizer {
        Tokenizer {
            by_transformers: true,
            ..self.tokenizer()
        }
    }

    pub(crate) fn allowed_tokenizer(&self) -> Option<Allowed> {
        let engine = self.ways.name;
        if self.ways.uses_transformers {
            return Some(Allowed {
                tokenizer: self.tokenizer_of_transformers(),
                note: "The server tokenises as transformers does, where that departs from tokenizer.json.".to_owned(),
            });
        }
        let form = self
            .data
            .normal_form
            .as_ref()
            .filter(|_| self.ways.skips_normal_forms)?;
        Some(Allowed {
            tokenizer: Tokenizer {
                skips_normal_forms: true,
                ..self.tokenizer()
            },
            note: format!("The model's tokenizer puts text into {form} first, which {engine} never does."),
        })
    }

    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let (tokenizer, text) = (self.tokenizer(), text.to_owned());
        self.required(self.library.encode(Encode { tokenizer, text })?)
    }

    pub(crate) fn decode(&self, ids: &[u32]) -> Result<String> {
        let (tokenizer, ids) = (self.tokenizer(), ids.to_vec());
        self.required(self.library.decode(Decode { tokenizer, ids })?)
    }

    /// None where that tokenizer cannot be loaded.
    pub(crate) fn encode_with(&self, tokenizer: &Tokenizer, text: &str) -> Result<Option<Vec<u32>>> {
        let (tokenizer, text) = (tokenizer.clone(), text.to_owned());
        Ok(self.library.encode(Encode { tokenizer, text })?.ok())
    }

    fn required<T>(&self, answer: Result<T, String>) -> Result<T> {
        answer.map_err(|reason| Error::new(reason, "Download the model again.").in_file(&self.reference.name))
    }
}

impl Setup {
    pub(crate) fn noun(&self) -> &'static str {
        if self.folder.is_some() { "folder" } else { "file" }
    }

    pub fn own_tokenizer(&self) -> Tokenizer {
        Tokenizer {
            folder: self.folder.clone().unwrap_or_default().display().to_string(),
            ..Tokenizer::default()
        }
    }
}
