//! Fetches the rows of one position from every run.

use super::kernel::{Difference, Sketcher, TOP};
use super::row::{Request, Row};
use crate::align::{Alignment, Pair, Placed};
use crate::options::Options;
use crate::run::golden::Record;
use crate::run::{Basis, Run};
use logitdiff_files::Result;

pub struct Reader<'a> {
    pub alignment: &'a Alignment<'a>,
    pub options: &'a Options,
    /// Where a run is a golden.
    pub sketcher: Option<Sketcher>,
    pub sketch_width: usize,
}

/// A thread's rows, kept from one position to the next.
#[derive(Default)]
pub struct Buffers {
    pub reference: Vec<f32>,
    pub candidate: Vec<f32>,
    pub baselines: Vec<Vec<f32>>,
}

/// A run's row, and whether the token that followed it is the reference's.
pub struct Counterpart<'a> {
    pub row: Row<'a>,
    pub same_next: bool,
    /// From the reference, where both rows are dense.
    pub difference: Option<Difference>,
}

impl<'a> Reader<'a> {
    pub fn new(alignment: &'a Alignment, options: &'a Options) -> Self {
        let sketcher = alignment.golden_width().map(Sketcher::new);
        Self {
            alignment,
            options,
            sketcher,
            sketch_width: alignment.sketch_width(),
        }
    }

    pub fn basis(&self) -> Basis {
        self.alignment.basis
    }

    pub fn reference<'b>(&'b self, pair: &Pair, position: usize, buffer: &'b mut Vec<f32>) -> Result<Row<'b>> {
        self.row(
            &self.alignment.reference,
            pair.reference,
            position,
            pair.token(position + 1),
            TOP,
            buffer,
        )
    }

    pub fn candidate<'b>(&'b self, pair: &Pair, position: usize, buffer: &'b mut Vec<f32>) -> Result<Counterpart<'b>> {
        let own_next = pair
            .parting
            .filter(|parting| parting.index == position + 1)
            .map(|parting| parting.other_token);
        let next = own_next.or(pair.token(position + 1));
        let row = self.row(
            &self.alignment.candidate,
            pair.candidate,
            position,
            next,
            self.others_top(),
            buffer,
        )?;
        Ok(Counterpart {
            row,
            same_next: own_next.is_none(),
            difference: None,
        })
    }

    /// The rows of the baselines that share the reference's context here.
    pub fn baselines<'b>(
        &'b self,
        pair: &Pair,
        position: usize,
        buffers: &'b mut Vec<Vec<f32>>,
    ) -> Result<Vec<Counterpart<'b>>> {
        buffers.resize(pair.baselines.len(), Vec::new());
        let mut rows = Vec::new();
        for ((run, placed), buffer) in self.alignment.baselines.iter().zip(&pair.baselines).zip(buffers) {
            if let Some((placed, overlap)) = placed
                .as_ref()
                .filter(|(_, overlap)| overlap.positions.contains(&position))
            {
                let same_next = overlap.parting.is_none_or(|parting| parting.index != position + 1);
                let next = pair.token(position + 1).filter(|_| same_next);
                rows.push(Counterpart {
                    row: self.row(run, *placed, position, next, self.others_top(), buffer)?,
                    same_next,
                    difference: None,
                });
            }
        }
        Ok(rows)
    }

    /// The record that holds a golden's own noise floor, unless baselines were given in its place.
    pub fn stored_floor(&self, pair: &Pair, position: usize) -> Result<Option<Record>> {
        let records = self
            .alignment
            .stored_floor()
            .map(|floor| floor.records[pair.reference.sequence].as_ref());
        records
            .map(|records| Record::read(records, position - pair.reference.first_row))
            .transpose()
    }

    /// A dense row's top entries are found while it is set against the reference's, at less cost.
    fn others_top(&self) -> usize {
        if self.basis() == Basis::Dense { 0 } else { TOP }
    }

    fn row<'b>(
        &self,
        run: &'b Run,
        placed: Placed,
        position: usize,
        next: Option<u32>,
        top: usize,
        buffer: &'b mut Vec<f32>,
    ) -> Result<Row<'b>> {
        let paired = self.basis() == Basis::Dense;
        let request = Request {
            row: position - placed.first_row,
            next,
            width: self.alignment.width.unwrap_or(0),
            top,
            paired,
        };
        Row::read(&run.sequences[placed.sequence].scores, request, buffer).map_err(|error| error.in_file(&run.name))
    }
}
