//! Self-contained pages: that of a comparison here, and that of any other report in `outline`.

mod chart;
mod data;
mod outline;
pub mod plot;

use askama::Template;

use self::chart::{Chart, LayerChart};
pub use self::outline::{Figure, outline_page};
use super::comparison;
use super::outline::Paragraph;
use crate::report::Contents;
use crate::report::body::Body;
use logitdiff_files::printing::printable;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    body: &'a Body,
    title: String,
    runs: String,
    notes: Vec<String>,
    paragraphs: Vec<Paragraph>,
    figures: Vec<[String; 3]>,
    worst: Vec<[String; 4]>,
    chart: Chart,
    layers: Option<LayerChart>,
    /// JSON without any `<`, so that it cannot end its script element.
    data: String,
}

pub fn render(report: &Contents) -> String {
    let body = &report.body;
    let page = Page {
        body,
        title: comparison::title(body),
        runs: comparison::runs(body),
        notes: body.notes.iter().map(|note| printable(note)).collect(),
        paragraphs: comparison::explanation(report),
        figures: comparison::figures(body),
        worst: body
            .worst
            .iter()
            .map(|position| comparison::worst(position, 3))
            .collect(),
        chart: Chart::new(&report.trace, report.replayed.as_ref()),
        layers: report.layer_map.as_ref().and_then(LayerChart::new),
        data: data::json(&report.trace),
    };
    page.render().expect("writing to memory cannot fail")
}
