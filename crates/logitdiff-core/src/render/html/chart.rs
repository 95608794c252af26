//! The geometry of the page's plots.

use std::fmt::Write;

use crate::report::trace::{Bin, Trace};
use crate::verdict::LayerMap;

/// The plotting area, in the units of the template's view box.
const WIDTH: f32 = 900.0;
const HEIGHT: f32 = 200.0;
const MOST_BINS: u32 = 450;

/// Error against position on a logarithmic scale, over the noise.
pub struct Chart {
    pub noise: String,
    pub error: String,
    /// The error that is left with a diagnosis's mistakes replayed, or nothing.
    pub replayed: String,
    /// Where rows are not finite.
    pub broken: Vec<f32>,
    /// Coordinates with their labels.
    pub x_ticks: Vec<(f32, u32)>,
    pub y_ticks: Vec<(f32, String)>,
    pub first: u32,
    pub span: u32,
}

impl Chart {
    pub fn new(trace: &Trace, replayed: Option<&Trace>) -> Self {
        let (first, width, bins) = trace.bins(MOST_BINS);
        let filled = || bins.iter().filter(|bin| bin.filled);
        let low = filled()
            .map(|bin| bin.noise)
            .reduce(f32::min)
            .map_or(-2.0, |noise| (noise / 2.0).log10().floor().max(-12.0));
        let high = filled()
            .map(|bin| bin.error.max(bin.noise).log10().ceil())
            .fold(low + 2.0, f32::max)
            .min(12.0);
        let y = |value: f32| HEIGHT * (1.0 - ((value.log10() - low) / (high - low)).clamp(0.0, 1.0));
        let x = |bin: usize| WIDTH * bin as f32 / bins.len() as f32;
        let steps = |bins: &[Bin], figure: fn(&Bin) -> f32| {
            let mut path = String::new();
            for (index, bin) in bins.iter().enumerate().filter(|(_, bin)| bin.filled) {
                let pen = if path.is_empty() { 'M' } else { 'L' };
                let _ = write!(path, "{pen}{:.1} {:.1}H{:.1}", x(index), y(figure(bin)), x(index + 1));
            }
            path
        };
        let span = width * bins.len() as u32;
        let tick = (span / 8).max(1).next_power_of_two();
        let decades = (low as i32..=high as i32).step_by(((high - low) as usize).div_ceil(6).max(1));
        let noise = steps(&bins, |bin| bin.noise);
        Self {
            noise: if noise.is_empty() {
                noise
            } else {
                format!(
                    "{noise}V{HEIGHT}H{:.1}Z",
                    x(bins.iter().take_while(|bin| !bin.filled).count())
                )
            },
            error: steps(&bins, |bin| bin.error),
            replayed: replayed.map_or_else(String::new, |trace| steps(&trace.bins(MOST_BINS).2, |bin| bin.error)),
            broken: bins
                .iter()
                .enumerate()
                .filter(|(_, bin)| bin.broken)
                .map(|(index, _)| (x(index) + x(index + 1)) / 2.0)
                .collect(),
            x_ticks: (first.next_multiple_of(tick)..first + span)
                .step_by(tick as usize)
                .map(|at| (WIDTH * ((at - first) as f32 + 0.5) / span as f32, at))
                .collect(),
            y_ticks: decades
                .map(|power| {
                    (
                        y(10_f32.powi(power)),
                        if power.abs() < 3 {
                            10_f64.powi(power).to_string()
                        } else {
                            format!("1e{power}")
                        },
                    )
                })
                .collect(),
            first,
            span,
        }
    }
}

/// Layer against position. Cells at the noise are left out.
pub struct LayerChart {
    pub columns: usize,
    pub last_position: usize,
    pub layers: Vec<usize>,
    /// The column, the row and the heat.
    pub cells: Vec<(usize, usize, f32)>,
}

impl LayerChart {
    pub fn new(map: &LayerMap) -> Option<Self> {
        let columns = map.rows.first()?.ratios.len();
        let cells = map.rows.iter().enumerate().flat_map(|(row, layer)| {
            layer
                .ratios
                .iter()
                .enumerate()
                .filter_map(move |(column, ratio)| Some((column, row, heat((*ratio)?))))
        });
        Some(Self {
            columns,
            last_position: columns * map.positions_a_column as usize - 1,
            layers: map.rows.iter().map(|row| row.layer).collect(),
            cells: cells.filter(|&(.., heat)| heat > 0.0).collect(),
        })
    }
}

/// From 0 at 1.5 times the noise to 1 at 30 times.
fn heat(ratio: f32) -> f32 {
    (100.0 * ((ratio / 1.5).ln() / 20_f32.ln()).clamp(0.0, 1.0)).round() / 100.0
}
