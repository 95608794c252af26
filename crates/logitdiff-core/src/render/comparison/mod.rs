//! A comparison as an outline. `paragraphs` explains the verdict, and `tables` gives the figures.

mod paragraphs;
mod tables;

use super::outline::{Depth, Details, Outline, bar};
use crate::report::Contents;
use crate::report::body::Body;
use crate::verdict::Verdict;
use crate::wording::times;

/// With its labels, the sparkline of a long run just fits a line.
const MOST_SPARKLINE_BARS: u32 = 56;
/// Fewer bars show no trend.
const FEWEST_SPARKLINE_BARS: usize = 4;

pub fn outline(report: &Contents, depth: Depth) -> Outline {
    let body = &report.body;
    let mut outline = Outline {
        verdict: body.verdict,
        summary: body.summary.clone(),
        subject: compared_runs(body),
        picture: None,
        paragraphs: paragraphs::paragraphs(report),
        figures: None,
        details: None,
        notes: body.notes.clone(),
    };
    if depth == Depth::Whole || body.opinion.verdict != Verdict::Identical {
        outline.picture = body.metrics.error.as_ref().and_then(|_| sparkline(report));
        outline.figures = Some(tables::figures(body));
    }
    if let Some(table) = tables::worst_positions(body, depth) {
        let title = "Worst positions";
        outline.details = Some(Details { title, table });
    }
    outline
}

fn compared_runs(body: &Body) -> String {
    let mut runs = format!("{} against {}", body.candidate.name, body.reference.name);
    for baseline in &body.baselines {
        runs += &format!(", with the baseline {}", baseline.name);
    }
    runs
}

/// The error's ratio to the noise along the positions. A `!` stands for NaN or infinity.
fn sparkline(report: &Contents) -> Option<String> {
    let bins = report.trace.bins(MOST_SPARKLINE_BARS);
    if bins.bins.len() < FEWEST_SPARKLINE_BARS {
        return None;
    }
    let largest = bins.bins.iter().map(|bin| bin.ratio).fold(0.0, f32::max);
    let mut bars = String::new();
    for bin in &bins.bins {
        if bin.has_non_finite {
            bars.push('!');
        } else if bin.has_figures {
            bars.push(bar(bin.ratio, largest));
        } else {
            bars.push(' ');
        }
    }
    let (first, last) = (bins.first_position, report.body.metrics.longest_position);
    Some(format!(
        "position {first} {bars} {last}, up to {} the noise",
        times(largest)
    ))
}
