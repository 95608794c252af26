//! Made-up logits with the traits of real ones: a few tokens far in the lead, and noise whose size varies with the
//! text and by chance.

use std::sync::Arc;

use logitdiff_core::internal::{Logprob, PartialRow, Scores};
use logitdiff_core::{Options, Precision, Report, Run, compare};
use serde_json::Value;

pub struct Random(pub u64);

impl Random {
    pub fn uniform(&mut self) -> f32 {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        ((self.0 >> 41) as f32 + 0.5) / (1 << 23) as f32
    }

    pub fn normal(&mut self) -> f32 {
        (-2.0 * self.uniform().ln()).sqrt() * (std::f32::consts::TAU * self.uniform()).cos()
    }
}

pub const BF16_NOISE: f32 = 0.05;
pub const FP32_NOISE: f32 = 4e-6;

#[derive(Clone)]
pub struct Logits {
    pub tokens: Vec<Vec<u32>>,
    /// By sequence, position and id.
    pub rows: Vec<Vec<Vec<f32>>>,
}

impl Logits {
    pub fn new(seed: u64, lengths: &[usize], vocabulary: usize) -> Self {
        let mut random = Random(seed);
        let (mut tokens, mut rows) = (Vec::new(), Vec::new());
        for &length in lengths {
            let id = |random: &mut Random| (random.uniform() * vocabulary as f32) as usize;
            let ids: Vec<usize> = (0..=length).map(|_| id(&mut random)).collect();
            let row = |&next: &usize| {
                let mut row: Vec<f32> = (0..vocabulary).map(|_| 3.0 * random.normal()).collect();
                for favourite in [next, id(&mut random), id(&mut random)] {
                    row[favourite] = 13.0 + 2.0 * random.normal();
                }
                row
            };
            rows.push(ids[1..].iter().map(row).collect());
            tokens.push(ids[..length].iter().map(|&id| id as u32).collect());
        }
        Self { tokens, rows }
    }

    pub fn usual(seed: u64) -> Self {
        Self::new(seed, &[128, 128, 96, 48], 512)
    }

    /// `change` gets the sequence, the position and the row.
    pub fn with(&self, mut change: impl FnMut(usize, usize, &mut Vec<f32>)) -> Self {
        let mut changed = self.clone();
        for (sequence, rows) in changed.rows.iter_mut().enumerate() {
            rows.iter_mut()
                .enumerate()
                .for_each(|(position, row)| change(sequence, position, row));
        }
        changed
    }

    pub fn map(&self, change: impl Fn(f32) -> f32) -> Self {
        self.with(|_, _, row| row.iter_mut().for_each(|value| *value = change(*value)))
    }

    /// Adds random error whose RMS `size` gives for each sequence and position.
    pub fn plus(&self, seed: u64, mut size: impl FnMut(usize, usize, &mut Random) -> f32) -> Self {
        let mut random = Random(seed ^ 0x5eed_0000);
        self.with(|sequence, position, row| {
            let size = size(sequence, position, &mut random);
            row.iter_mut().for_each(|value| *value += size * random.normal());
        })
    }

    /// Noise as a dense model has it: loud at position 0, and varying with the token and by chance.
    pub fn noisy(&self, seed: u64, size: f32) -> Self {
        self.plus(seed, |sequence, position, random| {
            let by_token = Random(u64::from(self.tokens[sequence][position]) * 7919).normal();
            size * (0.2 * by_token + 0.13 * random.normal()).exp() * if position == 0 { 3.0 } else { 1.0 }
        })
    }

    /// These rows where `is_own` says so for a sequence and a position, and those of `other` elsewhere.
    pub fn or(&self, other: &Self, is_own: impl Fn(usize, usize) -> bool) -> Self {
        self.with(|sequence, position, row| {
            if !is_own(sequence, position) {
                row.clone_from(&other.rows[sequence][position]);
            }
        })
    }

    pub fn cut(&self, sequence: usize, length: usize) -> Self {
        let mut cut = self.clone();
        cut.tokens[sequence].truncate(length);
        cut.rows[sequence].truncate(length);
        cut
    }

    pub fn in_bf16(&self) -> Self {
        self.map(|value| half::bf16::from_f32(value).to_f32())
    }

    pub fn run(&self) -> Run {
        let sequences = self
            .tokens
            .iter()
            .zip(&self.rows)
            .map(|(tokens, rows)| (tokens.clone(), rows.concat()));
        Run::from_logits("simulated", self.rows[0][0].len(), sequences).unwrap()
    }

