//! False alarms and power under the noise of real GPUs. For the figures in the docs:
//!
//!     RUNS=1000 cargo test --release -p logitdiff-check noise -- --nocapture

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use logitdiff_core::internal::parallel::map_jobs;
use logitdiff_core::internal::stats;
use serde_json::json;

use crate::checking::{check_of, checked, relation, report_of};
use crate::engine::{Engine, Fault, Request};
use crate::http::{Mood, StandIn};
use crate::model::{FIELD, Noise, SHARES, VOCABULARY, difference_of, logits};
use crate::replies::Api;

const SIDE_BY_SIDE: usize = 6;

/// The verdict of each run. The runs take the field's models in turn.
fn verdicts(fault: Fault) -> Vec<String> {
    let runs = std::env::var("RUNS").map_or(FIELD.len(), |runs| runs.parse().unwrap());
    let noises = FIELD.map(|(_, quantiles)| Noise::fitted_to(quantiles));
    let verdicts = map_jobs(Vec::from_iter(0..runs), SIDE_BY_SIDE, |run| {
        let engine = Engine::new(Some(noises[run % FIELD.len()]), Duration::ZERO);
        let (server, folder) = (
            StandIn::start(engine, Api::Vllm, |_| Mood::Answers),
            tempfile::tempdir().unwrap(),
        );
        server.plant(fault);
        let mut check = check_of(&server.url, folder.path());
        check.seed = Some(run as u32);
        let report = report_of(&check);
        eprint!(".");
        let is_expected = report["verdict"] == if fault == Fault::None { "noise" } else { "diverged" };
        if !is_expected {
            println!(
                "{fault:?}, {}: {} {}",
                FIELD[run % FIELD.len()].0,
                report["summary"],
                report["doubts"]
            );
        }
        Ok(report["verdict"].as_str().unwrap().to_owned())
    })
    .unwrap();
    let mut counts: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    for (run, verdict) in verdicts.iter().enumerate() {
        *counts.entry((FIELD[run % FIELD.len()].0, verdict)).or_default() += 1;
    }
    println!("{fault:?}: {counts:?}");
    verdicts
}

fn share(verdicts: &[String], wanted: &str) -> f32 {
    verdicts.iter().filter(|own| *own == wanted).count() as f32 / verdicts.len() as f32
}

#[test]
fn sound_servers_pass() {
    let verdicts = verdicts(Fault::None);
    assert!(
        share(&verdicts, "diverged") <= 0.001 && share(&verdicts, "noise") > 0.6,
        "{verdicts:?}"
    );
}

/// A flip of experts can make one row look as if the temperature were in it.
#[test]
fn one_row_does_not_decide_whether_rows_come_after_the_temperature() {
    for (requests, are_after_it) in [(1, false), (usize::MAX, true)] {
        let server = StandIn::start(Engine::new(None, Duration::ZERO), Api::Vllm, |_| Mood::Answers);
        server.shared.engine.scores_after_sampling.store(requests, Relaxed);
        let report = checked(&server.url);
        let coverage = relation(&report, "sampler")["coverage"].as_str().unwrap();
        assert!(report["verdict"] != "diverged", "{report:#}");
        assert_eq!(coverage.contains("after the temperature"), are_after_it, "{report:#}");
    }
}

#[test]
fn a_lost_write_is_caught() {
    let verdicts = verdicts(Fault::LostWrite);
    assert!(share(&verdicts, "diverged") > 0.6, "{verdicts:?}");
}

#[test]
fn the_stand_in_differs_from_itself_as_the_gpus_do() {
    for (name, wanted) in FIELD {
        let (engine, mut random) = (
            Engine::new(Some(Noise::fitted_to(wanted)), Duration::ZERO),
            Rng::with_seed(0),
        );
        let mut differences = Vec::new();
        for _ in 0..60 {
            let request = Request {
                prompt: (0..300).map(|_| random.u32(..VOCABULARY)).collect(),
                generate: 1,
                settings: json!({}),
                scores_prompt: true,
                ..Request::default()
            };
            let [one, other] = [(); 2].map(|()| engine.run(&request, |_, _| true).prompt_rows);
            for (position, (row, other_row)) in one.iter().zip(&other).enumerate() {
                let (token, _) = logits(&request.prompt[..=position])[random.usize(..3)];
                differences.extend(difference_of(row, other_row, token));
            }
        }
        for (share, wanted) in SHARES.into_iter().zip(wanted).take(3) {
            let ratio = stats::quantile(differences.iter().copied(), share).unwrap() / wanted;
            println!("{name}, at {share}: {ratio:.2} times the field's");
            // No noise in the logits ends as abruptly as the 40 differences of gpt-oss do, so its tail is heavier here.
            let most = if share > 0.9 { 5.0 } else { 1.3 };
            assert!((0.75..most).contains(&ratio), "{name}, at {share}: {ratio}");
        }
    }
}
