//! The page of any outline, with its figures. It has no script.

use askama::Template;

use crate::render::outline::{Outline, Table};
use logitdiff_files::printing::printable;

pub struct Figure {
    title: &'static str,
    caption: &'static str,
    markup: String,
}

impl Figure {
    pub fn new(title: &'static str, caption: &'static str, drawing: &impl Template) -> Self {
        Self {
            title,
            caption,
            markup: drawing.render().expect("writing to memory cannot fail"),
        }
    }
}

#[derive(Template)]
#[template(path = "outline.html")]
struct Page<'a> {
    outline: &'a Outline,
    figures: Vec<Figure>,
    tables: Vec<&'a Table>,
}

impl Page<'_> {
    fn shown(&self, text: &str) -> String {
        printable(text)
    }
}

pub fn outline_page(outline: &Outline, figures: Vec<Figure>) -> String {
    let tables = outline
        .figures
        .iter()
        .chain(outline.details.iter().map(|details| &details.table))
        .collect();
    Page {
        outline,
        figures,
        tables,
    }
    .render()
    .expect("writing to memory cannot fail")
}
