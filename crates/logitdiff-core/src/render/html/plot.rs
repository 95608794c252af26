//! A plot of a line over a band, for any report's page.

use askama::Template;

pub use super::axes::Scale;
use super::axes::{Axes, Axis};

/// The band's two edges and the line's height, at one x.
pub struct Column {
    pub x: f32,
    pub low: f32,
    pub middle: f32,
    pub high: f32,
    pub is_marked: bool,
}

#[derive(Template)]
#[template(path = "plot.html")]
pub struct Plot {
    axes: Axes,
    /// These two are SVG paths.
    band: String,
    line: String,
    marks: Vec<(f32, f32)>,
}

impl Plot {
    /// None where there is no line to draw. The columns are in order of x.
    pub fn new(columns: &[Column], x_scale: Scale, y_scale: Scale) -> Option<Self> {
        let [first, .., last] = columns else { return None };
        let (mut lowest, mut highest) = (f32::MAX, f32::MIN);
        for column in columns {
            lowest = lowest.min(column.low).min(column.middle);
            highest = highest.max(column.high).max(column.middle);
        }
        let axes = Axes {
            across: Axis::new(x_scale, first.x, last.x),
            up: Axis::new(y_scale, lowest, highest),
        };

        let (mut band, mut line, mut marks) = (String::new(), String::new(), Vec::new());
        for column in columns {
            let x = axes.x(column.x);
            draw_to(&mut band, x, axes.y(column.high));
            draw_to(&mut line, x, axes.y(column.middle));
            if column.is_marked {
                marks.push((x, axes.y(column.middle)));
            }
        }
        // The band's outline comes back along its lower edge.
        for column in columns.iter().rev() {
            draw_to(&mut band, axes.x(column.x), axes.y(column.low));
        }
        Some(Self {
            axes,
            band,
            line,
            marks,
        })
    }
}

/// Adds a point to an SVG path.
pub(super) fn draw_to(path: &mut String, x: f32, y: f32) {
    let command = if path.is_empty() { 'M' } else { 'L' };
    *path += &format!("{command}{x:.1} {y:.1}");
}
