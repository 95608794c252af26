//! Servers' replies in every dialect: OpenAI's, vLLM's, SGLang's, llama.cpp's, Ollama's and Gemini's. The names that
//! they give to things stop here, and in the audit's repair. The audit and the comparison of logprobs both read through
//! this.

mod events;
mod frame;
mod gemini;
mod joining;
mod latin1;
mod lists;
mod model;
mod prompts;
mod responses;
mod scores;
mod settling;
mod short;

pub use events::{Event, EventData, EventLines, starts_as_events};
pub use frame::{error_message, frame_body, read_frame};
pub use gemini::{is_gemini, is_gemini_list};
pub use joining::add_event;
pub use model::{Answer, Choice, List, Listing, PLACEHOLDER_ID, Part, Row, Score, Shape, Uneven, Usage};
pub use prompts::{Prompt, prompt_field, prompts, request_body};
pub use responses::{event_kind, is_response};
pub use scores::{Parsed, alternatives, logprob, token};
pub use settling::settle;
pub use short::{ShortBytes, ShortText};