    /// Only the `k` best logprobs of each row, and the actual token's.
    pub fn top(&self, k: usize) -> Run {
        let mut run = self.run();
        for ((sequence, rows), tokens) in run.sequences.iter_mut().zip(&self.rows).zip(&self.tokens) {
            let partial = |(row, &next): (&Vec<f32>, &u32)| {
                let row = log_softmax(row);
                let mut top: Vec<(u32, f32)> = (0..).zip(row.iter().copied()).collect();
                top.sort_by(|a, b| b.1.total_cmp(&a.1));
                top.truncate(k);
                PartialRow {
                    actual: Some(Logprob::Exact(row[next as usize])),
                    top,
                    step: 0.0,
                }
            };
            sequence.scores = Scores::Partial(Arc::new(rows.iter().zip(&tokens[1..]).map(partial).collect::<Vec<_>>()));
        }
        run
    }
}

/// Changes every row of a run of top logprobs. `change` gets the sequence, the position and the row.
pub fn with_rows(mut run: Run, mut change: impl FnMut(usize, usize, &mut PartialRow)) -> Run {
    for (index, sequence) in run.sequences.iter_mut().enumerate() {
        let Scores::Partial(rows) = &sequence.scores else {
            panic!("not partial")
        };
        let mut rows: Vec<PartialRow> = (0..rows.rows())
            .map(|row| rows.read(row).unwrap().into_owned())
            .collect();
        rows.iter_mut()
            .enumerate()
            .for_each(|(position, row)| change(index, position, row));
        sequence.scores = Scores::Partial(Arc::new(rows));
    }
    run
}

pub fn add_to_logprobs(row: &mut PartialRow, offset: f32) {
    row.top.iter_mut().for_each(|(_, logprob)| *logprob += offset);
    row.actual = row
        .actual
        .and_then(Logprob::exact)
        .map(|logprob| Logprob::Exact(logprob + offset));
}

pub fn renormalise(row: &mut PartialRow) {
    add_to_logprobs(row, -row.top.iter().map(|(_, logprob)| logprob.exp()).sum::<f32>().ln());
}

pub fn log_softmax(row: &[f32]) -> Vec<f32> {
    let log_sum = row.iter().map(|&value| f64::from(value).exp()).sum::<f64>().ln();
    row.iter().map(|&value| (f64::from(value) - log_sum) as f32).collect()
}

pub fn options(json: Value) -> Options {
    serde_json::from_value(json).unwrap()
}

pub fn at(precision: Precision) -> Options {
    options(serde_json::json!({ "precision": precision }))
}

/// A reference, a baseline and a correct candidate.
pub struct Trial {
    pub reference: Logits,
    pub baseline: Logits,
    pub correct: Logits,
    pub precision: Precision,
}

impl Trial {
    pub fn new(seed: u64, precision: Precision) -> Self {
        let size = if precision == Precision::Fp32 {
            FP32_NOISE
        } else {
            BF16_NOISE
        };
        let reference = Logits::usual(seed);
        Self {
            baseline: reference.noisy(2 * seed + 100, size),
            correct: reference.noisy(2 * seed + 101, size),
            reference,
            precision,
        }
    }

    pub fn bf16() -> Self {
        Self::new(1, Precision::Bf16)
    }

    pub fn judge(&self, candidate: &Logits) -> Report {
        self.judge_with(candidate, &at(self.precision))
    }

    pub fn judge_with(&self, candidate: &Logits, options: &Options) -> Report {
        compare(&self.reference.run(), &candidate.run(), &[self.baseline.run()], options).unwrap()
    }

    pub fn judge_runs(&self, candidate: &Run, baseline: &Logits) -> Report {
        compare(&self.reference.run(), candidate, &[baseline.run()], &at(self.precision)).unwrap()
    }

    pub fn judge_alone(&self, candidate: &Logits) -> Report {
        compare(&self.reference.run(), &candidate.run(), &[], &at(self.precision)).unwrap()
    }
}

pub fn json(report: &Report) -> Value {
    serde_json::from_str(&report.to_json()).unwrap()
}

pub fn patterns(report: &Report) -> Vec<String> {
    json(report)["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["pattern"].as_str().unwrap().to_owned())
        .collect()
}

/// The terminal report on one line, so that a phrase is found wherever it wraps.
pub fn text(report: &Report) -> String {
    report.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_in_doubt(report: &Report, reason: &str) {
    assert_verdict(report, "inconclusive");
    assert!(report.summary().contains(reason), "no {reason:?} in\n{report}");
}

#[track_caller]
pub fn assert_verdict(report: &Report, verdict: &str) {
    assert_eq!(report.verdict().to_string(), verdict, "\n{report}");
}
