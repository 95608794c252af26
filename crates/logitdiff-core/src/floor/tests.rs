//! The worked examples at the head of each file, to the digits that they give.

use half::bf16;

use super::*;
use crate::measure::{ByRole, Gap, MeasuredSequence, Measurements, Position, RunInfo, Setup};
use crate::options::Options;
use crate::precision::Precision;
use crate::run::Basis;
use crate::selection::Selection;

const VOCABULARY: usize = 32_000;

/// A whole row with a standard deviation of 3 and a binade of 4. The candidate's error is 0.07.
fn row(baseline_error: Option<f32>) -> Position {
    let mut position = Position {
        entries: VOCABULARY as u32,
        noise: baseline_error.map(|error| Gap {
            error,
            ..Gap::default()
        }),
        ..Position::default()
    };
    position.gap.error = 0.07;
    let shape = position.shape.get_or_insert_default();
    (shape.spread, shape.binade) = (3.0, 4.0);
    position
}

/// One sequence with this row at positions 1 to 10.
fn measurements(row: Position) -> Measurements {
    let run = RunInfo {
        name: "run".to_owned(),
        basis: Basis::Dense,
        provenance: Default::default(),
        holds_only_ranks: false,
    };
    let sequence = MeasuredSequence {
        index: 0,
        tokens: None,
        generated_from: None,
        numbered: true,
        expected: 10,
        parting: None,
        baseline_parting: None,
        fork: None,
        positions: (1..=10).map(|index| Position { index, ..row.clone() }).collect(),
    };
    Measurements {
        setup: Setup {
            reference: run.clone(),
            candidate: run,
            baselines: Vec::new(),
            basis: Basis::Dense,
            width: Some(VOCABULARY),
            sketch_width: VOCABULARY,
            states: Vec::new(),
            holds_vectors: false,
        },
        sequences: vec![sequence],
        missing: Vec::new(),
        profiles: ByRole::default(),
        notes: Vec::new(),
        spellings: Default::default(),
        totals: None,
        left_out: 0,
    }
}

fn floor_in_bf16(row: Position) -> Floor {
    let (measurements, options) = (measurements(row), Options::default());
    let selection = Selection::new(&measurements, &options);
    Floor::new(&selection, Precision::Bf16, PrecisionSource::Given)
}

#[test]
fn the_example_of_an_implied_error() {
    let (row, setup) = (row(None), measurements(row(None)).setup);
    let implied = model::implied_error(&setup, &row, Precision::Bf16);
    let rounding = model::output_rounding(&setup, &row, Precision::Bf16);
    let angles = model::angle_error(1024, 3.0);
    assert_eq!(
        format!("{implied:.4} {rounding:.3} {angles:.1e}"),
        "0.0607 0.009 1.8e-5"
    );
}

#[test]
fn the_example_of_three_baselines() {
    assert!(floor_in_bf16(row(Some(0.00001))).baseline_shows_no_noise);
    let ordinary = floor_in_bf16(row(Some(0.05)));
    assert!(ordinary.is_measured() && ordinary.noisy_baseline.is_none());
    let noisy = floor_in_bf16(row(Some(0.2)));
    assert!(noisy.is_measured());
    assert_eq!(format!("{:.1}", noisy.noisy_baseline.unwrap().ratio), "3.3");
}

#[test]
fn the_example_of_an_inferred_precision() {
    let (measurements, options) = (measurements(row(Some(0.008))), Options::default());
    let selection = Selection::new(&measurements, &options);
    let ratio = baseline::baseline_over_implied(&selection, Precision::Fp16).unwrap();
    assert_eq!(format!("{ratio:.2}"), "1.05");
    assert!(matches!(
        infer_precision(&selection),
        Inference::Known(Precision::Fp16, PrecisionSource::Baseline)
    ));
}

#[test]
fn the_example_of_measured_noise() {
    let mut row = row(Some(0.05));
    row.gap.rounding = 0.03;
    let point = floor_in_bf16(row).sample.points[0];
    let (noise, net_error, net_noise) = (point.rms.noise, point.rms.net_error(), point.rms.net_noise());
    let figures = format!("{noise:.3} {net_error:.4} {net_noise:.4} {:.2}", point.ratio());
    assert_eq!(figures, "0.058 0.0656 0.0530 1.24");
}

#[test]
fn the_example_of_a_hidden_state() {
    for (baseline_error, expected) in [(Some(0.05), "3.0"), (None, "1.5")] {
        let mut row = row(baseline_error);
        row.states.get_or_insert_default().errors.push(ByRole {
            candidate: bf16::from_f32(0.03),
            baseline: bf16::from_f32(0.01),
        });
        let (measurements, options) = (measurements(row.clone()), Options::default());
        let selection = Selection::new(&measurements, &options);
        let sample = state_sample(&selection, &floor_in_bf16(row), 0).unwrap();
        assert_eq!(format!("{:.1}", sample.points[0].ratio()), expected);
    }
}
