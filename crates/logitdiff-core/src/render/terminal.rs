//! One screen that leads with the answer.

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::outline::{Outline, Table};
use crate::verdict::Verdict;
use logitdiff_files::printing::printable;

const WIDTH: usize = 100;
const INDENT: &str = "  ";
const COLUMN_GAP: usize = 3;

pub fn render(outline: &Outline, colour: bool) -> String {
    let (verdict_style, dim) = if colour {
        (colour_of(outline.verdict).on_default().bold(), Style::new().dimmed())
    } else {
        (Style::new(), Style::new())
    };
    let verdict = painted(verdict_style, &outline.verdict.to_string().to_uppercase());
    let mut blocks = vec![format!("{verdict}  {}\n", outline.headline())];
    if let Some(picture) = &outline.picture {
        blocks.push(format!("{INDENT}{picture}\n"));
    }
    for paragraph in &outline.paragraphs {
        blocks.push(lines(paragraph));
    }
    for rows in outline.tables() {
        blocks.push(table(rows, dim));
    }
    if !outline.notes.is_empty() {
        blocks.push(painted(dim, lines(&outline.notes).trim_end()) + "\n");
    }
    blocks.join("\n")
}

fn colour_of(verdict: Verdict) -> AnsiColor {
    match verdict {
        Verdict::Identical | Verdict::Noise => AnsiColor::Green,
        Verdict::Diverged => AnsiColor::Red,
        Verdict::Inconclusive => AnsiColor::Yellow,
    }
}

/// A plain style adds no escape codes.
fn painted(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

/// Each sentence starts a line, and is wrapped at spaces.
fn lines(sentences: &[String]) -> String {
    let mut out = String::new();
    for sentence in sentences {
        let mut line = INDENT.to_owned();
        for word in printable(sentence).split(' ') {
            if line.len() > INDENT.len() && line.width() + word.width() > WIDTH {
                out += &format!("{}\n", line.trim_end());
                line = INDENT.to_owned();
            }
            line += &format!("{word} ");
        }
        out += &format!("{}\n", line.trim_end());
    }
    out
}

fn table(rows: &Table, header_style: Style) -> String {
    let mut widths = vec![0; rows[0].len()];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = printable(cell).width().max(*width);
        }
    }
    let mut out = String::new();
    for (index, row) in rows.iter().enumerate() {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            let cell = printable(cell);
            line += &cell;
            line += &" ".repeat(width - cell.width() + COLUMN_GAP);
        }
        let style = if index == 0 { header_style } else { Style::new() };
        out += &format!("{INDENT}{}\n", painted(style, line.trim_end()));
    }
    out
}
