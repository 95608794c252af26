//! Known failures, for `compare --waivers` and the pytest plugin. Unlike a skipped check, a waived one still runs: it
//! fails beyond its bound, and says when the waiver is no longer needed.

mod bound;
mod line;

use std::env::consts::{ARCH, OS};
use std::path::Path;
use std::time::SystemTime;

use chrono::{DateTime, Utc};

use self::line::Waiver;
use crate::outcome::Report;
use logitdiff_files::printing::printable;
use logitdiff_files::{Error, Result};

const PLATFORM_VARIABLE: &str = "LOGITDIFF_PLATFORM";

/// The waivers of one file that hold on this platform.
pub struct Waivers {
    file: String,
    /// With their line numbers.
    waivers: Vec<(usize, Waiver)>,
}

/// What a waiver makes of one check.
pub struct Review {
    /// The check failed, and counts as passed.
    pub excused: bool,
    pub message: String,
}

impl Waivers {
    /// `platform` is this machine's names, with commas between them. Its system and its processor always count.
    pub fn load(path: &Path, platform: Option<&str>) -> Result<Self> {
        let file = path.display().to_string();
        let text = std::fs::read_to_string(path).map_err(|error| {
            Error::io(error.to_string(), "Give a text file with a waiver on each line.").in_file(&file)
        })?;
        let given = platform
            .map(str::to_owned)
            .or_else(|| std::env::var(PLATFORM_VARIABLE).ok())
            .unwrap_or_default();
        let is_here = |name: &str| {
            given
                .split(',')
                .chain([OS, ARCH])
                .any(|own| own.trim().eq_ignore_ascii_case(name))
        };
        let mut waivers = Vec::new();
        for (number, line) in (1..).zip(
            text.trim_start_matches('\u{feff}')
                .replace("\r\n", "\n")
                .split(['\n', '\r']),
        ) {
            let waiver = Waiver::parse(line).map_err(|error| error.at(format!("line {number}")).in_file(&file))?;
            let waiver = waiver.filter(|waiver| waiver.platform.as_deref().is_none_or(is_here));
            waivers.extend(waiver.map(|waiver| (number, waiver)));
        }
        Ok(Self { file, waivers })
    }

    /// `None` where `test` has no waiver. Of several, the narrowest holds.
    pub fn review(&self, test: &str, report: &Report) -> Option<Review> {
        let covering = self.waivers.iter().filter(|(_, waiver)| waiver.covers(test));
        let (number, waiver) = covering
            .max_by_key(|(_, waiver)| (waiver.test.len(), waiver.platform.is_some(), !waiver.bounds.is_empty()))?;
        let reason = waiver.reason.as_deref().unwrap_or("no reason given");
        let name = format!("The waiver at {}:{number} ({reason})", self.file);
        let (excused, message) = if report.verdict().passes() {
            (false, format!("{name} is no longer needed here: the check passes."))
        } else {
            match excuse(waiver, report) {
                Ok(why) => (true, format!("{name} excuses the verdict {}: {why}.", report.verdict())),
                Err(why) => (false, format!("{name} does not hold: {why}.")),
            }
        };
        Some(Review {
            excused,
            message: printable(&message),
        })
    }
}

/// Why the failure is excused, or why not.
fn excuse(waiver: &Waiver, report: &Report) -> Result<String, String> {
    if let Some(day) = waiver
        .until
        .filter(|&day| day < DateTime::<Utc>::from(SystemTime::now()).date_naive())
    {
        return Err(format!("it expired after {day}"));
    }
    if waiver.bounds.is_empty() {
        return Ok(format!(
            "it has no bound; to give it one, write WAIVE (reason) {}",
            bound::suggest(report)
        ));
    }
    // The figures leave these positions out, so no bound on them says anything.
    if report.metrics().non_finite_positions > 0 {
        return Err("no bound covers NaN or infinity".into());
    }
    if let Some(fault) = report.input_fault() {
        return Err(format!("no bound covers what was not compared, and {fault}"));
    }
    let checks = waiver.bounds.iter().map(|bound| bound.check(report));
    Ok(checks.collect::<Result<Vec<_>, _>>()?.join("; "))
}
