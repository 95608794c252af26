//! The report as one JUnit test case, for CI.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::outline::Outline;
use super::terminal;
use crate::verdict::Verdict;
use logitdiff_files::printing::printable;

pub fn render(outline: &Outline) -> String {
    let mut status = match outline.verdict {
        Verdict::Identical | Verdict::Noise => TestCaseStatus::success(),
        Verdict::Diverged => TestCaseStatus::non_success(NonSuccessKind::Failure),
        // As a skipped test it would show green, although the command exits with 3.
        Verdict::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let text = terminal::render(outline, false);
    status
        .set_type(outline.verdict.to_string())
        .set_message(outline.headline())
        .set_description(text.as_str());
    let mut case = TestCase::new(printable(&outline.subject), status);
    case.set_classname("logitdiff").set_system_out(text.as_str());
    let mut suite = TestSuite::new("logitdiff");
    suite.add_test_case(case);
    let mut junit = quick_junit::Report::new("logitdiff");
    junit.add_test_suite(suite);
    junit.to_string().expect("writing to memory cannot fail")
}
