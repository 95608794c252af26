//! How bad a waived failure may be.

use crate::explain::Pattern;
use crate::outcome::Report;
use logitdiff_files::{Error, Result};

/// A suggested bound leaves this much room, so that it does not flake.
const HEADROOM: f64 = 1.5;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Figure {
    Ratio,
    MeanKl,
    MaxKl,
    MaxAbsDiff,
}

const FIGURES: [Figure; 4] = [Figure::Ratio, Figure::MeanKl, Figure::MaxKl, Figure::MaxAbsDiff];

impl Figure {
    fn name(self) -> &'static str {
        match self {
            Self::Ratio => "ratio",
            Self::MeanKl => "mean-kl",
            Self::MaxKl => "max-kl",
            Self::MaxAbsDiff => "max-abs-diff",
        }
    }

    /// None where the runs do not give it, or give only a lower bound.
    fn value(self, report: &Report) -> Option<f64> {
        let metrics = report.metrics();
        let is_whole = |key| !metrics.lower_bounds.contains(&key);
        let kl = metrics.kl.as_ref().filter(|_| is_whole("kl"));
        let value = match self {
            Self::Ratio if report.findings().iter().any(|finding| is_in_a_part(finding.pattern)) => return None,
            Self::Ratio => report.ratio().max(report.pooled_ratio()?),
            Self::MeanKl => kl?.mean,
            Self::MaxKl => kl?.max,
            Self::MaxAbsDiff => is_whole("max_abs_diff").then_some(metrics.max_abs_diff)?,
        };
        value.is_finite().then_some(value.into())
    }
}

/// An average over the run says little of a fault in a part of it.
fn is_in_a_part(pattern: Pattern) -> bool {
    use Pattern::{Isolated, Onset, SequencesSwapped, Shifted, SomeSequences, VocabularyRange};
    matches!(
        pattern,
        Isolated | Onset | SequencesSwapped | Shifted | SomeSequences | VocabularyRange
    )
}

#[derive(Debug, PartialEq)]
pub struct Bound {
    figure: Figure,
    limit: f64,
}

impl Bound {
    pub fn parse(name: &str, limit: &str) -> Result<Self> {
        let figure = FIGURES
            .into_iter()
            .find(|figure| figure.name() == name.replace('_', "-"))
            .ok_or_else(|| {
                let names = FIGURES.map(Figure::name).join(", ");
                Error::new(
                    format!("{name:?} cannot be bounded"),
                    format!("Bound one or more of {names}."),
                )
            })?;
        let number = limit.parse().ok().filter(|limit| (0.0..f64::INFINITY).contains(limit));
        let bad = || {
            Error::new(
                format!("{limit:?} is not a limit"),
                "Give a finite number that is not negative.",
            )
        };
        Ok(Self {
            figure,
            limit: number.ok_or_else(bad)?,
        })
    }

    /// The figure beside its limit, as an error unless it is known to be within it.
    pub fn check(&self, report: &Report) -> Result<String, String> {
        let (name, limit) = (self.figure.name(), self.limit);
        match self.figure.value(report) {
            Some(value) if value <= limit => Ok(format!("{name} is {value:.2e}, within {limit:e}")),
            Some(value) => Err(format!("{name} is {value:.2e}, over {limit:e}")),
            None if self.figure == Figure::Ratio => {
                Err("ratio is an average, and the error lies in a part of the run".to_owned())
            }
            None => Err(format!("these runs do not give {name}")),
        }
    }
}

/// Bounds that would hold this failure, as they are written in the file.
pub fn suggest(report: &Report) -> String {
    let term = |figure: &Figure| Some(format!("{}={:.1e}", figure.name(), figure.value(report)? * HEADROOM));
    FIGURES.iter().filter_map(term).collect::<Vec<_>>().join(" ")
}
