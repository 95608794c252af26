//! Each fault is found, named and shrunk, and its replay fails only while the fault is there.

use std::sync::atomic::Ordering::Relaxed;

use logitdiff_core::Precision;
use logitdiff_core::internal::render::Forms;

use crate::checking::{STEP, check_of, checked, in_two_of_three, relation, report_of, run, server_with};
use crate::engine::{Engine, Fault};
use crate::http::{Mood, StandIn};
use crate::replies::{ADAPTER, Api};

fn is_found(fault: Fault, relation: &str, words: &str) {
    in_two_of_three(|| is_found_once(fault, relation, words));
}

fn is_found_once(fault: Fault, relation: &str, words: &str) {
    let (server, folder) = (server_with(fault), tempfile::tempdir().unwrap());
    let mut check = check_of(&server.url, folder.path());
    let report = report_of(&check);
    let finding = &report["findings"][0];
    assert!(finding["relation"] == relation, "{fault:?}: {report:#}");
    assert!(
        report["summary"].as_str().unwrap().contains(words),
        "{fault:?}: {report:#}"
    );
    assert!(finding["requests"].as_u64().unwrap() <= 8, "{fault:?}: {report:#}");

    check.replay = Some(finding["replay"].as_str().unwrap().into());
    let again = report_of(&check);
    assert!(again["findings"][0]["relation"] == relation, "{fault:?}: {again:#}");
    server.plant(Fault::None);
    let mended = run(&check).unwrap();
    assert!(mended.verdict().passes(), "{fault:?}: {}", mended.text());
}

#[test]
fn faults_in_decoding() {
    is_found(Fault::LostWrite, "decode", "at position 32");
    is_found(Fault::NanFrom(60), "decode", "at position 60");
    is_found(Fault::Window(400), "length", "from a prompt of 400 tokens");
}

#[test]
fn faults_that_need_neighbours() {
    is_found(Fault::Batch(5), "batch", "from a batch of 5");
    is_found(Fault::Batch(2), "batch", "beside other requests");
    is_found(Fault::ChunkEdge, "chunks", "chunks end");
}

#[test]
fn faults_in_the_cache() {
    is_found(
        Fault::HashLacksLastToken,
        "cache",
        "one request is given another's tokens",
    );
    is_found(Fault::StaleBlock, "cache", "rightly cached");
    is_found(Fault::AdapterSharesCache, "adapter", "one adapter's prompt to another");
    is_found(Fault::AbortLeavesState, "abort", "hung up");
}

#[test]
fn faults_in_the_sampler() {
    is_found(Fault::Temperature(1.3), "sampler", "temperature were about");
    is_found(Fault::Temperature(0.7), "sampler", "temperature were about 0.");
    is_found(Fault::TopK(1), "sampler", "top-k forbids");
    is_found(Fault::TopK(-1), "sampler", "top-k keeps is drawn too seldom");
    is_found(Fault::TopPIgnored, "sampler", "top-p forbids");
    is_found(Fault::MinPIgnored, "sampler", "min-p forbids");
    is_found(Fault::PenaltyIgnored, "sampler", "penalties");
    is_found(Fault::SeedIgnored, "sampler", "one seed");
}

#[test]
fn a_rare_fault_comes_with_its_rate() {
    for (fault, relation) in [(Fault::Race(200), "batch"), (Fault::RareToken(100), "sampler")] {
        in_two_of_three(|| {
            let report = checked(&server_with(fault).url);
            let finding = &report["findings"][0];
            assert!(
                finding["relation"] == relation && finding["rate"].as_f64() > Some(0.0),
                "{report:#}"
            );
        });
    }
}

/// Another client's request puts every control into a batch too, so the fault shows in those.
#[test]
fn a_rare_fault_does_not_pass_for_the_noise_of_a_busy_server() {
    for steps in [20, 200] {
        let server = server_with(Fault::Race(steps));
        server.shared.engine.running.fetch_add(1, Relaxed);
        let report = checked(&server.url);
        assert!(
            report["verdict"] == "inconclusive" || report["verdict"] == "diverged",
            "{steps}: {report:#}"
        );
    }
}

