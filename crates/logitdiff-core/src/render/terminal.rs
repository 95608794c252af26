//! One screen that leads with the answer.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::outline::{Outline, Table};
use crate::verdict::Verdict;
use logitdiff_files::printing::printable;

const WIDTH: usize = 100;

pub fn render(outline: &Outline, colour: bool) -> String {
    let paint = |style: Style, text: &str| {
        if colour {
            format!("{style}{text}{style:#}")
        } else {
            text.to_owned()
        }
    };
    let dim = |text: &str| paint(Style::new().dimmed(), text);
    let hue = match outline.verdict {
        Verdict::Identical | Verdict::Noise => AnsiColor::Green,
        Verdict::Diverged => AnsiColor::Red,
        Verdict::Inconclusive => AnsiColor::Yellow,
    };
    let verdict = paint(hue.on_default().bold(), &outline.verdict.to_string().to_uppercase());
    let mut blocks = vec![format!("{verdict}  {}\n", printable(&outline.summary))];
    blocks.extend(outline.picture.iter().map(|picture| format!("  {picture}\n")));
    blocks.extend(outline.paragraphs.iter().map(|paragraph| lines(paragraph)));
    blocks.extend(outline.figures.iter().map(|figures| table(figures, &dim)));
    blocks.extend(outline.details.iter().map(|details| table(&details.table, &dim)));
    if !outline.notes.is_empty() {
        blocks.push(dim(lines(&outline.notes).trim_end()) + "\n");
    }
    blocks.join("\n")
}

fn lines(sentences: &[String]) -> String {
    sentences.iter().map(|sentence| wrapped(sentence, "  ")).collect()
}

fn wrapped(text: &str, indent: &str) -> String {
    let mut out = String::new();
    let mut line = indent.to_owned();
    for word in printable(text).split(' ') {
        if line.len() > indent.len() && line.width() + word.width() > WIDTH {
            let _ = writeln!(out, "{}", line.trim_end());
            line = indent.to_owned();
        }
        let _ = write!(line, "{word} ");
    }
    out + line.trim_end() + "\n"
}

fn table(rows: &Table, header_style: &dyn Fn(&str) -> String) -> String {
    let rows: Table = rows
        .iter()
        .map(|row| row.iter().map(|cell| printable(cell)).collect())
        .collect();
    let width_of = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width_of).collect();
    let mut out = String::new();
    for (index, row) in rows.iter().enumerate() {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width())));
        let line = cells.collect::<Vec<_>>().join("   ").trim_end().to_owned();
        let _ = writeln!(out, "  {}", if index == 0 { header_style(&line) } else { line });
    }
    out
}
