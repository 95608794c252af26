//! What is asked of a server, in no engine's dialect.

use logitdiff_files::Result;

use crate::conversation::{Conversation, Message};
use crate::library::Offer;
use crate::setup::{Ends, Sampling, Setup};

pub type Served<T> = Offer<T, Refusal>;

pub struct Refusal {
    /// A clause.
    pub words: String,
    pub ground: Ground,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ground {
    /// The server lacks a route, a flag or room.
    Lack,
    /// It takes the request for a bad one.
    Rejection,
    /// It broke down.
    Failure,
}

impl Refusal {
    pub fn because<T>(words: &str) -> Served<T> {
        Ok(Err(Self {
            words: words.to_owned(),
            ground: Ground::Lack,
        }))
    }

    pub fn is_failure(&self) -> bool {
        self.ground == Ground::Failure
    }
}

/// An engine's documented ways, each of which allows for some difference.
#[derive(Clone, Default)]
pub struct Ways {
    pub name: &'static str,
    /// Nothing is known of them, so what an engine may choose for itself is not held against it.
    pub are_unknown: bool,
    /// It tokenises through transformers, and so shares that library's departures from `tokenizer.json`.
    pub uses_transformers: bool,
    /// It has no NFC or other normal form.
    pub skips_normal_forms: bool,
    /// It takes a token such as `</s>` for a special one by its text alone.
    pub knows_ends_by_name: bool,
    /// It runs a Jinja template on the messages as they come, and takes switches and `continue_final_message`.
    pub runs_jinja: bool,
    /// It sets `enable_thinking` where a request does not.
    pub thinks_unless_told: bool,
    /// It opens a prefilled turn by rules of its own, and not by the template.
    pub opens_prefills_itself: bool,
    /// Its own grammar holds a call's values to JSON while the model writes them.
    pub constrains_calls: bool,
    /// Its own sampling, for a model whose files give it none.
    pub sampling: Sampling,
    /// What its prompts hold in place of a picture, or the start of that.
    pub picture_marker: Option<String>,
    /// The flag by which it would parse reasoning.
    pub reasoning_flag: Option<&'static str>,
}

pub enum Prompt {
    /// Before the BOS or EOS that its tokenizer adds.
    Text(String),
    Ids(Vec<u32>),
    Count(usize),
}

pub struct Tokenized {
    /// What was tokenised. A server may have to add something to the text that it was given.
    pub text: String,
    pub ids: Vec<u32>,
}

/// An assistant's turn, as the model would write it.
#[derive(Clone)]
pub struct Turn {
    /// What comes before it.
    pub conversation: Conversation,
    pub message: Message,
    /// The prompt's end, from the last message's content on.
    pub cue: String,
    /// The start of `text`, up to where an answer would begin. None where calls are opened in another way.
    pub lead: Option<String>,
    /// Without the token that ends it.
    pub text: String,
    pub ids: Vec<u32>,
    /// Those of `ids` that are added tokens. A parser may look for their ids, and not for their text.
    pub markers: Vec<u32>,
    pub end: u32,
}

#[derive(Default)]
pub struct Parsed {
    pub content: String,
    pub reasoning: String,
    /// Each call's name and arguments.
    pub calls: Vec<(String, String)>,
}

pub struct Drawn {
    pub token: Scored,
    /// The likeliest tokens at its step.
    pub row: Vec<Scored>,
}

#[derive(PartialEq)]
pub struct Scored {
    pub text: String,
    pub id: Option<u32>,
    pub logprob: f64,
}

/// The routes that OpenAI-like servers share.
pub trait Api {
    fn url(&self) -> &str;

    /// Sends it to the chat route, for one token.
    fn read(&self, conversation: &Conversation) -> Served<Prompt>;

    /// With no BOS or EOS added.
    fn tokenize(&self, text: &str) -> Served<Tokenized>;

    /// What its tokenizer adds around a text.
    fn ends(&self) -> Result<Option<Ends>>;

    fn detokenize(&self, ids: &[u32]) -> Served<String>;

    /// Makes the model write this token twice. Returns the text, or None if it ended the turn.
    fn force_token(&self, id: u32) -> Served<Option<String>>;

    fn draw(&self, conversation: &Conversation, sampling: &Sampling, seed: u32) -> Served<Vec<Drawn>>;
}

/// What an engine adds to those, or does in another way. The defaults are those of a server that adds nothing.
pub trait Server {
    fn api(&self) -> &dyn Api;

    fn ways(&self) -> Ways;

    /// The prompt, from the cheapest route that tells.
    fn show(&self, conversation: &Conversation) -> Served<Prompt> {
        self.api().read(conversation)
    }

    /// The number of tokens from which it drops messages without a word.
    fn silent_limit(&self) -> Option<usize> {
        None
    }

    /// What it tells of its model's files.
    fn setup(&self) -> Option<&Setup> {
        None
    }

    fn tokenize(&self, text: &str) -> Served<Tokenized> {
        self.api().tokenize(text)
    }

    /// Whether `tokenize` runs no model, so that it can be given a whole vocabulary.
    fn tokenizes_freely(&self) -> bool {
        true
    }

    fn ends(&self) -> Result<Option<Ends>> {
        self.api().ends()
    }

    /// The ids at which it says that it stops. There may be others.
    fn listed_stops(&self) -> Result<Vec<u32>> {
        Ok(Vec::new())
    }

    /// What it says that a request without settings gets.
    fn default_sampling(&self) -> Result<Option<Sampling>> {
        Ok(None)
    }

    /// What the client gets if the model writes this turn.
    fn parse(&self, _turn: &Turn, _streams: bool) -> Served<Parsed> {
        Refusal::because("the server cannot be made to write them")
    }
}
