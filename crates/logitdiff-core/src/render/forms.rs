//! The forms that every kind of report has.

use std::any::Any;

use super::outline::{Depth, Outline};
use super::{junit, markdown, terminal};

pub trait Forms: Any + Send + Sync {
    fn outline(&self, depth: Depth) -> Outline;
    fn json(&self) -> String;
    fn html(&self) -> String;

    fn text(&self) -> String {
        terminal::render(&self.outline(Depth::OneScreen), false)
    }

    fn coloured_text(&self) -> String {
        terminal::render(&self.outline(Depth::OneScreen), true)
    }

    fn markdown(&self) -> String {
        markdown::render(&self.outline(Depth::Whole))
    }

    fn junit(&self) -> String {
        junit::render(&self.outline(Depth::OneScreen), &[])
    }

    /// A JSON object for each position, where the report has positions.
    fn position_lines(&self) -> String {
        String::new()
    }
}
