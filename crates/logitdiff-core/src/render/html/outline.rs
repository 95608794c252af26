//! The page of any outline, with its figures. It has no script.

use askama::Template;

use crate::render::outline::Outline;

/// A plot or another drawing, as markup.
pub struct Figure {
    title: String,
    caption: &'static str,
    markup: String,
}

impl Figure {
    pub fn new(title: impl Into<String>, caption: &'static str, drawing: &impl Template) -> Self {
        Self {
            title: title.into(),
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
}

pub fn outline_page(outline: &Outline, figures: Vec<Figure>) -> String {
    let page = Page { outline, figures };
    page.render().expect("writing to memory cannot fail")
}
