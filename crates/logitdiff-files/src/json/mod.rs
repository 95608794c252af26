//! Files of JSON of any size: values one after another, nested lists of numbers, and server-sent events.

mod events;
mod floats;
pub mod numbers;
mod scan;
mod text;

pub use events::{for_each_event, matches as matches_events};
pub use floats::{as_float, as_python_writes, float};
pub use scan::{Scanner, invalid, line_at};
pub use text::{is_between_records, matches, significant};
