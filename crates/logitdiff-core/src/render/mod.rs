//! Lays a report out: as terminal text, HTML, Markdown and JUnit.
//!
//! Every kind of report first becomes an [`outline::Outline`] of plain paragraphs and tables, as `comparison` does for
//! a comparison. The four renderers know only outlines, and each makes users' text safe for its own format. The one
//! exception is a comparison's page, which adds charts of every position.

pub mod comparison;
mod forms;
pub mod html;
pub mod junit;
mod markdown;
pub mod outline;
mod terminal;

pub use forms::Forms;
