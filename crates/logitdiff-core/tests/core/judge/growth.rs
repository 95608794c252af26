//! Worse never passes: once a fault keeps a run from passing, it also does so when it is larger or in more places.

use logitdiff_core::internal::{PartialRow, Scores};
use logitdiff_core::{Precision, Run, Verdict, compare};

use super::simulation::*;

/// As multiples of the usual noise of bf16. Smaller faults are near the noise itself: the judge may see one in a part of
/// a run, by its contrast with the rest, and take it for a noisy model where it is everywhere.
const SIZES: [f32; 3] = [12.0, 24.0, 96.0];
const SHARES: [f32; 6] = [0.005, 0.03, 0.15, 0.35, 0.6, 1.0];
const ALL_PLACES: [Places; 4] = [
    Places::Scattered,
    Places::EndOfEachSequence,
    Places::OneSequenceAfterAnother,
    Places::Periodic,
];

#[derive(Debug, Clone, Copy)]
enum Places {
    Scattered,
    EndOfEachSequence,
    OneSequenceAfterAnother,
    Periodic,
}

impl Places {
    /// A position has the fault where this is under the fault's share, so a larger share keeps the smaller one's places.
    fn rank(self, seed: u64, lengths: &[usize], sequence: usize, position: usize) -> f32 {
        let index = lengths[..sequence].iter().sum::<usize>() + position;
        match self {
            Self::Scattered => {
                let mut random = Random(seed);
                (0..=index).map(|_| random.uniform()).last().unwrap()
            }
            Self::EndOfEachSequence => (lengths[sequence] - 1 - position) as f32 / lengths[sequence] as f32,
            Self::OneSequenceAfterAnother => 1.0 - (index + 1) as f32 / lengths.iter().sum::<usize>() as f32,
            // Every 256th position first, then every 128th, and so on.
            Self::Periodic => f32::from((index as u8).wrapping_sub(7).reverse_bits()) / 256.0,
        }
    }
}

fn rows_of(run: &Run) -> Vec<Vec<PartialRow>> {
    let mut sequences = Vec::new();
    for sequence in &run.sequences {
        let Scores::Partial(rows) = &sequence.scores else {
            panic!("not partial")
        };
        sequences.push(
            (0..rows.rows())
                .map(|row| rows.read(row).unwrap().into_owned())
                .collect(),
        );
    }
    sequences
}

fn run_of(logits: &Logits, top: Option<usize>) -> Run {
    top.map_or_else(|| logits.run(), |k| logits.top(k))
}

/// The verdict for each size and share. `noise` is that of the candidate without the fault, over the baseline's.
fn verdicts(seed: u64, noise: f32, top: Option<usize>, has_baseline: bool, places: Places) -> Vec<Vec<Verdict>> {
    let lengths = [96, 64, 64, 32];
    let reference = Logits::new(seed, &lengths, 300);
    let correct = reference.noisy(seed + 100, noise * BF16_NOISE);
    let baselines = Vec::from_iter(has_baseline.then(|| run_of(&reference.noisy(seed + 200, BF16_NOISE), top)));
    let (reference_run, correct_run) = (run_of(&reference, top), run_of(&correct, top));
    let mut grid = Vec::new();
    for size in SIZES {
        // One logprob shows far less than a row does.
        let size = if top == Some(0) { 4.0 * size } else { size };
        let wrong = correct.plus(seed + 300, |_, _, _| size * BF16_NOISE);
        let wrong_rows = top.map(|k| rows_of(&wrong.top(k)));
        let mut line = Vec::new();
        for share in SHARES {
            let is_wrong = |sequence, position| places.rank(seed, &lengths, sequence, position) < share;
            let candidate = match &wrong_rows {
                None => wrong.or(&correct, is_wrong).run(),
                Some(rows) => with_rows(correct_run.clone(), |sequence, position, row| {
                    if is_wrong(sequence, position) {
                        row.clone_from(&rows[sequence][position]);
                    }
                }),
            };
            let report = compare(&reference_run, &candidate, &baselines, &at(Precision::Bf16)).unwrap();
            line.push(report.verdict());
        }
        grid.push(line);
    }
    grid
}

fn assert_worse_never_passes(top: Option<usize>, noises: &[f32]) {
    let mut seed = 0;
    for has_baseline in [true, false] {
        for &noise in noises {
            for places in ALL_PLACES {
                seed += 1;
                let grid = verdicts(seed, noise, top, has_baseline, places);
                let case = format!("seed {seed}, noise {noise}, baseline {has_baseline}, {places:?}: {grid:?}");
                for (size, line) in grid.iter().enumerate() {
                    let Some(first_stopped) = line.iter().position(|verdict| !verdict.passes()) else {
                        panic!("a fault in every position passes. {case}");
                    };
                    let mut worse = grid[size..].iter().flat_map(|line| &line[first_stopped..]);
                    assert!(!worse.any(|verdict| verdict.passes()), "{case}");
                }
            }
        }
    }
}

#[test]
fn in_whole_rows() {
    assert_worse_never_passes(None, &[0.0, 0.2, 1.0]);
}

#[test]
fn in_top_logprobs() {
    assert_worse_never_passes(Some(20), &[0.0, 0.2, 1.0]);
}

#[test]
fn in_lone_logprobs() {
    assert_worse_never_passes(Some(0), &[1.0]);
}

/// Faults with a shape of their own, each at growing sizes and in more and more sequences.
#[test]
fn in_faults_that_are_not_random() {
    type Fault = fn(&mut Vec<f32>, f32);
    let faults: [(&str, Fault); 4] = [
        ("temperature", |row, size| {
            row.iter_mut().for_each(|value| *value *= 1.0 + size / 4.0)
        }),
        ("cap", |row, size| {
            row.iter_mut()
                .for_each(|value| *value = 20.0 / size * (*value * size / 20.0).tanh())
        }),
        ("shard", |row, size| {
            row[448..].iter_mut().for_each(|value| *value += 3.0 * size)
        }),
        ("one id", |row, size| row[7] += 12.0 * size),
    ];
    let trial = Trial::bf16();
    for (name, fault) in faults {
        for has_baseline in [true, false] {
            for size in [1.0, 2.0, 4.0] {
                for sequences in [1, 2, 4] {
                    let wrong = trial.correct.with(|_, _, row| fault(row, size));
                    let candidate = wrong.or(&trial.correct, |sequence, _| sequence < sequences);
                    let report = if has_baseline {
                        trial.judge(&candidate)
                    } else {
                        trial.judge_alone(&candidate)
                    };
                    assert!(!report.verdict().passes(), "{name} of {size} in {sequences}: {report}");
                }
            }
        }
    }
}

#[test]
fn an_error_that_is_loud_after_identical_rows_does_not_set_its_own_level() {
    let reference = Logits::usual(5);
    let after_an_edge = |peak: f32| {
        let size = |position: usize| match position {
            ..60 => 0.0,
            60..68 => peak,
            _ => 1.8,
        };
        let candidate = reference.plus(6, |_, position, random| {
            size(position) * BF16_NOISE * (0.25 * random.normal()).exp()
        });
        compare(&reference.top(20), &candidate.top(20), &[], &at(Precision::Bf16)).unwrap()
    };
    assert_verdict(&after_an_edge(1.8), "noise");
    assert!(!after_an_edge(7.0).verdict().passes());
}
