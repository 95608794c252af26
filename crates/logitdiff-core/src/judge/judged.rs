use super::sample::{Point, Reading};
use super::slopes::top_slope;
use crate::Options;
use crate::measure::{MeasuredSequence, Measurements, Position};
use crate::run::Basis;

/// The positions that take part in the verdict, with their indices in the measurements.
pub struct Judged<'a> {
    pub rows: Vec<(u32, u32, &'a Position)>,
    pub measurements: &'a Measurements,
    pub options: &'a Options,
}

/// Whether the user left this position out of the verdict.
pub fn is_skipped(sequence: &MeasuredSequence, position: &Position, options: &Options) -> bool {
    (options.skip_first_token && position.index == 0 && sequence.numbered)
        || sequence.token(position.index as usize).is_some_and(|token| options.ignore_token_ids.contains(&token))
}

impl<'a> Judged<'a> {
    pub fn new(measurements: &'a Measurements, options: &'a Options) -> Self {
        let rows = (0..).zip(&measurements.sequences).flat_map(|(ordinal, sequence)| {
            let kept = (0..).zip(&sequence.positions).filter(|(_, position)| !is_skipped(sequence, position, options));
            kept.map(move |(row, position)| (ordinal, row, position))
        });
        Self { rows: rows.collect(), measurements, options }
    }

    pub fn positions(&self) -> impl Iterator<Item = &'a Position> + Clone {
        self.rows.iter().map(|&(_, _, position)| position)
    }

    /// Those without NaN or the like.
    pub(super) fn sound(&self) -> impl Iterator<Item = &'a Position> + Clone {
        self.positions().filter(|position| position.fault.is_none())
    }

    pub fn position(&self, point: &Point) -> &'a Position {
        &self.sequence(point).positions[point.row as usize]
    }

    pub fn sequence(&self, point: &Point) -> &'a MeasuredSequence {
        &self.measurements.sequences[point.sequence as usize]
    }

    pub fn basis(&self) -> Basis {
        self.measurements.setup.basis
    }

    /// Whether there is nothing but position 0, as with an encoder, so that it is nothing special.
    pub(super) fn all_first(&self) -> bool {
        self.positions().all(|position| position.index == 0)
    }

    /// A row as a point that has no readings yet.
    pub(super) fn point(&self, &(ordinal, row, position): &(u32, u32, &Position), all_first: bool) -> Point {
        let sequence = &self.measurements.sequences[ordinal as usize];
        Point {
            sequence: ordinal,
            row,
            position: position.index,
            first: position.index == 0 && sequence.numbered && !all_first,
            generated: sequence.generated_from.is_some_and(|from| position.index as usize >= from),
            excused: false,
            scale: self.scale(position),
            spread: position.spread,
            entries: position.entries,
            slope: position.gap.slope,
            top: top_slope(position),
            error: Reading::default(),
            peak: Reading::default(),
        }
    }
}
