//! The report as JUnit test cases, for CI.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::outline::Outline;
use super::terminal;
use crate::verdict::Verdict;
use logitdiff_files::printing::printable;

/// A part of a report that has a verdict of its own.
pub struct Part {
    pub name: String,
    /// None where it was not tested.
    pub verdict: Option<Verdict>,
    pub message: String,
}

/// One case for the whole report, and then one for each part.
pub fn render(outline: &Outline, parts: &[Part]) -> String {
    let text = terminal::render(outline, false);
    let mut status = status_of(Some(outline.verdict), &outline.summary);
    status.set_description(text.as_str());
    let mut whole = TestCase::new(printable(&outline.subject), status);
    whole.set_classname("logitdiff").set_system_out(text.as_str());
    let mut suite = TestSuite::new("logitdiff");
    suite.add_test_case(whole);
    for part in parts {
        let mut case = TestCase::new(printable(&part.name), status_of(part.verdict, &part.message));
        case.set_classname("logitdiff").set_system_out(printable(&part.message));
        suite.add_test_case(case);
    }
    let mut junit = quick_junit::Report::new("logitdiff");
    junit.add_test_suite(suite);
    junit.to_string().expect("writing to memory cannot fail")
}

fn status_of(verdict: Option<Verdict>, message: &str) -> TestCaseStatus {
    let mut status = match verdict {
        None => TestCaseStatus::skipped(),
        Some(Verdict::Identical | Verdict::Noise) => TestCaseStatus::success(),
        Some(Verdict::Diverged) => TestCaseStatus::non_success(NonSuccessKind::Failure),
        // As a skipped test it would show green, although the command exits with 3.
        Some(Verdict::Inconclusive) => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    if let Some(verdict) = verdict {
        status.set_type(verdict.to_string());
    }
    status.set_message(printable(message));
    status
}
