//! The points that the judge sees of a batch: about 100,000 at the most, whatever its size.
//!
//! In a small batch a point is one token. In a larger one it is the geometric mean of up to 32 neighbouring tokens'
//! errors. That scatters less than one token's error, so the judge needs less margin, and finds faults that it would
//! miss in a sample of single tokens. Longer blocks would blur short responses, so beyond that size the core's
//! screening chooses some passages. For example, a million tokens with an error make 100,000 points of 10 tokens each.
//! Of ten million, the judge sees about 3.2 million, in points of 32.
//!
//! Only the judge is spared the rest. The search for the wrong part, and the metrics, use all tokens.

use std::ops::Range;

use super::errors::Errors;
use logitdiff_core::internal::judge::{Point, Reading, Sample, TestSettings};
use logitdiff_core::internal::screening::{Levels, PassageSigns, choose_passages, cut_into_passages};
use logitdiff_core::internal::stats::Tally;

const MOST_POINTS: usize = 100_000;
const LONGEST_BLOCK: usize = 32;

pub struct Screened<'a> {
    errors: &'a Errors<'a>,
    /// Each is the index of a response, and a range of its tokens.
    passages: Vec<(usize, Range<usize>)>,
    /// How many tokens make one point.
    pub block: usize,
    /// The logarithms of the errors in those passages, and in all of the responses.
    kept: Tally,
    all: Tally,
}

impl<'a> Screened<'a> {
    pub fn new(errors: &'a Errors<'a>, responses: &[usize]) -> Self {
        let all = errors.level_of(responses);
        let block = all.count.div_ceil(MOST_POINTS).clamp(1, LONGEST_BLOCK);
        let (mut passages, mut signs) = (Vec::new(), Vec::new());
        let mut logs = Vec::new();
        for &response in responses {
            for tokens in cut_into_passages(0..errors.batch.responses[response].tokens.len()) {
                logs.clear();
                logs.extend(errors.in_passage(response, tokens.clone()).map(|(_, log)| log));
                let levels = Levels::of(&logs);
                signs.push(PassageSigns {
                    length: logs.len(),
                    signs: [levels.whole, levels.worst_window],
                });
                passages.push((response, tokens));
            }
        }

        let mut screened = Self {
            errors,
            passages: Vec::new(),
            kept: Tally::default(),
            block,
            all,
        };
        for ((response, tokens), is_kept) in passages.into_iter().zip(choose_passages(&signs, MOST_POINTS * block)) {
            if is_kept {
                screened
                    .kept
                    .extend(errors.in_passage(response, tokens.clone()).map(|(_, log)| log));
                screened.passages.push((response, tokens));
            }
        }
        screened
    }

    /// The ratio of the kept tokens' error to all tokens'. It is off 1 by chance, and because the worst are kept.
    pub fn bias(&self) -> f32 {
        if self.kept.count == self.all.count {
            return 1.0;
        }
        (self.kept.mean() - self.all.mean()).exp()
    }

    /// One point for each block, with its error beside `noise`. A point's sequence is the index of its response.
    pub fn sample(&self, noise: f32, mut settings: TestSettings) -> Sample {
        let mut points = Vec::new();
        for (response, tokens) in &self.passages {
            let logs: Vec<(u32, f32)> = self.errors.in_passage(*response, tokens.clone()).collect();
            for block in logs.chunks(self.block) {
                let (position, _) = block[0];
                let level: Tally = block.iter().map(|&(_, log)| log).collect();
                points.push(Point {
                    sequence: *response as u32,
                    row: position,
                    position,
                    // Single tokens have a test of their own, in nats.
                    excused_up_to: Some(f32::INFINITY),
                    rms: Reading::new(level.mean().exp(), noise),
                    ..Point::default()
                });
            }
        }
        settings.run_size_over_sample = self.all.count.max(1) as f32 / self.kept.count.max(1) as f32;
        Sample { points, settings }
    }
}
