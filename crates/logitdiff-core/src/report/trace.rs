//! Each position's figures, for the plots, the coloured text and the export.

use std::collections::HashMap;

use serde_json::json;

use super::body::{Token, WorstPosition};
use crate::judge::Sample;
use crate::measure::{Agreement, MeasuredSequence, Measurements, Position, RowFigures};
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

/// One position beside its noise.
#[derive(Clone, Copy)]
pub struct Level {
    pub noise: f32,
    /// Of the error to the noise here or the typical noise, whichever is larger.
    pub ratio: f32,
}

/// The positions of all sequences, in bins of equal width.
pub struct Bins {
    pub first_position: u32,
    pub positions_a_bin: u32,
    pub bins: Vec<Bin>,
}

/// The largest figures in a range of positions, over all sequences. A mean would hide a single wrong position.
#[derive(Clone, Copy, Default)]
pub struct Bin {
    /// False where every position in it was skipped, holds NaN or was not compared.
    pub has_figures: bool,
    pub has_non_finite: bool,
    pub error: f32,
    pub noise: f32,
    pub ratio: f32,
}

impl Trace {
    /// `vocabulary` gives the bytes of each token id.
    pub fn new(measurements: Measurements, sample: &Sample, vocabulary: Option<&[Vec<u8>]>) -> Self {
        let Measurements {
            sequences,
            spellings: mut texts,
            ..
        } = measurements;
        if let Some(vocabulary) = vocabulary {
            for id in sequences.iter().flat_map(shown_ids) {
                if let Some(bytes) = vocabulary.get(id as usize) {
                    texts.entry(id).or_insert_with(|| bytes.clone());
                }
            }
        }
        Self {
            levels: levels(&sequences, sample),
            sequences,
            texts,
        }
    }

    pub fn position_count(&self) -> usize {
        self.levels.iter().map(Vec::len).sum()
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

    /// At most `most` bins.
    pub fn bins(&self, most: u32) -> Bins {
        let indices = self.rows().map(|(_, position, _)| position.index);
        let (first, last) = (indices.clone().min().unwrap_or(0), indices.max().unwrap_or(0));
        let positions_a_bin = (last - first) / most + 1;
        let mut bins = vec![Bin::default(); ((last - first) / positions_a_bin + 1) as usize];
        for (_, position, level) in self.rows() {
            let bin = &mut bins[((position.index - first) / positions_a_bin) as usize];
            bin.has_non_finite |= position.fault.is_some();
            if let Some(level) = level {
                bin.has_figures = true;
                bin.error = bin.error.max(position.gap.error);
                bin.noise = bin.noise.max(level.noise);
                bin.ratio = bin.ratio.max(level.ratio);
            }
        }
        Bins {
            first_position: first,
            positions_a_bin,
            bins,
        }
    }

    /// Rows that are not finite, and then those furthest above their noise.
    pub fn worst(&self) -> Vec<WorstPosition> {
        let mut ranked = Vec::new();
        for (sequence, position, level) in self.rows() {
            let badness = match level {
                _ if position.fault.is_some() => f32::INFINITY,
                Some(level) => level.ratio,
                None => 0.0,
            };
            if badness > 0.0 {
                ranked.push((badness, sequence, position, level));
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.truncate(WORST_POSITIONS);

        let mut worst = Vec::new();
        for (_, sequence, position, level) in ranked {
            worst.push(WorstPosition {
                sequence: sequence.index,
                position: position.index,
                ratio: level.map(|level| level.ratio),
                kl: position.gap.kl,
                reference: self.top_tokens(&position.reference),
                candidate: self.top_tokens(&position.candidate),
                actual: [position.reference.actual, position.candidate.actual],
            });
        }
        worst
    }

    fn top_tokens(&self, row: &RowFigures) -> Vec<Token> {
        let mut tokens = Vec::new();
        for entry in row.top() {
            tokens.push(Token {
                id: real_id(entry.id),
                text: self.bytes(entry.id).map(token_text),
                logprob: entry.value - row.log_sum,
            });
        }
        tokens
    }

    /// A line of JSON for each position.
    pub fn json_lines(&self) -> String {
        let mut lines = String::new();
        for (sequence, position, level) in self.rows() {
            let (gap, reference, candidate) = (&position.gap, &position.reference, &position.candidate);
            let agreement = (position.agreement.depth > 0).then_some(position.agreement);
            let line = json!({
                "sequence": sequence.index,
                "position": position.index,
                "token": sequence.token(position.index as usize).and_then(real_id),
                "non_finite": position.fault.is_some(),
                "error": gap.error,
                "noise": level.map(|level| level.noise),
                "kl": gap.kl,
                "max_abs_diff": gap.max_abs,
                "max_rel_diff": gap.max_rel,
                "top1_agrees": position.top_agrees(),
                "top1_margin": reference.margin(),
                "overlap": agreement.map(Agreement::overlap),
                "jaccard": agreement.map(Agreement::jaccard),
                "rank_agreement": agreement.map(Agreement::rank_agreement),
                "entropy": [reference.entropy, candidate.entropy],
                "actual_logprob": [reference.actual, candidate.actual],
            });
            lines += &format!("{line}\n");
        }
        lines
    }
}

fn levels(sequences: &[MeasuredSequence], sample: &Sample) -> Vec<Vec<Option<Level>>> {
    let mut levels = Vec::new();
    for sequence in sequences {
        levels.push(vec![None; sequence.positions.len()]);
    }
    // A position whose noise happens to be tiny would otherwise top the list of the worst.
    let median_noise = stats::median(sample.points.iter().map(|point| point.rms.net_noise())).unwrap_or(0.0);
    for point in &sample.points {
        let ratio = if point.rms.error > 0.0 {
            point.rms.net_error() / point.rms.net_noise().max(median_noise)
        } else {
            0.0
        };
        levels[point.sequence as usize][point.row as usize] = Some(Level {
            noise: point.rms.noise,
            ratio: ratio.min(f32::MAX),
        });
    }
    levels
}

/// The sequence's own tokens, and both runs' top tokens at each of its positions.
fn shown_ids(sequence: &MeasuredSequence) -> Vec<u32> {
    let mut ids: Vec<u32> = sequence.tokens.iter().flatten().copied().collect();
    for position in &sequence.positions {
        for entry in position.reference.top().iter().chain(position.candidate.top()) {
            ids.push(entry.id);
        }
    }
    ids
}

/// None for the stand-in id of a token that a reply gave only as text.
fn real_id(id: u32) -> Option<u32> {
    (id & SPELLED_TOKEN_BIT == 0).then_some(id)
}
