//! Lays a report out: as terminal text, HTML, Markdown and JUnit. `outline` holds what they share.

pub mod comparison;
mod forms;
pub mod html;
mod junit;
mod markdown;
pub mod outline;
mod terminal;

pub use forms::Forms;
