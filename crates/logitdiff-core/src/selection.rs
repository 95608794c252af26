//! The measured positions that take part in the verdict.

use crate::judge::Point;
use crate::measure::{MeasuredSequence, Measurements, Position, Setup};
use crate::options::Options;
use crate::run::Basis;
use crate::stats;

pub struct Selection<'a> {
    pub rows: Vec<Selected<'a>>,
    pub measurements: &'a Measurements,
    pub options: &'a Options,
}

/// A position, with its indices in the measurements.
#[derive(Clone, Copy)]
pub struct Selected<'a> {
    pub sequence: u32,
    pub row: u32,
    pub position: &'a Position,
}

/// A mean over positions.
pub struct Estimate {
    pub mean: f32,
    /// 95%, from the low end to the high one.
    pub interval: Option<[f32; 2]>,
}

impl<'a> Selection<'a> {
    pub fn new(measurements: &'a Measurements, options: &'a Options) -> Self {
        let mut rows = Vec::new();
        for (sequence, measured) in (0..).zip(&measurements.sequences) {
            for (row, position) in (0..).zip(&measured.positions) {
                if !is_skipped(measured, position, options) {
                    rows.push(Selected {
                        sequence,
                        row,
                        position,
                    });
                }
            }
        }
        Self {
            rows,
            measurements,
            options,
        }
    }

    pub fn setup(&self) -> &'a Setup {
        &self.measurements.setup
    }

    pub fn basis(&self) -> Basis {
        self.setup().basis
    }

    pub fn positions(&self) -> impl Iterator<Item = &'a Position> + Clone {
        self.rows.iter().map(|selected| selected.position)
    }

    /// Those without NaN or the like.
    pub fn sound(&self) -> impl Iterator<Item = &'a Position> + Clone {
        self.positions().filter(|position| position.fault.is_none())
    }

    /// The positions that the user left out.
    pub fn skipped(&self) -> impl Iterator<Item = &'a Position> {
        self.measurements.sequences.iter().flat_map(|sequence| {
            sequence
                .positions
                .iter()
                .filter(|position| is_skipped(sequence, position, self.options))
        })
    }

    pub fn is_identical(&self) -> bool {
        self.positions().all(|position| position.identical)
    }

    pub fn sequences(&self) -> impl Iterator<Item = &[Selected<'a>]> {
        self.rows.chunk_by(|a, b| a.sequence == b.sequence)
    }

    pub fn position(&self, point: &Point) -> &'a Position {
        &self.sequence(point).positions[point.row as usize]
    }

    pub fn sequence(&self, point: &Point) -> &'a MeasuredSequence {
        &self.measurements.sequences[point.sequence as usize]
    }

    /// The number, in the reference, of the measured sequence with this index.
    pub fn sequence_number(&self, sequence: u32) -> usize {
        self.measurements.sequences[sequence as usize].index
    }

    /// The mean of a figure. Positions of a sequence are not independent, so whole sequences are the units of its
    /// interval. Where there are few, they are cut into blocks.
    pub fn estimate(&self, figure: impl Fn(&Position) -> Option<f32>) -> Option<Estimate> {
        const ENOUGH_SEQUENCES: usize = 4;
        const BLOCK: usize = 64;
        const Z_95: f32 = 1.96;
        let block = if self.sequences().count() >= ENOUGH_SEQUENCES {
            usize::MAX
        } else {
            BLOCK
        };
        let mut units = Vec::new();
        for rows in self.sequences().flat_map(|rows| rows.chunks(block)) {
            let mut unit = Unit::default();
            for value in rows.iter().filter_map(|selected| figure(selected.position)) {
                unit.sum += f64::from(value);
                unit.count += 1.0;
            }
            if unit.count > 0.0 {
                units.push(unit);
            }
        }
        let all = units.iter().copied().reduce(|a, b| Unit {
            sum: a.sum + b.sum,
            count: a.count + b.count,
        })?;
        let mean = all.sum / all.count;
        let freedom = units.len() as f64 - 1.0;
        let scatter: f64 = units.iter().map(|unit| (unit.sum - mean * unit.count).powi(2)).sum();
        let standard_error = (scatter * (freedom + 1.0) / freedom).sqrt() / all.count;
        let reach = stats::student(Z_95, freedom as f32) * standard_error as f32;
        let mean = mean as f32;
        Some(Estimate {
            mean,
            interval: (freedom >= 2.0).then_some([mean - reach, mean + reach]),
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Unit {
    sum: f64,
    count: f64,
}

fn is_skipped(sequence: &MeasuredSequence, position: &Position, options: &Options) -> bool {
    let index = position.index as usize;
    options.skips(index, sequence.numbered, sequence.token(index))
}
