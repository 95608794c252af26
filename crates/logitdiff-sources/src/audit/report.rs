//! The findings of one or several audits, for the terminal and as JSON.

use std::fmt::Write;

use logitdiff_files::printing::printable;
use logitdiff_text::{Audit, Finding, Severity};
use serde::Serialize;
use serde_json::json;

const SCHEMA_VERSION: u32 = 1;
/// The terminal shows the first few findings of each check, and the JSON report all of them.
const SHOWN_OF_A_CHECK: usize = 3;

#[derive(Default)]
pub struct AuditReport {
    entries: usize,
    findings: Vec<Sourced>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Sourced {
    #[serde(flatten)]
    finding: Finding,
    #[serde(skip_serializing_if = "Option::is_none")]
    probe: Option<&'static str>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    Passed = 0,
    Failed = 1,
    NothingToCheck = 3,
}

impl AuditReport {
    pub(super) fn add(&mut self, probe: Option<&'static str>, audit: Audit) {
        self.entries += audit.entries;
        self.findings
            .extend(audit.findings.into_iter().map(|finding| Sourced { finding, probe }));
        self.findings.sort_by_key(|sourced| sourced.finding.severity);
        audit.notes.into_iter().for_each(|note| self.note(note));
    }

    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn exit_code(&self) -> i32 {
        self.verdict() as i32
    }

    pub fn to_json(&self) -> String {
        let report = json!({
            "schema_version": SCHEMA_VERSION,
            "verdict": self.verdict(),
            "entries": self.entries,
            "findings": self.findings,
            "notes": self.notes,
        });
        format!("{report:#}\n")
    }

    /// With colours. `whole_list` names where the front end has the findings that are left out.
    pub fn to_terminal(&self, whole_list: &str) -> String {
        let mut text = self.headline();
        let mut groups: Vec<Vec<&Sourced>> = Vec::new();
        for sourced in &self.findings {
            let kind = |sourced: &Sourced| (sourced.finding.severity, sourced.finding.check);
            match groups.iter_mut().find(|group| kind(group[0]) == kind(sourced)) {
                Some(group) => group.push(sourced),
                None => groups.push(vec![sourced]),
            }
        }
        for group in groups {
            text.extend(group.iter().take(SHOWN_OF_A_CHECK).map(|sourced| sourced.to_terminal()));
            if group.len() > SHOWN_OF_A_CHECK {
                let (more, check) = (group.len() - SHOWN_OF_A_CHECK, group[0].finding.check);
                let _ = writeln!(text, "\n  and {more} more of {check}, which {whole_list} lists");
            }
        }
        if !self.notes.is_empty() {
            text.push('\n');
        }
        text.extend(
            self.notes
                .iter()
                .map(|note| format!("  \x1b[2m{}\x1b[0m\n", printable(note))),
        );
        text
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|sourced| sourced.finding.severity == severity)
            .count()
    }

    fn verdict(&self) -> Verdict {
        match (self.count(Severity::Error), self.entries) {
            (0, 0) => Verdict::NothingToCheck,
            (0, _) => Verdict::Passed,
            _ => Verdict::Failed,
        }
    }

    fn headline(&self) -> String {
        let counted = |count, one: &str, many: &str| match count {
            0 => format!("no {many}"),
            1 => format!("1 {one}"),
            _ => format!("{count} {many}"),
        };
        let counts = format!(
            "{} and {} in {}",
            counted(self.count(Severity::Error), "error", "errors"),
            counted(self.count(Severity::Warning), "warning", "warnings"),
            counted(self.entries, "entry", "entries"),
        );
        match self.verdict() {
            Verdict::Passed => format!("\x1b[1;32mPASSED\x1b[0m  {counts}\n"),
            Verdict::Failed => format!("\x1b[1;31mFAILED\x1b[0m  {counts}\n"),
            Verdict::NothingToCheck => "\x1b[1;33mNOTHING TO CHECK\x1b[0m  the reply holds no logprobs\n".into(),
        }
    }
}

impl Sourced {
    fn to_terminal(&self) -> String {
        let Finding {
            check,
            index,
            field,
            choice,
            reply,
            message,
            expected,
            actual,
            severity,
            ..
        } = &self.finding;
        let severity = if *severity == Severity::Error {
            "\x1b[31merror"
        } else {
            "\x1b[33mwarning"
        };
        let places = [
            self.probe.map(|probe| format!("probe {probe}")),
            (*reply > 0).then(|| format!("reply {reply}")),
            (*choice > 0).then(|| format!("choice {choice}")),
            Some(format!("{field}[{index}]")),
        ];
        let place = places.into_iter().flatten().collect::<Vec<_>>().join(", ");
        format!(
            "\n  {severity}\x1b[0m \x1b[1m{check}\x1b[0m at {place}: {message}\n    expected  {expected}\n    actual    {actual}\n"
        )
    }
}
