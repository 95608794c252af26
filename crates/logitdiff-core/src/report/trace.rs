//! Each position's figures, for the plots, the coloured text and the export.

use std::collections::HashMap;

use serde_json::json;

use super::body::{Token, WorstPosition};
use crate::judge::Sample;
use crate::measure::kernel::Entry;
use crate::measure::{MeasuredSequence, Measurements, Position, RowFigures};
use crate::run::SPELLED_TOKEN_BIT;
use crate::stats;
use logitdiff_files::printing::token_text;

const WORST_POSITIONS: usize = 10;

#[derive(Clone)]
pub struct Trace {
    pub sequences: Vec<MeasuredSequence>,
    /// For each position of each sequence, unless it was skipped or holds NaN.
    pub levels: Vec<Vec<Option<Level>>>,
    texts: HashMap<u32, Vec<u8>>,
}

#[derive(Clone, Copy)]
pub struct Level {
    pub noise: f32,
    /// Of the error to the noise here or the typical noise, whichever is larger.
    pub ratio: f32,
}

/// The loudest figures in a band of positions, over all sequences. Taking the largest lets a spike survive.
#[derive(Clone, Copy, Default)]
pub struct Bin {
    pub filled: bool,
    pub broken: bool,
    pub error: f32,
    pub noise: f32,
    pub ratio: f32,
}

impl Trace {
    pub fn new(measurements: Measurements, sample: &Sample, vocabulary: Option<&[Vec<u8>]>) -> Self {
        let Measurements {
            sequences,
            spellings: mut texts,
            ..
        } = measurements;
        let mut levels: Vec<Vec<_>> = sequences
            .iter()
            .map(|sequence| vec![None; sequence.positions.len()])
            .collect();
        let typical = stats::median(sample.points.iter().map(|point| point.rms.net_noise())).unwrap_or(0.0);
        for point in &sample.points {
            let ratio = if point.rms.error > 0.0 {
                point.rms.net_error() / point.rms.net_noise().max(typical)
            } else {
                0.0
            };
            levels[point.sequence as usize][point.row as usize] = Some(Level {
                noise: point.rms.noise,
                ratio: ratio.min(f32::MAX),
            });
        }
        for sequence in sequences.iter().filter(|_| vocabulary.is_some()) {
            let top = sequence
                .positions
                .iter()
                .flat_map(|position| position.reference.top().iter().chain(position.candidate.top()));
            for id in sequence
                .tokens
                .iter()
                .flatten()
                .copied()
                .chain(top.map(|entry| entry.id))
            {
                if let Some(bytes) = vocabulary.and_then(|vocabulary| vocabulary.get(id as usize)) {
                    texts.entry(id).or_insert_with(|| bytes.clone());
                }
            }
        }
        Self {
            sequences,
            levels,
            texts,
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = (&MeasuredSequence, &Position, Option<Level>)> + Clone {
        let sequences = self.sequences.iter().zip(&self.levels);
        sequences.flat_map(|(sequence, levels)| {
            sequence
                .positions
                .iter()
                .zip(levels)
                .map(move |(position, level)| (sequence, position, *level))
        })
    }

    pub fn bytes(&self, id: u32) -> Option<&[u8]> {
        self.texts.get(&id).map(Vec::as_slice)
    }

    /// The first position, how many positions a bin holds, and at most `most` bins.
    pub fn bins(&self, most: u32) -> (u32, u32, Vec<Bin>) {
        let indices = || self.rows().map(|(_, position, _)| position.index);
        let (first, last) = (indices().min().unwrap_or(0), indices().max().unwrap_or(0));
        let width = (last - first) / most + 1;
        let mut bins = vec![Bin::default(); ((last - first) / width + 1) as usize];
        for (_, position, level) in self.rows() {
            let bin = &mut bins[((position.index - first) / width) as usize];
            bin.broken |= position.fault.is_some();
            if let Some(Level { noise, ratio }) = level {
                (bin.error, bin.noise, bin.ratio) = (
                    bin.error.max(position.gap.error),
                    bin.noise.max(noise),
                    bin.ratio.max(ratio),
                );
                bin.filled = true;
            }
        }
        (first, width, bins)
    }

    pub fn worst(&self) -> Vec<WorstPosition> {
        let rank = |position: &Position, level: Option<Level>| match position.fault {
            Some(_) => f32::INFINITY,
            None => level.map_or(0.0, |level| level.ratio),
        };
        let mut rows: Vec<_> = self
            .rows()
            .filter(|&(_, position, level)| rank(position, level) > 0.0)
            .collect();
        rows.sort_by(|a, b| rank(b.1, b.2).total_cmp(&rank(a.1, a.2)));
        let describe = |&(sequence, position, level): &(&MeasuredSequence, &Position, Option<Level>)| WorstPosition {
            sequence: sequence.index,
            position: position.index,
            ratio: level.map(|level| level.ratio),
            kl: position.gap.kl,
            reference: self.tokens(&position.reference),
            candidate: self.tokens(&position.candidate),
            actual: [position.reference.actual, position.candidate.actual],
        };
        rows.iter().take(WORST_POSITIONS).map(describe).collect()
    }

    fn tokens(&self, side: &RowFigures) -> Vec<Token> {
        let token = |entry: &Entry| Token {
            id: (entry.id & SPELLED_TOKEN_BIT == 0).then_some(entry.id),
            text: self.bytes(entry.id).map(token_text),
            logprob: entry.value - side.log_sum,
        };
        side.top().iter().map(token).collect()
    }

    /// A line of JSON for each position.
    pub fn json_lines(&self) -> impl Iterator<Item = String> {
        self.rows().map(|(sequence, position, level)| {
            let (gap, sides) = (&position.gap, [&position.reference, &position.candidate]);
            let agreement = Some(position.agreement).filter(|agreement| agreement.depth > 0);
            let line = json!({
                "sequence": sequence.index,
                "position": position.index,
                "token": sequence.token(position.index as usize).filter(|id| id & SPELLED_TOKEN_BIT == 0),
                "non_finite": position.fault.is_some(),
                "error": gap.error,
                "noise": level.map(|level| level.noise),
                "kl": gap.kl,
                "max_abs_diff": gap.max_abs,
                "max_rel_diff": gap.max_rel,
                "top1_agrees": position.top_agrees(),
                "top1_margin": position.reference.margin(),
                "overlap": agreement.map(|agreement| agreement.overlap()),
                "jaccard": agreement.map(|agreement| agreement.jaccard()),
                "rank_agreement": agreement.map(|agreement| agreement.rank_agreement()),
                "entropy": sides.map(|side| side.entropy),
                "actual_logprob": sides.map(|side| side.actual),
            });
            line.to_string()
        })
    }
}
