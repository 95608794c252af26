//! The measured positions that take part in the verdict: all but those that the user's options skip.

use crate::judge::Point;
use crate::measure::{MeasuredSequence, Measurements, Position, Setup};
use crate::options::Options;
use crate::run::Basis;
use crate::stats::{self, Tally};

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
    /// Its 95% confidence interval, from the low end to the high one.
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

    /// The positions that have no fault such as NaN, and so have an error that can be tested.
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

    /// The mean of a figure over the positions that have it, with an interval.
    ///
    /// Positions of a sequence are not independent, so the interval treats each whole sequence as one cluster. Where
    /// there are few sequences, they are cut into blocks to have more clusters.
    pub fn estimate(&self, figure: impl Fn(&Position) -> Option<f32>) -> Option<Estimate> {
        const ENOUGH_SEQUENCES: usize = 4;
        const BLOCK: usize = 64;
        let cluster_length = if self.sequences().count() >= ENOUGH_SEQUENCES {
            usize::MAX
        } else {
            BLOCK
        };
        let mut clusters = Vec::new();
        for sequence in self.sequences() {
            for rows in sequence.chunks(cluster_length) {
                let cluster: Tally = rows.iter().filter_map(|selected| figure(selected.position)).collect();
                if cluster.count > 0 {
                    clusters.push(cluster);
                }
            }
        }
        Estimate::from_clusters(&clusters)
    }
}

impl Estimate {
    /// For k clusters, the standard error is √(k / (k − 1) × Σ (sum − mean × count)²) over the number of all values.
    /// Fewer than three clusters give no interval.
    fn from_clusters(clusters: &[Tally]) -> Option<Self> {
        const Z_95: f32 = 1.96;
        if clusters.is_empty() {
            return None;
        }
        let all = Tally::of(clusters);
        let mean = all.sum / all.count as f64;
        let mut squares = 0.0;
        for cluster in clusters {
            squares += (cluster.sum - mean * cluster.count as f64).powi(2);
        }
        let freedom = clusters.len() as f64 - 1.0;
        let standard_error = (squares * (freedom + 1.0) / freedom).sqrt() / all.count as f64;
        let half_width = stats::student(Z_95, freedom as f32) * standard_error as f32;
        let mean = mean as f32;
        Some(Self {
            mean,
            interval: (freedom >= 2.0).then_some([mean - half_width, mean + half_width]),
        })
    }
}

fn is_skipped(sequence: &MeasuredSequence, position: &Position, options: &Options) -> bool {
    let index = position.index as usize;
    options.skips(index, sequence.numbered, sequence.token(index))
}
