//! The one way to ask for a run, whatever gives it.

use std::path::{Path, PathBuf};

use logitdiff_chat::server::Server as ChatServer;
use logitdiff_core::internal::Diagnosis;
use logitdiff_core::{Error, Options, Report, Result, Run};

use crate::outputs::Outputs;
use crate::prompts::{Prompt, Sequences};
use crate::scratch::RunFile;

/// A model, a server or a function that gives scores for tokens.
///
/// Only `name`, `abilities` and `score` are needed. The other methods are called where [`Abilities`] offers them.
pub trait Scorer: Send + Sync {
    /// What messages call it.
    fn name(&self) -> String;

    fn abilities(&self) -> Abilities;

    /// How the user asked for it to be run, as in `hf:MODEL,precision=bf16`.
    fn own_options(&self) -> RunOptions {
        RunOptions::default()
    }

    fn score(&self, request: &Request) -> Result<Answer<Scored>>;

    /// Like `score`, where a run with the options `next` will probably follow. It comes too if that saves much work.
    fn score_with_next(&self, request: &Request, _next: Option<&RunOptions>) -> Result<WithNext> {
        Ok((self.score(request)?, None))
    }

    /// Like `score`, but writes the run to `output`. It returns what the user should know about the run.
    fn record(&self, _request: &Request, _output: &Path) -> Result<Answer<Vec<String>>> {
        Err(unable(self, "be recorded into a file"))
    }

    /// The token ids of each prompt.
    fn tokenize(&self, _prompts: &[Prompt], _form: PromptForm) -> Result<Vec<Vec<u32>>> {
        Err(unable(self, "turn text into tokens"))
    }

    /// The folder that holds its own checkpoint.
    fn weights_folder(&self) -> Result<PathBuf> {
        Err(unable(self, "run on other weights"))
    }

    /// A server's routes for text and chats.
    fn chat_server(&self) -> Result<Option<Box<dyn ChatServer + '_>>> {
        Ok(None)
    }

    /// Commits known mistakes until it gives the candidate's scores.
    fn search(&self, _request: &SearchRequest) -> Result<Answer<Found>> {
        Err(unable(self, "replay mistakes"))
    }
}

pub type WithNext = (Answer<Scored>, Option<Scored>);

/// What a scorer can do besides scoring the tokens that it is given.
#[derive(Clone, Default)]
pub struct Abilities {
    /// It writes tokens of its own after the prompts. So it runs first, and the other sides score what it wrote.
    pub generates: bool,
    /// It follows the [`RunOptions`] of a request, and so can give its own baseline. It can also `search`.
    pub is_model: bool,
    /// It can `tokenize`, and [`tokenizer::load`](crate::tokenizer::load) takes this for its tokenizer.
    pub tokenizer: Option<String>,
    /// A file of prompts that suit it better than the built-in ones.
    pub prompts: Option<PathBuf>,
}

/// One run that is wanted.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub sequences: &'a Sequences,
    pub options: &'a RunOptions,
    pub outputs: &'a Outputs,
    /// Another side's tokenizer, for a server that names its tokens only by their text.
    pub tokenizer: Option<&'a dyn Scorer>,
}

/// How a model is to be run. What is left out takes the model's default.
#[derive(Clone, Default, PartialEq)]
pub struct RunOptions {
    /// A server cannot choose its precision, so there this is only stored with the run.
    pub precision: Option<String>,
    pub mode: Option<String>,
    /// For a baseline, in place of `mode`: the modes to choose from. The answer is `Declined` if none is sound.
    pub baseline_modes: Vec<String>,
    /// "blocks" or "all", to keep the layers' outputs too.
    pub layers: Option<String>,
    /// Keeps only this many logprobs of each position.
    pub top_k: Option<usize>,
    pub weights: Option<Weights>,
    /// Whether an earlier result of the same request will do.
    pub may_be_cached: bool,
}

/// Weights that take the place of a model's own.
#[derive(Clone, PartialEq)]
pub struct Weights {
    pub path: PathBuf,
    /// The folder of the model's own.
    pub original: PathBuf,
    /// All files that they consist of.
    pub origins: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PromptForm {
    Whole,
    /// Cut to the model's context, since the built-in prompts must run on every model.
    CutToContext,
    /// The same, and one more that passes each length at which the model changes its ways.
    WithALongOne,
    /// Each prompt is a user's message, to which the chat template is applied.
    Chat,
}

/// A request that was in order may still be declined. The reason is a clause that can follow "since".
pub enum Answer<T> {
    Given(T),
    Declined(String),
}

pub struct Scored {
    pub run: Run,
    /// Where the run lies, unless it is in memory.
    pub file: Option<RunFile>,
}

/// A comparison that did not pass, and whose cause is wanted.
pub struct SearchRequest<'a> {
    pub candidate: &'a Run,
    pub candidate_file: Option<&'a Path>,
    /// Whether the candidate can score further sequences.
    pub can_be_asked: bool,
    /// Those of the reference, and of its baseline if it has one.
    pub trusted_files: &'a [RunFile],
    pub report: &'a Report,
    pub options: &'a Options,
    /// The precision of the comparison's baseline, unless nothing says what it should be.
    pub precision: Option<String>,
    pub weights: Option<&'a Weights>,
    pub budget_seconds: f64,
}

#[derive(Default)]
pub struct Found {
    pub diagnosis: Diagnosis,
    /// The measurements of the comparison with the mistakes replayed, if any were named.
    pub replayed: Option<Vec<u8>>,
    /// Sequences on which the candidate would tell apart the mistakes that fit equally.
    pub probes: Vec<Vec<u32>>,
}

impl<T> Answer<T> {
    /// For a request without which there is nothing to do.
    pub fn required(self, scorer: &dyn Scorer) -> Result<T> {
        match self {
            Self::Given(value) => Ok(value),
            Self::Declined(reason) => Err(Error::of_source(reason, "Give another source.").in_file(scorer.name())),
        }
    }
}

impl Scored {
    /// Opens the run that a scorer has just recorded.
    pub(crate) fn open(file: RunFile, name: String, notes: Vec<String>) -> Result<Self> {
        let mut run = Run::open(file.path())?;
        run.name = name;
        run.notes.extend(notes);
        Ok(Self { run, file: Some(file) })
    }
}

impl RunOptions {
    pub fn precision(&self) -> &str {
        self.precision.as_deref().unwrap_or("fp32")
    }

    pub fn mode(&self) -> &str {
        self.mode.as_deref().unwrap_or("eager")
    }
}

/// `sequences` with their text turned into the token ids of `tokenizer`.
pub fn tokenized(sequences: &Sequences, tokenizer: &dyn Scorer) -> Result<Sequences> {
    if sequences.token_ids().is_some() {
        return Ok(sequences.clone());
    }
    let form = match sequences.are_built_in() {
        true if sequences.lack_a_long_one() => PromptForm::WithALongOne,
        true => PromptForm::CutToContext,
        false => PromptForm::Whole,
    };
    let ids = tokenizer.tokenize(&sequences.prompts(), form)?;
    Ok(sequences.with_token_ids(ids))
}

fn unable(scorer: &(impl Scorer + ?Sized), what: &str) -> Error {
    Error::usage(format!("it cannot {what}"), "Give the model as hf:MODEL.").in_file(scorer.name())
}
