//! It is a guest on someone's server, which may be busy, unhelpful or dying.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use logitdiff_core::Verdict;
use logitdiff_core::internal::render::Forms;
use logitdiff_sources::{Context, Observer};

use crate::checking::{check_of, checked, in_two_of_three, report_of, run, server_with};
use crate::engine::{Engine, Fault};
use crate::http::{Mood, StandIn, Temper};
use crate::replies::Api;

fn server_that(temper: Temper) -> StandIn {
    StandIn::start(Engine::new(None, Duration::ZERO), Api::Vllm, temper)
}

#[test]
fn a_busy_server_is_waited_for() {
    let report = checked(
        &server_that(|number| {
            if number % 7 < 2 {
                Mood::Status(429)
            } else {
                Mood::Answers
            }
        })
        .url,
    );
    assert!(
        report["verdict"] == "identical" && report["metrics"]["rows"].as_u64() > Some(1000),
        "{report:#}"
    );
}

#[test]
fn a_server_that_dies_is_in_doubt_with_the_requests_that_it_had() {
    let report = checked(&server_that(|number| if number < 40 { Mood::Answers } else { Mood::Dead }).url);
    assert!(
        report["verdict"] == "inconclusive" && report["in_flight"][0].is_string(),
        "{report:#}"
    );
    assert!(!report.to_string().contains("no time was left"), "{report:#}");
}

#[test]
fn a_server_that_hangs_until_the_budget_ends_does_not_pass() {
    let server = server_that(|number| if number < 20 { Mood::Answers } else { Mood::Hung });
    let folder = tempfile::tempdir().unwrap();
    let mut check = check_of(&server.url, folder.path());
    check.budget_seconds = 10.0;
    let report = report_of(&check);
    assert!(
        report["verdict"] == "inconclusive" && report["in_flight"][0].is_string(),
        "{report:#}"
    );
}

#[test]
fn a_fault_that_was_confirmed_outlives_the_server() {
    in_two_of_three(|| {
        let server = server_that(|number| if number < 50 { Mood::Answers } else { Mood::Dead });
        server.plant(Fault::NanFrom(60));
        let report = checked(&server.url);
        assert!(
            report["verdict"] == "diverged" && report["in_flight"][0].is_string(),
            "{report:#}"
        );
    });
}

#[test]
fn nothing_to_compare_is_no_pass() {
    let tempers: [Temper; 3] = [
        |_| Mood::WithoutLogprobs,
        |number| if number < 7 { Mood::Answers } else { Mood::Status(400) },
        |number| if number < 60 { Mood::Answers } else { Mood::Status(500) },
    ];
    for temper in tempers {
        let report = checked(&server_that(temper).url);
        assert!(report["verdict"] == "inconclusive", "{report:#}");
    }
    let (server, folder) = (server_that(|_| Mood::Status(429)), tempfile::tempdir().unwrap());
    let mut check = check_of(&server.url, folder.path());
    check.budget_seconds = 0.3;
    assert_eq!(report_of(&check)["verdict"], "inconclusive");
}

#[test]
fn a_server_that_refuses_everything_is_an_error() {
    let (server, folder) = (server_that(|_| Mood::Status(404)), tempfile::tempdir().unwrap());
    let error = run(&check_of(&server.url, folder.path())).err().unwrap();
    assert!(error.to_string().contains("HTTP 404"), "{error}");
}

#[test]
fn it_keeps_to_its_concurrency() {
    let server = server_that(|_| Mood::Answers);
    assert_eq!(
        checked(&format!("{},concurrency=3", server.url))["verdict"],
        "identical"
    );
    // A request that was hung up on may still be running.
    assert!(server.shared.most_in_flight.load(Relaxed) <= 4);
}

#[test]
fn what_a_run_with_the_same_seed_has_cached_does_not_mislead() {
    let server = server_that(|_| Mood::Answers);
    for _ in 0..2 {
        assert_eq!(checked(&server.url)["verdict"], "identical");
    }
}

#[test]
fn an_interruption_reports_what_there_is() {
    struct Impatient(AtomicUsize);
    impl Observer for Impatient {
        fn note(&self, _: &str) {}

        fn is_cancelled(&self) -> bool {
            self.0.fetch_add(1, Relaxed) > 200
        }
    }
    let (server, folder) = (server_with(Fault::None), tempfile::tempdir().unwrap());
    let context = Context::with_worker_process(Arc::new(Impatient(0.into())), false);
    let report = check_of(&server.url, folder.path()).run(&context).unwrap();
    assert_eq!(report.verdict(), Verdict::Inconclusive);
    assert!(
        report.text().contains("interrupted") && report.text().contains("rows, at positions"),
        "{}",
        report.text()
    );
}

#[test]
fn a_replay_file_is_checked_before_anything_is_sent() {
    let (server, folder) = (server_with(Fault::None), tempfile::tempdir().unwrap());
    let mut check = check_of(&server.url, folder.path());
    let sample = include_str!("replay-1.json");
    let path = check.replay.insert(folder.path().join("replay.json")).clone();
    let spoiled = [
        (String::new(), "not JSON"),
        ("{}".to_owned(), "no replay file"),
        (sample.replace(r#"replay": 1"#, r#"replay": 2"#), "newer logitdiff"),
        (sample.replace("recall_at", "recall"), "unknown field `recall`"),
        (sample.replace(r#""generate": 3"#, r#""generate": 0"#), "request 1"),
    ];
    for (text, words) in spoiled {
        std::fs::write(&path, text).unwrap();
        let error = run(&check).err().unwrap().to_string();
        assert!(error.contains(words) && error.contains("replay.json"), "{error}");
    }
    assert_eq!(server.shared.requests.load(Relaxed), 0);

    std::fs::write(&path, format!("\u{feff}{sample}")).unwrap();
    assert!(run(&check).unwrap().verdict().passes());
    server.plant(Fault::HashLacksLastToken);
    assert_eq!(run(&check).unwrap().verdict(), Verdict::Diverged);
}
