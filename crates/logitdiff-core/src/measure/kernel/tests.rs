//! Holds the vector kernel, at every level that this processor has, to plain formulas in f64.

use fearless_simd::Level;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::difference::difference_at;
use super::summary::summarise_at;
use super::top::top_entries_at;
use super::{Difference, Sketcher, Summary};

fn levels() -> Vec<Level> {
    let mut levels = vec![Level::new(), Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx2().map(Level::Avx2));
    levels.dedup_by_key(|level| format!("{level:?}"));
    levels
}

fn summary_at(level: Level, row: &[f32]) -> Summary {
    let mut summary = Summary {
        top: top_entries_at(level, row, 10),
        ..Summary::default()
    };
    summarise_at(level, row, &mut summary);
    summary
}

fn compared(level: Level, rows: [&[f32]; 2], exact: Option<[&[f64]; 2]>) -> (Difference, [Summary; 2]) {
    let mut summaries = rows.map(|row| Summary {
        top: top_entries_at(level, row, 10),
        ..Summary::default()
    });
    (
        difference_at(
            level,
            rows,
            exact,
            summaries.each_mut(),
            super::Wanted {
                rtol: 0.0,
                extras: true,
            },
        ),
        summaries,
    )
}

fn log_softmax(row: &[f64]) -> Vec<f64> {
    let best = row.iter().copied().fold(f64::MIN, f64::max);
    let log_sum = row.iter().map(|value| (value - best).exp()).sum::<f64>().ln();
    row.iter().map(|value| value - best - log_sum).collect()
}

/// Every term is positive in this form, so f64 keeps a tiny KL.
fn plain_kl(reference: &[f64], other: &[f64]) -> f64 {
    let pairs = log_softmax(reference)
        .into_iter()
        .zip(log_softmax(other))
        .filter(|(p, _)| p.is_finite());
    pairs
        .map(|(p, q)| {
            if q - p < 1.0 {
                p.exp() * ((q - p).exp_m1() - (q - p))
            } else {
                q.exp() - p.exp() * (1.0 + q - p)
            }
        })
        .sum()
}

fn wide(row: &[f32]) -> Vec<f64> {
    row.iter().map(|&value| value.into()).collect()
}

#[track_caller]
fn assert_close(found: impl Into<f64>, expected: f64, relative: f64, absolute: f64) {
    let found = found.into();
    assert!(
        (found - expected).abs() <= relative * expected.abs() + absolute,
        "{found} is not {expected}"
    );
}

