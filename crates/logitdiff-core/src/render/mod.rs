//! Lays a report out: as terminal text, HTML, Markdown and JUnit. `outline` holds what they share.

pub mod html;
pub mod junit;
pub mod markdown;
mod outline;
pub mod terminal;
