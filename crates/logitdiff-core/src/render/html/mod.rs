//! Self-contained pages: that of a comparison here, and that of any other report in `outline`. Both fill in the
//! template `page.html`, which has the head, the headline, the paragraphs and the notes.

mod axes;
mod chart;
mod data;
mod outline;
pub mod plot;

use askama::Template;

use self::chart::{Chart, LayerChart};
pub use self::outline::{Figure, outline_page};
use super::comparison;
use super::outline::{Depth, Outline};
use crate::report::Contents;
use crate::report::body::Body;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    outline: Outline,
    body: &'a Body,
    chart: Chart,
    layers: Option<LayerChart>,
    /// JSON without any `<`, so that it cannot end its script element.
    data: String,
}

pub fn render(report: &Contents) -> String {
    let page = Page {
        outline: comparison::outline(report, Depth::Whole),
        body: &report.body,
        chart: Chart::new(&report.trace, report.replayed.as_ref()),
        layers: report.layer_map.as_ref().and_then(LayerChart::new),
        data: data::json(&report.trace),
    };
    page.render().expect("writing to memory cannot fail")
}
