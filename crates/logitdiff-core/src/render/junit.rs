//! The report as one JUnit test case, for CI.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{outline, terminal};
use crate::printing::printable;
use crate::report::Contents;
use crate::verdict::Verdict;

pub fn render(report: &Contents) -> String {
    let body = &report.body;
    let mut status = match body.verdict {
        Verdict::Identical | Verdict::Noise => TestCaseStatus::success(),
        Verdict::Diverged => TestCaseStatus::non_success(NonSuccessKind::Failure),
        // As a skipped test it would show green, although the command exits with 3.
        Verdict::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let text = terminal::render(report, false);
    status.set_type(body.verdict.to_string()).set_message(printable(&body.summary)).set_description(text.as_str());
    let mut case = TestCase::new(outline::runs(body), status);
    case.set_classname("logitdiff").set_system_out(text.as_str());
    let mut suite = TestSuite::new("logitdiff");
    suite.add_test_case(case);
    let mut junit = quick_junit::Report::new("logitdiff");
    junit.add_test_suite(suite);
    junit.to_string().expect("writing to memory cannot fail")
}
