//! What is asked of `tokenizers` and transformers. They are the reference, so nothing of theirs is written again here.

use logitdiff_files::Result;
use serde::Serialize;

/// An answer, or the reason why this one request cannot be met.
pub type Offer<T, Reason = String> = Result<Result<T, Reason>>;

pub trait Library {
    fn encode(&self, request: Encode) -> Offer<Vec<u32>>;
    fn decode(&self, request: Decode) -> Offer<String>;
    /// The reason is what the template raised. A template that passes its bounds is an error.
    fn render(&self, request: Render) -> Offer<String>;
    fn draw(&self, request: Draw) -> Offer<String>;
    fn process(&self, request: Process) -> Offer<Vec<u32>>;
}

/// A folder's tokenizer.json, perhaps with a change.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Tokenizer {
    pub folder: String,
    /// Loads it through `AutoTokenizer`, whose classes may replace parts of the file.
    pub by_transformers: bool,
    /// If there are any, they replace its splitter: patterns that cut a text in turn, before it is spelled as bytes.
    pub splitter: Vec<String>,
    /// Leaves out NFC and its like.
    pub skips_normal_forms: bool,
}

/// Asks for a text's ids, with no BOS or EOS added.
#[derive(Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Encode {
    pub tokenizer: Tokenizer,
    pub text: String,
}

/// Asks for the text of ids, with their special tokens.
#[derive(Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Decode {
    pub tokenizer: Tokenizer,
    pub ids: Vec<u32>,
}

/// Asks for a conversation's prompt.
#[derive(Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Render {
    pub template: String,
    /// The special tokens that the template may name, as a JSON object.
    pub variables: String,
    /// The conversation, as a request to a chat route.
    pub body: String,
    /// Gives the template the arguments of calls as the client's text, and not as objects.
    pub keeps_arguments_as_text: bool,
    /// Moves today by so many days, and gives it as `date_string` too, as llama.cpp does.
    pub day: Option<i32>,
}

/// Asks for a picture of shapes and colours, as a `data:` URL. The same size gives the same picture.
#[derive(Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Draw {
    pub width: usize,
    pub height: usize,
}

/// Asks for the ids that a model's processor makes of a conversation with pictures.
#[derive(Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Process {
    pub folder: String,
    /// The conversation, as a request to a chat route.
    pub body: String,
}