prop_compose! {
    /// Logits, and others that differ by an offset and by errors of any size. Some ids are masked on both sides.
    fn rows()(
        draws in prop::collection::vec((-1.0..1.0_f32, -1.0..1.0_f32), 2..4500),
        spread in 0.5..20.0_f32,
        level in prop::sample::select(vec![0.0, -100.0, 8.0]),
        offset in prop::sample::select(vec![0.0, -23.7]),
        error in -6.0..2.2_f32,
        masks in any::<bool>(),
    ) -> [Vec<f32>; 2] {
        let masked = |id: usize, value: f32| if masks && id % 4200 == 7 { f32::NEG_INFINITY } else { value };
        let reference: Vec<f32> = draws.iter().enumerate().map(|(id, draw)| masked(id, level + spread * draw.0)).collect();
        let other = reference.iter().zip(&draws).map(|(value, draw)| value + offset + 10_f32.powf(error) * draw.1).collect();
        [reference, other]
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn differences_match_f64([reference, other] in rows()) {
        let (left, right) = (wide(&reference), wide(&other));
        let differences: Vec<f64> = left.iter().zip(&right).map(|(l, r)| r - l).filter(|d| d.is_finite()).collect();
        let mean = differences.iter().sum::<f64>() / differences.len() as f64;
        let error = (differences.iter().map(|d| (d - mean).powi(2)).sum::<f64>() / differences.len() as f64).sqrt();
        let max_abs = differences.iter().fold(0.0, |max: f64, d| max.max(d.abs()));
        for level in levels() {
            for exact in [None, Some([left.as_slice(), &right])] {
                let (found, summaries) = compared(level, [&reference, &other], exact);
                for (paired, row) in summaries.iter().zip([&reference, &other]) {
                    let alone = summary_at(level, row);
                    assert_close(paired.log_sum, alone.log_sum, 0.0, 1e-4);
                    assert_close(paired.entropy, alone.entropy.into(), 1e-4, 1e-4);
                    assert_close(paired.mean, alone.mean.into(), 1e-5, 1e-4);
                    assert_close(paired.spread, alone.spread.into(), 1e-4, 1e-6);
                    prop_assert_eq!((paired.masked, &paired.top), (alone.masked, &alone.top));
                }
                assert_close(found.kl, plain_kl(&left, &right), 1e-3, 1e-18);
                // An offset is rounded into the differences, by half of its own last place.
                assert_close(found.error, error, 1e-4, 6e-8 * mean.abs());
                assert_close(found.max_abs, max_abs, 1e-6, 0.0);
                prop_assert_eq!(found.atol_needed, found.max_abs);
                prop_assert!(found.lost.is_none() && found.unmasked.is_none());
            }
        }
    }

    #[test]
    fn summaries_match_f64([row, _] in rows()) {
        let logprobs = log_softmax(&wide(&row));
        let entropy: f64 = logprobs.iter().filter(|p| p.is_finite()).map(|p| -p * p.exp()).sum();
        let mut ids: Vec<usize> = (0..row.len()).filter(|&id| row[id].is_finite()).collect();
        ids.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
        ids.truncate(10);
        for level in levels() {
            let summary = summary_at(level, &row);
            prop_assert_eq!(summary.top.iter().map(|entry| entry.id as usize).collect::<Vec<_>>(), ids.clone());
            assert_close(summary.entropy, entropy, 1e-5, 1e-6);
            assert_close(f64::from(row[ids[0]]) - summary.log_sum, logprobs[ids[0]], 0.0, 1e-6);
        }
    }
}

#[test]
fn kl_is_right_at_1e_minus_12() {
    let reference: Vec<f32> = (0..50_000).map(|id| 3.0 * (id as f32).sin()).collect();
    let other: Vec<f32> = (0..)
        .zip(&reference)
        .map(|(id, value)| value + 2e-6 * (id as f32 * 1.7).cos())
        .collect();
    let expected = plain_kl(&wide(&reference), &wide(&other));
    assert!((5e-13..2e-12).contains(&expected));
    let (found, _) = compared(Level::new(), [&reference, &other], None);
    assert_close(found.kl, expected, 1e-4, 0.0);
}

#[test]
fn nan_and_masks_are_counted_wherever_they_lie() {
    for id in [0, 2047, 2048, 4095, 4098] {
        for value in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -1e9] {
            let reference = vec![1.0; 4099];
            let mut other = reference.clone();
            other[id] = value;
            let (found, summaries) = compared(Level::new(), [&reference, &other], None);
            assert_eq!(summaries[1].broken + summaries[1].masked, 1);
            let lost = found.lost.unwrap();
            assert_eq!((lost.count, lost.first_id), (1, id as u32));
        }
    }
}

/// Goldens depend on these signs, so they may never change.
#[test]
fn the_sketchs_signs_are_fixed() {
    let row = [1.0, -1.0, 1.0, -1.0, 1.0, -1.0];
    // SplitMix64 from zero starts with 0xe220..., 0x6e78..., 0x06c4..., 0xf88b..., 0x1b39... and 0x53cb....
    assert_eq!(
        Sketcher::new(6).sketch(&row, &summary_at(Level::new(), &row)),
        [-1.0, -1.0, 1.0, 1.0, 1.0, -1.0]
    );
}
