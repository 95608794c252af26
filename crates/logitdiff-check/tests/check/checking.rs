//! Runs a check as the command does.

use std::panic::{RefUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use logitdiff_check::{Check, CheckReport, USUAL_BUDGET_SECONDS};
use logitdiff_core::Result;
use logitdiff_core::internal::render::Forms;
use logitdiff_sources::{Context, Observer};
use serde_json::Value;

use crate::engine::{Engine, Fault};
use crate::http::{Mood, StandIn};
use crate::replies::Api;

/// Long enough for requests that start together to be in one batch, on a busy machine too.
pub const STEP: Duration = Duration::from_millis(3);

pub struct Silent;

impl Observer for Silent {
    fn note(&self, _: &str) {}
}

/// A check draws fresh words, and its order depends on the clock, so no seed repeats it. It may now and then miss a
/// fault, or name it less well. So a test of that kind must hold at once, or else twice in a row.
pub fn in_two_of_three(test: impl Fn() + RefUnwindSafe) {
    if catch_unwind(&test).is_err() {
        test();
        test();
    }
}

/// Its rows are exact, but for the fault.
pub fn server_with(fault: Fault) -> StandIn {
    let server = StandIn::start(Engine::new(None, STEP), Api::Vllm, |_| Mood::Answers);
    server.plant(fault);
    server
}

pub fn check_of(url: &str, folder: &Path) -> Check {
    Check {
        url: url.to_owned(),
        budget_seconds: USUAL_BUDGET_SECONDS,
        precision: None,
        seed: Some(0),
        allows_changes: false,
        reference: None,
        replay: None,
        folder: folder.to_owned(),
        reports: vec!["cache-2.json".into()],
    }
}

pub fn run(check: &Check) -> Result<CheckReport> {
    check.run(&Context::with_worker_process(Arc::new(Silent), false))
}

pub fn report_of(check: &Check) -> Value {
    serde_json::from_str(&run(check).unwrap().json()).unwrap()
}

pub fn checked(url: &str) -> Value {
    report_of(&check_of(url, tempfile::tempdir().unwrap().path()))
}

/// A relation's own row of the report.
pub fn relation<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut relations = report["relations"].as_array().unwrap().iter();
    relations.find(|own| own["relation"] == name).unwrap()
}
