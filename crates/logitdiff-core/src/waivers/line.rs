//! One line of a waivers file: `[full:PLATFORM/]TEST WAIVE (reason) BOUND... [until=DATE]`, or TensorRT-LLM's
//! `[full:PLATFORM/]TEST SKIP [(reason)]`.

use chrono::NaiveDate;

use super::bound::Bound;
use logitdiff_files::{Error, Result};

const OUR_MARKER: &str = "WAIVE";
/// TensorRT-LLM's markers of a test that may fail.
const UNBOUNDED_MARKERS: [&str; 3] = ["SKIP", "XFAIL", "UNSTABLE"];
/// Its marker of a slow test, which waives nothing.
const TIMEOUT_MARKER: &str = "TIMEOUT";

const LAYOUT: &str = "Write: [full:PLATFORM/]TEST WAIVE (reason) mean-kl=0.01 [until=YYYY-MM-DD]";

#[derive(Debug, PartialEq)]
pub struct Waiver {
    pub test: String,
    pub platform: Option<String>,
    pub reason: Option<String>,
    pub bounds: Vec<Bound>,
    /// The last day on which it holds.
    pub until: Option<NaiveDate>,
}

impl Waiver {
    /// `None` for a line that waives nothing.
    pub fn parse(line: &str) -> Result<Option<Self>> {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            return Ok(None);
        }
        let (subject, marker, rest) = split_at_marker(line).ok_or_else(|| bad("the line has no WAIVE or SKIP"))?;
        if marker == TIMEOUT_MARKER {
            return Ok(None);
        }
        let (platform, test) = match subject.strip_prefix("full:") {
            Some(both) => both
                .split_once('/')
                .map(|(platform, test)| (Some(platform), test))
                .unwrap_or_default(),
            None => (None, subject),
        };
        if test.is_empty() {
            return Err(bad("the line names no test"));
        }
        let (reason, terms) = split_reason(rest)?;
        let mut waiver = Self {
            test: test.to_owned(),
            platform: platform.map(str::to_owned),
            reason: reason.filter(|reason| !reason.trim().is_empty()).map(str::to_owned),
            bounds: Vec::new(),
            until: None,
        };
        // TensorRT-LLM's lines may have words after the reason, but what looks like a bound is meant as one.
        for term in terms
            .split_whitespace()
            .filter(|term| marker == OUR_MARKER || is_term(term))
        {
            waiver.add_term(term)?;
        }
        if marker == OUR_MARKER && (waiver.reason.is_none() || waiver.bounds.is_empty()) {
            return Err(bad("a waiver needs a reason and a bound"));
        }
        Ok(Some(waiver))
    }

    fn add_term(&mut self, term: &str) -> Result<()> {
        match term.split_once('=') {
            Some(("until", day)) => self.until = Some(day.parse().map_err(|_| bad(format!("{day:?} is not a day")))?),
            Some((figure, limit)) => self.bounds.push(Bound::parse(figure, limit)?),
            None => return Err(bad(format!("{term:?} is neither a bound nor a day"))),
        }
        Ok(())
    }

    /// A folder, a file, a class or a function covers all the tests in it.
    pub fn covers(&self, test: &str) -> bool {
        test.strip_prefix(self.test.trim_end_matches('/'))
            .is_some_and(|rest| rest.is_empty() || ["/", "::", "["].iter().any(|start| rest.starts_with(start)))
    }
}

fn is_term(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, value)| name == "until" || value.parse::<f64>().is_ok() || Bound::parse(name, "0").is_ok())
}

fn bad(cause: impl Into<String>) -> Error {
    Error::new(cause, LAYOUT)
}

/// A test's parameters may hold spaces and even a marker's word, so only one outside brackets counts.
fn split_at_marker(line: &str) -> Option<(&str, &str, &str)> {
    let markers = || [OUR_MARKER, TIMEOUT_MARKER].into_iter().chain(UNBOUNDED_MARKERS);
    line.match_indices([' ', '\t']).find_map(|(at, _)| {
        let (subject, rest) = (&line[..at], &line[at + 1..]);
        let marker = markers().find(|marker| rest.starts_with(marker))?;
        let rest = &rest[marker.len()..];
        let in_brackets = subject.rfind('[') > subject.rfind(']');
        (!in_brackets && !rest.starts_with(char::is_alphanumeric)).then_some((subject.trim_end(), marker, rest))
    })
}

