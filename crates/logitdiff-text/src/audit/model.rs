//! What every dialect is read into.

/// One reply, or one stream put together.
#[derive(Debug, Clone, Default)]
pub struct Answer {
    pub choices: Vec<Choice>,
    pub usage: Usage,
    /// What the server said in place of an answer, or in the middle of one.
    pub error: Option<String>,
    /// A stream that stops before it says that it is over.
    pub cut: bool,
    pub streamed: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub prompt: Option<usize>,
    pub completion: Option<usize>,
    /// Completion tokens that the server keeps to itself.
    pub reasoning: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Choice {
    pub index: usize,
    pub text: Option<String>,
    /// Some tokens went to reasoning or to a tool call, so the text is not all of them.
    pub diverted: bool,
    pub finish_reason: Option<String>,
    /// The generated tokens, after the prompt's if it is echoed.
    pub output: Option<List>,
    /// The prompt's tokens, where they have a list of their own.
    pub prompt: Option<List>,
    pub output_ids: Vec<u32>,
    pub prompt_ids: Option<Vec<u32>>,
    /// Whether `output` starts with the prompt.
    pub echoed: bool,
}

impl Choice {
    pub fn lists(&self) -> impl Iterator<Item = (Part, &List)> {
        let lists = [(Part::Output, &self.output), (Part::Prompt, &self.prompt)];
        lists.into_iter().filter_map(|(part, list)| Some((part, list.as_ref()?)))
    }

    /// Whether it ended at a stop string or an end token, either of which may be cut from the text.
    pub fn stopped(&self) -> bool {
        !matches!(self.finish_reason.as_deref(), Some("length" | "limit"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Part {
    Prompt,
    Output,
}

#[derive(Debug, Clone)]
pub struct List {
    pub shape: Shape,
    /// The key that holds it in the reply.
    pub field: &'static str,
    pub rows: Vec<Row>,
    /// The first column found to be longer or shorter than the tokens beside it.
    pub uneven: Option<Uneven>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    /// `tokens`, `token_logprobs`, `top_logprobs` and `text_offset` side by side, with alternatives keyed by string.
    Columns,
    /// An object for each token, with `bytes` and a list of alternatives.
    Records,
    /// A map from id to `{logprob, rank, decoded_token}` for each token.
    IdMaps,
    /// `[logprob, id, text]` for each token.
    Triples,
}

#[derive(Debug, Clone)]
pub struct Uneven {
    pub column: &'static str,
    pub tokens: usize,
    pub length: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Row {
    /// The token that stands here. In a map by id it is empty until it has been identified.
    pub own: Score,
    pub top: Vec<Score>,
    pub offset: Option<i64>,
    pub origin: Origin,
}

/// Where a row was read from, so that a repair can write it back.
#[derive(Debug, Clone, Copy, Default)]
pub struct Origin {
    pub frame: usize,
    /// The place in that frame's `choices`, if it has them.
    pub slot: Option<usize>,
    pub position: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Score {
    pub token: Option<String>,
    pub id: Option<u32>,
    pub bytes: Option<Vec<u8>>,
    pub logprob: Option<f64>,
    pub rank: Option<usize>,
}

/// The parts of a request that say what the reply should hold.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub prompts: Vec<Prompt>,
    pub choices_per_prompt: usize,
    pub echo: bool,
    pub wants_output: bool,
    pub wants_prompt: bool,
    pub output_alternatives: Option<usize>,
    pub prompt_alternatives: Option<usize>,
    pub max_tokens: Option<usize>,
    pub has_stop_strings: bool,
    /// The start of the assistant's message, which some servers repeat in the text, with no entries for it.
    pub prefill: String,
    pub greedy: bool,
    /// Whether the values are those left by the sampler, which drops alternatives.
    pub after_sampling: bool,
    /// The HTTP status, where it was saved with the request.
    pub status: Option<u16>,
}

impl Request {
    pub fn prompt_of(&self, choice: &Choice) -> Option<&Prompt> {
        self.prompts.get(choice.index / self.choices_per_prompt.max(1))
    }
}

#[derive(Debug, Clone)]
pub enum Prompt {
    Text(String),
    Ids(Vec<u32>),
}
