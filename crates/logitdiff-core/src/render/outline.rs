//! Any report as paragraphs and tables of plain text, which every renderer lays out in its own way.

use crate::verdict::Verdict;
use crate::wording::doubt_sentence;
use logitdiff_files::printing::printable;

/// Sentences that belong together.
pub type Paragraph = Vec<String>;
/// A header, and then rows that are as long.
pub type Table = Vec<Vec<String>>;

/// How much of a report to show.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    OneScreen,
    Whole,
}

pub struct Outline {
    pub verdict: Verdict,
    pub summary: String,
    /// What was judged.
    pub subject: String,
    /// One line of bars, for a terminal.
    pub picture: Option<String>,
    pub paragraphs: Vec<Paragraph>,
    pub figures: Option<Table>,
    pub details: Option<Details>,
    pub notes: Vec<String>,
}

/// A table of single cases, which Markdown folds away.
pub struct Details {
    pub title: &'static str,
    pub table: Table,
}

impl Outline {
    /// The summary, safe to show. Its case is never changed, since it may start with the name of a user's tensor.
    pub fn headline(&self) -> String {
        printable(&self.summary)
    }

    pub fn tables(&self) -> Vec<&Table> {
        let mut tables = Vec::from_iter(&self.figures);
        if let Some(details) = &self.details {
            tables.push(&details.table);
        }
        tables
    }
}

/// Only the doubt's next step where the headline has already given its reason, and otherwise all of it.
pub fn doubt_under_headline(doubt: &str, summary: &str) -> String {
    let repeated = doubt_sentence(summary, Some(""));
    doubt.strip_prefix(&repeated).unwrap_or(doubt).to_owned()
}

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Table {
    rows.into_iter().map(Vec::from).collect()
}

/// One bar of a sparkline. Its height is the logarithm of a ratio, from 1 at the bottom to `largest` at the top.
pub fn bar(ratio: f32, largest: f32) -> char {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    /// The top is at least this, so that the chance variation of a correct run looks flat.
    const LOWEST_TOP: f32 = 30.0;
    let height = 7.0 * ratio.ln() / largest.max(LOWEST_TOP).ln();
    BARS[(height as usize).min(BARS.len() - 1)]
}
