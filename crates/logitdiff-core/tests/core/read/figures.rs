//! A comparison's figures do not depend on the format.

use logitdiff_core::{Options, compare};
use serde_json::{Value, json};

use super::*;

fn report(reference: &Run, candidate: &Run, baselines: &[Run]) -> Value {
    serde_json::from_str(
        &compare(reference, candidate, baselines, &Options::default())
            .unwrap()
            .to_json(),
    )
    .unwrap()
}

fn disturbed(sequence: usize) -> Vec<Vec<f32>> {
    let disturb = |row: Vec<f32>| {
        (0_u8..)
            .zip(row)
            .map(|(id, logit)| logit + (f32::from(id) * logit).sin() / 8.0)
            .collect()
    };
    logits(sequence).into_iter().map(disturb).collect()
}

fn in_memory(rows: impl Fn(usize) -> Vec<Vec<f32>>) -> Run {
    Run::from_logits(
        "memory",
        16,
        (0..2).map(|index| (TOKENS[index].to_vec(), rows(index).concat())),
    )
    .unwrap()
}

#[track_caller]
fn assert_same_figures(found: &Value, expected: &Value, figures: &[&str]) {
    for figure in figures {
        let [found, expected] =
            [found, expected].map(|report| report["metrics"].pointer(figure).unwrap().as_f64().unwrap());
        assert!(
            expected > 0.0 && (found / expected - 1.0).abs() < 1e-3,
            "{figure} is {found}, not {expected}"
        );
    }
}

#[test]
fn every_format_gives_the_same_figures() {
    let (reference, other) = (in_memory(logits), in_memory(disturbed));
    let expected = report(&reference, &other, &[]);
    for run in files_in(&fixture("whole")).iter().map(open) {
        assert_eq!(report(&reference, &run, &[])["verdict"], "identical", "{}", run.name);
        assert_eq!(
            report(&run, &other, &[])["metrics"],
            expected["metrics"],
            "{}",
            run.name
        );
    }
}

#[test]
fn the_top_of_the_whole_vocabulary_equals_dense() {
    let as_logprobs = |rows: Vec<Vec<f32>>| rows.iter().map(|row| log_softmax(row)).collect::<Vec<_>>();
    let as_top = |rows: fn(usize) -> Vec<Vec<f32>>| {
        let line = |index| {
            let tops = as_logprobs(rows(index))
                .into_iter()
                .map(|row| json!(row.iter().enumerate().collect::<Vec<_>>()));
            json!({"tokens": TOKENS[index], "top_logprobs": std::iter::once(Value::Null).chain(tops).collect::<Value>()})
        };
        from_bytes(format!("{}\n{}", line(0), line(1))).unwrap()
    };
    let [reference, candidate] = [logits, disturbed].map(|rows| in_memory(|index| as_logprobs(rows(index))));
    let expected = report(&reference, &candidate, &[]);
    for (reference, candidate) in [
        (&as_top(logits), &as_top(disturbed)),
        (&reference, &as_top(disturbed)),
        (&as_top(logits), &candidate),
    ] {
        let found = report(reference, candidate, &[]);
        assert_same_figures(
            &found,
            &expected,
            &["/positions", "/kl/mean", "/kl/max", "/max_abs_diff"],
        );
        assert_eq!(found["verdict"], expected["verdict"]);
    }
}

#[test]
fn llama_cpps_dumps_of_one_model_are_not_told_apart() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["chunk-0.gguf", "chunk-1.gguf"] {
        std::fs::copy(fixture("llama").join(name), folder.path().join(name)).unwrap();
    }
    let base = report(&open("llama/base.kld"), &open(folder.path()), &[]);
    assert_eq!(
        (&base["verdict"], &base["metrics"]["positions"]),
        (&json!("noise"), &json!(10))
    );
    assert!(base["metrics"]["kl"]["max"].as_f64().unwrap() < 1e-6);
    assert_ne!(
        report(&open("llama/chunk-0.gguf"), &open("llama/llamacpp-tiny.bin"), &[])["verdict"],
        "diverged"
    );
}

#[test]
#[ignore = "needs the recordings in ../shared"]
fn megatrons_wrong_last_row_of_a_chunk_is_found_and_its_noise_is_not() {
    let folder = field("megatron");
    let [reference, tp2, tp4, chunked] =
        ["reference", "tp2", "tp4", "chunked"].map(|name| open(folder.join(format!("{name}.jsonl"))));
    let baselines = [tp2];
    for baselines in [&baselines[..], &[]] {
        let report = report(&reference, &chunked, baselines);
        let finding = &report["findings"][0];
        assert_eq!(
            [&report["verdict"], &finding["pattern"], &finding["first_position"]],
            [&json!("diverged"), &json!("isolated"), &json!(63)]
        );
    }
    assert_eq!(report(&reference, &tp4, &baselines)["verdict"], "noise");
}
