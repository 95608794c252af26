use std::path::{Path, PathBuf};
use std::sync::Arc;

use logitdiff_core::internal::{ReadOptions, open_storage};
use logitdiff_core::{Options, Precision, Run, compare, pack};
use serde_json::json;

use super::simulation::*;

fn packed(reference: &Run, baseline: &Run, folder: &tempfile::TempDir) -> (PathBuf, Run) {
    let path = folder.path().join("golden.safetensors");
    pack(reference, std::slice::from_ref(baseline), Some(Precision::Bf16), &path).unwrap();
    (path.clone(), Run::open(path).unwrap())
}

#[test]
fn a_golden_stands_for_the_reference_and_its_floor() {
    let (trial, folder) = (Trial::bf16(), tempfile::tempdir().unwrap());
    let (path, golden) = packed(&trial.reference.run(), &trial.baseline.run(), &folder);
    assert!(path.metadata().unwrap().len() <= 400 * 2000);
    let judge = |candidate: &Run| compare(&golden, candidate, &[], &Options::default()).unwrap();

    assert_verdict(&judge(&trial.reference.run()), "identical");
    let faulty = trial.reference.noisy(9, 3.0 * BF16_NOISE);
    for kind in [Logits::run, |run: &Logits| run.top(5), |run: &Logits| run.top(0)] {
        let report = judge(&kind(&trial.correct));
        assert_verdict(&report, "noise");
        assert_eq!(json(&report)["floor"]["measured"], true);
        assert_verdict(&judge(&kind(&faulty)), "diverged");
    }
    assert_eq!(
        patterns(&judge(&trial.correct.with(|_, _, row| row[448..].fill(0.0)).run())),
        ["vocabulary-range"]
    );
    assert_eq!(
        patterns(&judge(&trial.correct.with(|_, _, row| row[100] = f32::NAN).run())),
        ["non-finite"]
    );
    assert_verdict(
        &judge(&trial.correct.with(|_, _, row| row.extend([0.0; 8])).run()),
        "noise",
    );
}

#[test]
fn estimates_are_marked_and_exact_rules_refused() {
    let (trial, folder) = (Trial::bf16(), tempfile::tempdir().unwrap());
    let (_, golden) = packed(&trial.reference.run(), &trial.baseline.run(), &folder);
    let estimated = json(&compare(&golden, &trial.correct.run(), &[], &Options::default()).unwrap());
    let exact = json(&trial.judge(&trial.correct));
    assert_eq!(estimated["metrics"]["estimated"], json!(["error", "kl"]));
    for key in ["error", "kl"] {
        let [estimated, exact] = [&estimated, &exact].map(|report| report["metrics"][key]["mean"].as_f64().unwrap());
        assert!((estimated / exact - 1.0).abs() < 0.05, "{key}: {estimated} and {exact}");
    }
    for rule in [
        json!({ "atol": 0.5 }),
        json!({ "max_kl": 0.1 }),
        json!({ "two_tier": true }),
    ] {
        let error = compare(&golden, &trial.correct.run(), &[], &options(rule)).unwrap_err();
        assert!(error.to_string().contains("a golden keeps only a summary"));
    }
}

#[test]
fn top_logprobs_can_be_packed_too() {
    let (trial, folder) = (Trial::bf16(), tempfile::tempdir().unwrap());
    for k in [20, 0] {
        let (_, golden) = packed(&trial.reference.top(k), &trial.baseline.top(k), &folder);
        let judge = |candidate: &Logits| compare(&golden, &candidate.run(), &[], &Options::default()).unwrap();
        assert_verdict(&judge(&trial.correct), "noise");
        assert_verdict(&judge(&trial.reference.noisy(9, 4.0 * BF16_NOISE)), "diverged");
    }
}

#[test]
fn a_failed_pack_keeps_the_old_golden() {
    let (trial, folder) = (Trial::bf16(), tempfile::tempdir().unwrap());
    let (path, _) = packed(&trial.reference.run(), &trial.baseline.run(), &folder);
    let before = std::fs::read(&path).unwrap();
    let broken = trial
        .reference
        .with(|sequence, _, row| row[0] = if sequence == 3 { f32::NAN } else { row[0] });
    assert!(
        pack(&broken.run(), &[], None, &path)
            .unwrap_err()
            .to_string()
            .contains("sequence 3, position 0")
    );
    assert_eq!(std::fs::read(&path).unwrap(), before);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

/// The sample was packed from the example's reference and baseline. Every release must read it as it is.
#[test]
fn a_golden_of_version_1_still_opens() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let golden = Run::open(root.join("tests/samples/golden-v1.safetensors")).unwrap();
    for (name, verdict) in [("reference", "identical"), ("correct", "noise"), ("bug", "diverged")] {
        let candidate = Run::open(root.join(format!("../../example/{name}.safetensors"))).unwrap();
        let report = compare(&golden, &candidate, &[], &Options::default()).unwrap();
        assert_verdict(&report, verdict);
        assert_eq!(json(&report)["floor"]["measured"], true);
    }
}

/// The sample was packed from the fixture `own/run-v1.safetensors`.
#[test]
fn a_golden_of_version_2_opens_unless_any_bit_is_flipped() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    let run = Run::open(root.join("fixtures/own/run-v1.safetensors")).unwrap();
    let mut bytes = std::fs::read(root.join("samples/golden-v2.safetensors")).unwrap();
    let judge = |bytes: &[u8]| {
        let golden = open_storage("golden", Arc::new(bytes.to_vec()), &ReadOptions::default())?;
        compare(&golden, &run, &[], &Options::default())
    };
    assert_verdict(&judge(&bytes).unwrap(), "identical");
    for at in 0..bytes.len() {
        bytes[at] ^= 1 << (at % 8);
        assert!(judge(&bytes).is_err(), "byte {at}");
        bytes[at] ^= 1 << (at % 8);
    }
}

#[test]
fn a_golden_is_not_written_over_its_input_or_into_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let (input, line) = (
        folder.path().join("0.jsonl"),
        r#"{"tokens": [1, 2], "logprobs": [null, -1]}"#,
    );
    std::fs::write(&input, line).unwrap();
    let refusal = |given: &Path, output: &Path| {
        pack(&Run::open(given).unwrap(), &[], None, output)
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(&input, &input).contains("would destroy it"));
    assert!(refusal(folder.path(), &input).contains("would destroy it"));
    assert!(refusal(folder.path(), &folder.path().join("golden.safetensors")).contains("is read as a run"));
    assert_eq!(std::fs::read_to_string(input).unwrap(), line);
}

#[test]
fn a_golden_whose_rows_start_beyond_any_run_is_refused() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/golden-v1.safetensors");
    let mut bytes = std::fs::read(path).unwrap();
    let header_end = 8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
    let header: serde_json::Value = serde_json::from_slice(&bytes[8..header_end]).unwrap();
    let width = if header["sequences"]["dtype"] == "I64" { 8 } else { 4 };
    let start = header_end + header["sequences"]["data_offsets"][0].as_u64().unwrap() as usize + width;
    bytes[start..start + 4].copy_from_slice(&i32::MAX.to_le_bytes());
    let refusal = open_storage("golden", Arc::new(bytes), &ReadOptions::default())
        .err()
        .unwrap();
    assert!(refusal.to_string().contains("damaged in its sequences"), "{refusal}");
}
