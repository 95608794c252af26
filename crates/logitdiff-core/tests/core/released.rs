//! Uses every name that a release has offered, as a user's program would. It may only grow.

use logitdiff_core::{ActualToken, Cosine, Distribution, Finding, Metrics, TopK, TopOne};
use logitdiff_core::{Error, ErrorKind, Options, Pattern, Precision, Report, Result, Run, Verdict, compare, pack};

fn run(name: &str, scale: f32) -> Result<Run> {
    let logits = (0..4000).map(|index| scale * (index as f32 * 0.37).sin()).collect();
    Run::from_logits(name, 1000, [(vec![5, 9, 2, 7], logits)])
}

#[test]
fn comparing_and_packing() -> Result<(), Error> {
    let folder = tempfile::tempdir().unwrap();
    let golden = folder.path().join("golden.safetensors");
    pack(&run("reference", 4.0)?, &[], Some(Precision::Fp32), &golden)?;
    let report: Report = compare(&Run::open(golden)?, &run("candidate", 5.0)?, &[], &Options::default())?;

    let exit_code = match report.verdict() {
        Verdict::Identical | Verdict::Noise => 0,
        Verdict::Diverged => 1,
        Verdict::Inconclusive => 3,
    };
    assert_eq!(
        (exit_code, report.verdict().exit_code(), report.verdict().passes()),
        (1, 1, false)
    );
    for form in [
        report.to_string(),
        report.to_json(),
        report.to_markdown(),
        report.to_html(),
        report.to_junit(),
    ] {
        assert!(form.contains("temperature"), "{form}");
    }
    assert_eq!(
        serde_json::to_value(report.clone()).unwrap()["summary"],
        report.summary()
    );
    Ok(())
}

#[test]
fn options_and_precisions() {
    let mut options = Options::default();
    (options.precision, options.atol, options.rtol, options.max_kl) = (None, None, None, None);
    (options.clip_logits_epsilon, options.two_tier, options.top_n) = (None, false, None);
    (options.skip_first_token, options.token_size, options.ignore_token_ids) = (false, None, Vec::new());
    (options.accept_kl, options.accept_perplexity, options.experts_per_token) = (None, None, None);
    options.layer_map.clear();
    assert_eq!(options, Options::default());

    use Precision::{Bf16, Fp8, Fp16, Fp32, Int4, Int8, Tf32};
    for precision in [Fp32, Tf32, Fp16, Bf16, Int8, Fp8, Int4] {
        assert_eq!(precision.to_string().parse::<Precision>().unwrap(), precision);
    }
}

#[test]
fn typed_findings_and_metrics() -> Result<()> {
    let report = compare(
        &run("reference", 4.0)?,
        &run("candidate", 5.0)?,
        &[],
        &Options::default(),
    )?;
    let finding = &report.findings()[0];
    assert_eq!(finding.pattern, Pattern::Scaled);
    assert!((finding.temperature.unwrap() - 0.8).abs() < 1e-3);
    assert_eq!(
        (
            report.metrics().positions,
            report.metrics().top1.as_ref().unwrap().agreement
        ),
        (4, 1.0)
    );
    assert!(report.metrics().kl.as_ref().unwrap().mean > 0.0 && report.ratio() > 10.0);
    Ok(())
}

#[test]
fn kinds_of_error() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.npy");
    assert_eq!(Run::open(&path).unwrap_err().kind(), ErrorKind::Io);
    std::fs::write(&path, b"\x93NUMPY").unwrap();
    assert_eq!(Run::open(&path).unwrap_err().kind(), ErrorKind::Format);

    let reference = run("reference", 4.0)?;
    let mut options = Options::default();
    options.atol = Some(-1.0);
    assert_eq!(
        compare(&reference, &reference, &[], &options).unwrap_err().kind(),
        ErrorKind::Usage
    );
    let other_tokens = Run::from_logits("other", 1000, [(vec![1], vec![0.5; 1000])])?;
    assert_eq!(
        compare(&reference, &other_tokens, &[], &Options::default())
            .unwrap_err()
            .kind(),
        ErrorKind::Mismatch
    );
    Ok(())
}

/// It is enough that this compiles: it names each field and variant, with its type.
#[expect(dead_code)]
fn every_field(metrics: &Metrics, finding: &Finding) {
    let _: [usize; 3] = [metrics.sequences, metrics.positions, metrics.non_finite_positions];
    let _: (u32, f32, f32) = (metrics.longest_position, metrics.max_abs_diff, metrics.max_rel_diff);
    let _: (Option<[f32; 2]>, &[&str], &[&str]) = (metrics.entropy, &metrics.estimated, &metrics.lower_bounds);
    for values in [&metrics.error, &metrics.kl].into_iter().flatten() {
        let _: &Distribution = values;
        let _: [f32; 5] = [values.mean, values.median, values.p90, values.p99, values.max];
        let _: Option<[f32; 2]> = values.mean_interval;
    }
    if let Some(top @ TopOne { .. }) = &metrics.top1 {
        let _: (f32, Option<[f32; 2]>) = (top.agreement, top.agreement_interval);
        let _: Option<f32> = top.widest_flipped_margin;
    }
    if let Some(top @ TopK { .. }) = &metrics.top_k {
        let _: (u8, [f32; 3]) = (top.k, [top.overlap, top.jaccard, top.rank_agreement]);
    }
    if let Some(cosine @ Cosine { .. }) = &metrics.cosine {
        let _: [f32; 2] = [cosine.mean, cosine.min];
    }
    if let Some(actual @ ActualToken { .. }) = &metrics.actual_token {
        let _: [f32; 4] = [
            actual.mean_abs_diff,
            actual.max_abs_diff,
            actual.k3,
            actual.mean_exp_abs,
        ];
        let _: (usize, [f32; 2], f32) = (actual.positions, actual.perplexity, actual.perplexity_change);
        let _: Option<[f32; 2]> = actual.perplexity_change_interval;
    }

    let _: [&str; 3] = [&finding.summary, &finding.evidence, &finding.look_at];
    let _: [Option<f32>; 4] = [finding.remaining, finding.scale, finding.temperature, finding.cap];
    let _: [Option<u32>; 2] = [finding.first_position, finding.period];
    let _: (&[u32], &[usize]) = (&finding.positions, &finding.sequences);
    let _: (Option<i64>, Option<[u32; 2]>) = (finding.shift, finding.ids);

    use Pattern::*;
    let _ = [
        NonFinite,
        Shifted,
        SequencesSwapped,
        Scaled,
        Softcapped,
        Truncated,
        Offset,
    ];
    let _ = [
        VocabularyRange,
        Isolated,
        Onset,
        SomeSequences,
        PositionDependent,
        Uniform,
    ];
}
