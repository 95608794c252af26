//! A line over a band, with axes.

use std::fmt::Write;

use askama::Template;

/// The plotting area, in the units of the template's view box.
const WIDTH: f32 = 900.0;
const HEIGHT: f32 = 200.0;
const TICKS: f32 = 5.0;

pub struct Column {
    pub x: f32,
    pub low: f32,
    pub middle: f32,
    pub high: f32,
    pub is_marked: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Linear,
    Logarithmic,
}

#[derive(Template)]
#[template(path = "plot.html")]
pub struct Plot {
    band: String,
    line: String,
    marks: Vec<(f32, f32)>,
    /// Coordinates with their labels.
    x_ticks: Vec<(f32, String)>,
    y_ticks: Vec<(f32, String)>,
}

/// Its ends are logarithms where the scale is.
struct Axis {
    scale: Scale,
    low: f32,
    high: f32,
}

impl Axis {
    fn over(values: impl Iterator<Item = f32> + Clone, scale: Scale) -> Self {
        let (low, high) = (values.clone().fold(f32::MAX, f32::min), values.fold(f32::MIN, f32::max));
        let (low, high) = match scale {
            Scale::Linear => (low, high),
            Scale::Logarithmic => (low.log10().floor(), high.log10().ceil()),
        };
        Self {
            scale,
            low,
            high: if high > low { high } else { low + 1.0 },
        }
    }

    /// From 0 to 1.
    fn share(&self, value: f32) -> f32 {
        let value = if self.scale == Scale::Linear {
            value
        } else {
            value.log10()
        };
        (value - self.low) / (self.high - self.low)
    }

    /// Round values, with their labels.
    fn ticks(&self) -> impl Iterator<Item = (f32, String)> {
        let rough = ((self.high - self.low) / TICKS).max(if self.scale == Scale::Linear { 0.0 } else { 1.0 });
        let power = 10_f32.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .find(|digit| digit * power >= rough)
            .unwrap_or(10.0)
            * power;
        let multiples = (self.low / step).ceil() as i64..=(self.high / step).floor() as i64;
        multiples.take(2 * TICKS as usize).map(move |multiple| {
            let at = multiple as f32 * step;
            let (value, last_digit) = if self.scale == Scale::Linear {
                (at, step)
            } else {
                (10_f32.powf(at), 10_f32.powf(at))
            };
            let decimals = (-last_digit.log10() - 0.01).ceil().max(0.0) as usize;
            (
                value,
                if decimals > 4 {
                    format!("{value:.0e}")
                } else {
                    format!("{value:.decimals$}")
                },
            )
        })
    }
}

impl Plot {
    /// None where there is no line to draw. The columns are in order.
    pub fn new(columns: &[Column], x_scale: Scale, y_scale: Scale) -> Option<Self> {
        columns.get(1)?;
        let x_axis = Axis::over(columns.iter().map(|column| column.x), x_scale);
        let y_axis = Axis::over(columns.iter().flat_map(|column| [column.low, column.high]), y_scale);
        let x = |value| WIDTH * x_axis.share(value);
        let y = |value| HEIGHT * (1.0 - y_axis.share(value));
        let path = |points: &mut dyn Iterator<Item = (f32, f32)>| {
            let mut path = String::new();
            for (across, up) in points {
                let _ = write!(
                    path,
                    "{}{:.1} {:.1}",
                    if path.is_empty() { 'M' } else { 'L' },
                    x(across),
                    y(up)
                );
            }
            path
        };
        let highs = columns.iter().map(|column| (column.x, column.high));
        let marked = columns.iter().filter(|column| column.is_marked);
        Some(Self {
            band: path(&mut highs.chain(columns.iter().rev().map(|column| (column.x, column.low)))),
            line: path(&mut columns.iter().map(|column| (column.x, column.middle))),
            marks: marked.map(|column| (x(column.x), y(column.middle))).collect(),
            x_ticks: x_axis.ticks().map(|(value, label)| (x(value), label)).collect(),
            y_ticks: y_axis.ticks().map(|(value, label)| (y(value), label)).collect(),
        })
    }
}
