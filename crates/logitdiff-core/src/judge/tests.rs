//! The worked examples at the head of each file, to the digits that they give.

use super::series::Series;
use super::*;
use crate::limits;

const NOISE: f32 = 0.06;

/// One sequence with a baseline, at positions 1 to 100. Its log ratios lie 0.1 over and under `log_ratio` in turn.
fn sample_with(log_ratio: impl Fn(u32) -> f32) -> Sample {
    let mut points = Vec::new();
    for position in 1..=100 {
        let ratio = (log_ratio(position) + 0.1 * alternating(position)).exp();
        points.push(Point {
            position,
            scale: 3.0,
            spread: 3.0,
            values: 1000,
            rms: Reading::new(ratio * NOISE, NOISE),
            ..Point::default()
        });
    }
    let settings = TestSettings {
        measured: true,
        lossy: false,
        judges_size: true,
        size: limits::MEASURED,
        room: 1.0,
        slope: Some(1.0 / 128.0),
        unrelated: limits::UNRELATED_ROW,
        has_peaks: false,
        run_size_over_sample: 1.0,
    };
    Sample { points, settings }
}

fn alternating(position: u32) -> f32 {
    if position % 2 == 1 { 1.0 } else { -1.0 }
}

fn evidence_of(test: Test, sample: &Sample) -> Option<Evidence> {
    let mut evidence = judge(sample).evidence.into_iter();
    evidence.find(|evidence| evidence.test == test)
}

#[track_caller]
fn assert_rounds_to(value: f32, expected: &str) {
    let digits = expected.split_once('.').map_or(0, |(_, digits)| digits.len());
    assert_eq!(format!("{value:.digits$}"), expected, "{value}");
}

#[test]
fn the_example_of_a_reading() {
    let reading = Reading {
        shared_variance: limits::ROUNDING_DISCOUNT * 0.07 * 0.07,
        ..Reading::new(0.10, 0.08)
    };
    assert_rounds_to(reading.log_ratio().exp(), "1.49");
    assert_rounds_to(peak_factor(100_000), "4.8");
}

#[test]
fn the_example_of_a_margin() {
    let series = Series::new(&sample_with(|_| 0.0), Channel::Rms);
    let standard_error = series.standard_error([100]);
    assert_rounds_to(series.deviation, "0.161");
    assert_rounds_to(standard_error, "0.039");
    assert_rounds_to(series.margin(limits::MARGINS.fail, 1.0), "3.44");
    assert_rounds_to(series.margin(limits::MARGINS.fail, standard_error), "0.135");
    assert_rounds_to(series.margin(limits::MARGINS.doubt, standard_error), "0.093");
}

#[test]
fn the_example_of_size() {
    let at_ratio = |ratio: f32| evidence_of(Test::Size, &sample_with(|_| ratio.ln()));
    assert!(at_ratio(1.25).is_none());
    assert!(!at_ratio(1.35).unwrap().fails);
    let evidence = at_ratio(1.5).unwrap();
    assert!(evidence.fails);
    assert_rounds_to(evidence.limit, "1.37");
}

#[test]
fn the_example_of_a_trend() {
    let sample = sample_with(|position| 1.6_f32.ln() * (position - 1) as f32 / 99.0);
    assert_rounds_to(judge(&sample).rms().ratio, "1.26");
    assert!(evidence_of(Test::Size, &sample).is_none());
    let evidence = evidence_of(Test::Trend, &sample).unwrap();
    assert!(evidence.fails);
    assert_rounds_to(evidence.size, "1.6");
    assert_rounds_to(evidence.limit, "1.39");
}

#[test]
fn the_example_of_a_stretch() {
    let sample = sample_with(|position| if (41..=56).contains(&position) { 3_f32.ln() } else { 0.0 });
    assert_rounds_to(judge(&sample).rms().ratio, "1.19");
    assert_rounds_to(judge(&sample).rms().deviation, "0.19");
    let evidence = evidence_of(Test::Stretch, &sample).unwrap();
    assert!(evidence.fails);
    assert_rounds_to(evidence.size, "3.00");
    assert_rounds_to(evidence.limit, "2.03");
}

#[test]
fn the_example_of_a_tail() {
    let mut values = vec![0.0; 55];
    let mut value = 0.5;
    values.push(value);
    for rank in (1..=8).rev() {
        value += 0.2 / rank as f32;
        values.push(value);
    }
    assert_rounds_to(tail_reach(values, 0, 0.001).unwrap(), "3.82");
}

#[test]
fn the_example_of_a_spike() {
    let mut sample = sample_with(|_| 0.0);
    sample.points[50].rms.error = 1.2;
    assert_rounds_to(judge(&sample).rms().deviation, "0.2");
    let evidence = evidence_of(Test::Spike, &sample).unwrap();
    assert!(evidence.fails);
    assert_rounds_to(evidence.size, "20.0");
    assert_rounds_to(evidence.limit, "12.0");
}

#[test]
fn the_example_of_a_slope() {
    let mut sample = sample_with(|_| 0.0);
    for point in &mut sample.points {
        point.slope = 0.014 + 0.002 * alternating(point.position);
        point.rms.error = NOISE.hypot(point.slope * point.spread);
    }
    assert_rounds_to(judge(&sample).rms().ratio, "1.22");
    let evidence = evidence_of(Test::Slope, &sample).unwrap();
    assert!(evidence.fails);
    assert_rounds_to(evidence.limit, "0.0121");
}

#[test]
fn the_example_of_an_offset() {
    let mut sample = sample_with(|_| 0.0);
    for point in &mut sample.points {
        let offset = 0.05 + 0.01 * alternating(point.position);
        point.offset = Some(offset);
        point.rms.error = NOISE.hypot(offset);
    }
    let evidence = evidence_of(Test::Offset, &sample).unwrap();
    assert!(evidence.fails);
    assert_rounds_to(evidence.limit, "0.034");
}

#[test]
fn the_example_of_a_skew() {
    let mut tokens = Vec::new();
    for index in 0..300 {
        let sampler = if index < 150 { -0.3 } else { -4.0 };
        let rescorer = sampler + 0.9_f32.ln() + 0.05 * alternating(index);
        tokens.push(Logprobs { sampler, rescorer });
    }
    let skew = test_sampled(tokens.into_iter()).unwrap();
    assert_rounds_to(skew.least_loss, "0.029");
    assert_rounds_to(skew.mass.ln(), "-0.104");
    assert_eq!(skew.fault, Some(SkewCause::Truncation(Skewed::Sampler)));
}

#[test]
fn the_example_of_power() {
    let mut sample = sample_with(|_| 0.0);
    for point in &mut sample.points {
        point.rms.error = NOISE;
    }
    let smallest = power(&sample, true).unwrap().everywhere.unwrap();
    assert!((0.0498..0.0498 * 1.05).contains(&smallest), "{smallest}");
}
