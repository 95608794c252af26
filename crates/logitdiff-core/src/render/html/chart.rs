//! The two charts of a comparison's page: error against position, and layer against position.

use super::axes::{Axes, Axis, HEIGHT, Scale, WIDTH};
use super::plot::draw_to;
use crate::report::trace::{Bin, Trace};
use crate::verdict::LayerMap;

const MOST_BINS: u32 = 450;
/// The vertical axis stays within these, and spans at least a factor of 100.
const SMALLEST_ERROR: f32 = 1e-12;
const LARGEST_ERROR: f32 = 1e12;
/// Where the axis starts if no position has a figure.
const DEFAULT_SMALLEST_ERROR: f32 = 0.02;

/// Error against position on a logarithmic scale, over the noise. The strings are SVG paths.
pub struct Chart {
    pub axes: Axes,
    pub noise: String,
    pub error: String,
    /// The error that is left with a diagnosis's mistakes replayed, or nothing.
    pub replayed: String,
    /// The x of each bin that holds NaN or infinity.
    pub non_finite: Vec<f32>,
    /// The first position and the number of positions, by which the page's script turns a click into a position.
    pub first: u32,
    pub span: u32,
}

impl Chart {
    pub fn new(trace: &Trace, replayed: Option<&Trace>) -> Self {
        let binned = trace.bins(MOST_BINS);
        let bins = &binned.bins;
        let (first, span) = (binned.first_position, binned.positions_a_bin * bins.len() as u32);
        // Each position is one unit wide, with its label in its middle.
        let axes = Axes {
            across: Axis::new(Scale::Positions, first as f32 - 0.5, (first + span) as f32 - 0.5),
            up: error_axis(bins),
        };

        let mut noise = staircase(&axes, bins, |bin| bin.noise);
        if let Some(start) = bins.iter().position(|bin| bin.has_figures) {
            // Down to the axis and back along it, so that the area can be filled.
            noise += &format!("V{HEIGHT}H{:.1}Z", left_edge(start, bins));
        }
        let mut non_finite = Vec::new();
        for (index, bin) in bins.iter().enumerate() {
            if bin.has_non_finite {
                non_finite.push((left_edge(index, bins) + left_edge(index + 1, bins)) / 2.0);
            }
        }
        let replayed = match replayed {
            Some(trace) => staircase(&axes, &trace.bins(MOST_BINS).bins, |bin| bin.error),
            None => String::new(),
        };
        Self {
            error: staircase(&axes, bins, |bin| bin.error),
            axes,
            noise,
            replayed,
            non_finite,
            first,
            span,
        }
    }
}

fn error_axis(bins: &[Bin]) -> Axis {
    let (mut smallest, mut largest) = (f32::INFINITY, 0.0_f32);
    for bin in bins {
        if bin.has_figures {
            // Half the noise, so that its area shows everywhere.
            smallest = smallest.min(bin.noise / 2.0);
            largest = largest.max(bin.error).max(bin.noise);
        }
    }
    if smallest.is_infinite() {
        smallest = DEFAULT_SMALLEST_ERROR;
    }
    let smallest = smallest.max(SMALLEST_ERROR);
    // The axis rounds both ends outwards, which makes a factor of 100 of this one of 10.
    let largest = largest.max(10.1 * smallest).min(LARGEST_ERROR);
    Axis::new(Scale::Logarithmic, smallest, largest)
}

fn left_edge(index: usize, bins: &[Bin]) -> f32 {
    WIDTH * index as f32 / bins.len() as f32
}

/// A path that is level within each bin.
fn staircase(axes: &Axes, bins: &[Bin], figure: fn(&Bin) -> f32) -> String {
    let mut path = String::new();
    for (index, bin) in bins.iter().enumerate() {
        if bin.has_figures {
            draw_to(&mut path, left_edge(index, bins), axes.y(figure(bin)));
            path += &format!("H{:.1}", left_edge(index + 1, bins));
        }
    }
    path
}

/// Layer against position. Cells at the noise are left out.
pub struct LayerChart {
    pub columns: usize,
    pub last_position: usize,
    pub layers: Vec<usize>,
    /// The column, the row and the opacity.
    pub cells: Vec<(usize, usize, f32)>,
}

impl LayerChart {
    pub fn new(map: &LayerMap) -> Option<Self> {
        let columns = map.rows.first()?.ratios.len();
        let (mut layers, mut cells) = (Vec::new(), Vec::new());
        for (row, layer) in map.rows.iter().enumerate() {
            layers.push(layer.layer);
            for (column, ratio) in layer.ratios.iter().enumerate() {
                let opacity = ratio.map_or(0.0, opacity);
                if opacity > 0.0 {
                    cells.push((column, row, opacity));
                }
            }
        }
        Some(Self {
            columns,
            last_position: columns * map.positions_a_column as usize - 1,
            layers,
            cells,
        })
    }
}

/// From 0 at 1.5 times the noise to 1 at 30 times, in hundredths.
fn opacity(ratio: f32) -> f32 {
    let share = (ratio / 1.5).ln() / 20_f32.ln();
    (100.0 * share.clamp(0.0, 1.0)).round() / 100.0
}
