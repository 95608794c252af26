//! Any report as paragraphs and tables of plain text, which every renderer lays out in its own way.

use crate::verdict::Verdict;
use crate::wording::capitalised;
use logitdiff_files::printing::printable;

/// Sentences that belong together.
pub type Paragraph = Vec<String>;
/// A header, and then rows that are as long.
pub type Table = Vec<Vec<String>>;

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

pub struct Details {
    pub title: &'static str,
    pub table: Table,
}

impl Outline {
    pub fn title(&self) -> String {
        printable(&capitalised(&self.summary))
    }
}

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Table {
    rows.into_iter().map(Vec::from).collect()
}

/// A ratio to the noise, on a logarithmic scale that starts at the noise.
pub fn bar(ratio: f32, loudest: f32) -> char {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const LOWEST_TOP: f32 = 30.0;
    BARS[(7.0 * ratio.ln() / loudest.max(LOWEST_TOP).ln()) as usize % BARS.len()]
}
