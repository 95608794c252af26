//! One screen that leads with the answer.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::outline;
use crate::printing::printable;
use crate::report::Contents;
use crate::report::trace::Bin;
use crate::verdict::Verdict;
use crate::wording::times;

const WIDTH: usize = 100;
const SPARKLINE_BINS: u32 = 64;
const SHOWN_POSITIONS: usize = 3;

pub fn render(report: &Contents, colour: bool) -> String {
    let body = &report.body;
    let paint = |style: Style, text: &str| if colour { format!("{style}{text}{style:#}") } else { text.to_owned() };
    let hue = match body.verdict {
        Verdict::Identical | Verdict::Noise => AnsiColor::Green,
        Verdict::Diverged => AnsiColor::Red,
        Verdict::Inconclusive => AnsiColor::Yellow,
    };
    let verdict = paint(hue.on_default().bold(), &body.verdict.to_string().to_uppercase());
    let mut blocks = vec![format!("{verdict}  {}\n", printable(&body.summary))];
    let dim = |text: &str| paint(Style::new().dimmed(), text);
    let identical = body.opinion.verdict == Verdict::Identical;
    if !identical {
        blocks.extend(sparkline(report));
    }
    blocks.extend(
        outline::explanation(report).iter().map(|paragraph| paragraph.iter().map(|line| wrapped(line, "  ")).collect()),
    );
    if !identical {
        blocks.push(table(outline::figures(body), &dim));
    }
    if !body.worst.is_empty() {
        let shown = if body.verdict.passes() && body.opinion.verdict.passes() { 1 } else { SHOWN_POSITIONS };
        let rows = body.worst.iter().take(shown).map(|position| outline::worst(position, 2));
        blocks.push(table([outline::WORST_HEADER.map(str::to_owned)].into_iter().chain(rows).collect(), &dim));
    }
    if !body.notes.is_empty() {
        blocks.push(dim(body.notes.iter().map(|note| wrapped(note, "  ")).collect::<String>().trim_end()) + "\n");
    }
    blocks.join("\n")
}

/// The ratio to the noise along the positions, on a logarithmic scale that starts at the noise.
fn sparkline(report: &Contents) -> Option<String> {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const LOWEST_TOP: f32 = 30.0;
    let (first, _, bins) = report.trace.bins(SPARKLINE_BINS);
    bins.get(3)?;
    let loudest = bins.iter().map(|bin| bin.ratio).fold(0.0, f32::max);
    let bar = |bin: &Bin| match bin {
        Bin { broken: true, .. } => '!',
        Bin { filled: false, .. } => ' ',
        _ => BARS[(7.0 * bin.ratio.ln() / loudest.max(LOWEST_TOP).ln()) as usize % BARS.len()],
    };
    let (bars, last) = (bins.iter().map(bar).collect::<String>(), report.body.metrics.longest_position);
    Some(format!("  position {first} {bars} {last}, up to {}\n", times(loudest)))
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

fn table<const N: usize>(rows: Vec<[String; N]>, header_style: &dyn Fn(&str) -> String) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |(index, row): (usize, &[String; N])| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width())));
        let line = cells.collect::<Vec<_>>().join("   ").trim_end().to_owned();
        format!("  {}\n", if index == 0 { header_style(&line) } else { line })
    };
    rows.iter().enumerate().map(line).collect()
}