/// The reason, which may hold parentheses and `#`, and what follows it up to a comment.
fn split_reason(text: &str) -> Result<(Option<&str>, &str)> {
    let uncommented = |text: &'_ str| text.find('#').unwrap_or(text.len());
    let Some(inside) = text.trim_start().strip_prefix('(') else {
        return Ok((None, &text[..uncommented(text)]));
    };
    let mut depth = 1;
    let balanced = inside.find(|character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth == 0
    });
    let end = balanced
        .or(inside.rfind(')'))
        .ok_or_else(|| bad("the reason's parenthesis is not closed"))?;
    let rest = &inside[end + 1..];
    Ok((Some(&inside[..end]), &rest[..uncommented(rest)]))
}

#[cfg(test)]
mod tests {
    use super::Waiver;

    fn parsed(line: &str) -> Waiver {
        Waiver::parse(line).unwrap().unwrap()
    }

    #[test]
    fn a_full_line() {
        let waiver = parsed("full:B200/t.py::a[x SKIP #1] WAIVE (bug #7 (fp8)) max-kl=2 until=2027-03-01 # soon");
        assert_eq!(
            (waiver.platform.as_deref(), waiver.test.as_str()),
            (Some("B200"), "t.py::a[x SKIP #1]")
        );
        assert_eq!(waiver.reason.as_deref(), Some("bug #7 (fp8)"));
        assert_eq!((waiver.bounds.len(), waiver.until), (1, "2027-03-01".parse().ok()));
    }

    #[test]
    fn the_forms_of_tensorrt_llm() {
        for (line, test, reason) in [
            (
                "a/t.py::b[m/n-bs:8] SKIP (SKIP due to a timeout)",
                "a/t.py::b[m/n-bs:8]",
                Some("SKIP due to a timeout"),
            ),
            ("a/t.py::b SKIP # (a link)", "a/t.py::b", None),
            (
                "full:sm90/a/t.py -m \"not (x or y)\"  SKIP (memory) again",
                "a/t.py -m \"not (x or y)\"",
                Some("memory"),
            ),
            ("a XFAIL(flaky)\r", "a", Some("flaky")),
        ] {
            let waiver = parsed(line);
            assert_eq!((waiver.test.as_str(), waiver.reason.as_deref()), (test, reason));
        }
        for line in ["", "# a SKIP", "a TIMEOUT (90)"] {
            assert_eq!(Waiver::parse(line).unwrap(), None);
        }
    }

    #[test]
    fn bad_lines_name_their_fault() {
        for (line, cause) in [
            ("t.py::a", "no WAIVE or SKIP"),
            ("full:B200 SKIP", "names no test"),
            ("a WAIVE (why)", "a reason and a bound"),
            ("a WAIVE mean-kl=1", "a reason and a bound"),
            ("a WAIVE (why mean-kl=1", "not closed"),
            ("a WAIVE (why) kl=1", "cannot be bounded"),
            ("a WAIVE (why) max-kl=nan", "not a limit"),
            ("a WAIVE (why) max-kl=1 until=2027-02-30", "not a day"),
        ] {
            let message = Waiver::parse(line).unwrap_err().to_string();
            assert!(message.contains(cause), "{line}: {message}");
        }
    }

    #[test]
    fn a_name_covers_what_is_in_it_and_not_what_starts_like_it() {
        let covers = |name: &str, test| parsed(&format!("{name} SKIP")).covers(test);
        assert!(
            ["a", "a/", "a/t.py", "a/t.py::b", "a/t.py::b[1]"]
                .iter()
                .all(|name| covers(name, "a/t.py::b[1]"))
        );
        assert!(!covers("a/t.py::b", "a/t.py::b2"));
        assert!(!covers("a/t.py::b[1]", "a/t.py::b[10]"));
    }
}