#[test]
fn a_single_row_that_cannot_be_noise_forbids_a_pass() {
    for (size, words) in [(10.0, "nats, which did not repeat"), (f32::INFINITY, "was not finite")] {
        let report = checked(&server_with(Fault::Once(size)).url);
        assert!(
            report["verdict"] == "inconclusive" && report["summary"].as_str().unwrap().contains(words),
            "{size}: {report:#}"
        );
    }
}

/// Such a fault is the only noise that the server shows, and must not become its own limit.
#[test]
fn a_fault_in_every_step_passes_at_no_size_beyond_the_noise_of_bf16() {
    for size in [0.4, 0.8, 1.6, 3.2, 6.4] {
        in_two_of_three(|| {
            let report = checked(&server_with(Fault::EveryStep(size)).url);
            let expected = if size > 1.5 { "diverged" } else { "inconclusive" };
            assert!(
                report["verdict"] == expected && relation(&report, "decode")["verdict"] == expected,
                "{size}: {report:#}"
            );
        });
    }
}

#[test]
fn many_wrong_rows_at_no_fixed_place_are_not_taken_for_flips_of_experts() {
    for percent in [15, 30, 90] {
        in_two_of_three(|| {
            let report = checked(&server_with(Fault::SomeSteps(percent)).url);
            assert!(
                report["verdict"] == "inconclusive" || report["verdict"] == "diverged",
                "{percent}: {report:#}"
            );
        });
    }
}

#[test]
fn other_dialects_go_as_far_as_they_allow() {
    for (api, fault, name) in [
        (Api::Sglang, Fault::HashLacksLastToken, "cache"),
        (Api::Chat, Fault::Batch(3), "batch"),
    ] {
        in_two_of_three(|| {
            let server = StandIn::start(Engine::new(None, STEP), api, |_| Mood::Answers);
            let sound = checked(&server.url);
            assert!(sound["verdict"] == "identical", "{sound:#}");
            assert_eq!(relation(&sound, "decode")["verdict"].is_null(), api == Api::Chat);
            server.plant(fault);
            let faulty = checked(&server.url);
            assert!(faulty["findings"][0]["relation"] == name, "{faulty:#}");
        });
    }
}

#[test]
fn only_a_reference_shows_what_every_path_shares() {
    let (server, folder) = (server_with(Fault::None), tempfile::tempdir().unwrap());
    let mut check = check_of(&server.url, folder.path());
    check.precision = Some(Precision::Bf16);
    for (model, verdict) in [("toy", "identical"), (ADAPTER, "diverged")] {
        check.reference = Some(format!("{},model={model}", server.url).into());
        let report = report_of(&check);
        assert!(
            report["verdict"] == verdict && relation(&report, "reference")["verdict"] == verdict,
            "{report:#}"
        );
    }
}

#[test]
fn every_form_has_each_relation() {
    let (server, folder) = (server_with(Fault::StaleBlock), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("cache.json"), "mine").unwrap();
    let report = run(&check_of(&server.url, folder.path())).unwrap();
    assert_eq!(
        std::fs::read_to_string(folder.path().join("cache.json")).unwrap(),
        "mine"
    );
    let text = report.text();
    assert!(text.contains("cache-3.json") && text.contains("curl -s "), "{text}");
    let junit = report.junit();
    assert_eq!(junit.matches("<testcase ").count(), 11, "{junit}");
    assert!(
        junit.contains("<skipped") && junit.matches("<failure").count() == 2,
        "{junit}"
    );
    let page = report.html();
    assert!(
        ["decode", "cache", "batch"]
            .iter()
            .all(|name| page.contains(&format!("<h2>{name}</h2>")))
    );
}
