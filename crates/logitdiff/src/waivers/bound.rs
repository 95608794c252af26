//! How bad a waived failure may be. Figures are read from the report's public JSON form.

use logitdiff_core::{Error, Result};
use serde_json::Value;

/// A suggested bound leaves this much room, so that it does not flake.
const HEADROOM: f64 = 1.5;

#[derive(Debug, PartialEq)]
struct Figure {
    name: &'static str,
    pointer: &'static str,
    /// Its key in the report's list of figures that are only lower bounds.
    metric: &'static str,
}

static FIGURES: [Figure; 4] = [
    Figure { name: "ratio", pointer: "/opinion/ratio", metric: "ratio" },
    Figure { name: "mean-kl", pointer: "/metrics/kl/mean", metric: "kl" },
    Figure { name: "max-kl", pointer: "/metrics/kl/max", metric: "kl" },
    Figure { name: "max-abs-diff", pointer: "/metrics/max_abs_diff", metric: "max_abs_diff" },
];

impl Figure {
    fn value(&self, report: &Value) -> Option<f64> {
        let lower_bounds = report["metrics"]["lower_bounds"].as_array()?;
        report.pointer(self.pointer)?.as_f64().filter(|_| !lower_bounds.iter().any(|key| key == self.metric))
    }
}

#[derive(Debug, PartialEq)]
pub struct Bound {
    figure: &'static Figure,
    limit: f64,
}

impl Bound {
    pub fn parse(name: &str, limit: &str) -> Result<Self> {
        let figure = FIGURES.iter().find(|figure| figure.name == name.replace('_', "-")).ok_or_else(|| {
            let names = FIGURES.each_ref().map(|figure| figure.name).join(", ");
            Error::new(format!("{name:?} cannot be bounded"), format!("Bound one or more of {names}."))
        })?;
        let number = limit.parse().ok().filter(|limit| (0.0..f64::INFINITY).contains(limit));
        let bad = || Error::new(format!("{limit:?} is not a limit"), "Give a finite number that is not negative.");
        Ok(Self { figure, limit: number.ok_or_else(bad)? })
    }

    /// The figure beside its limit, as an error unless it is known to be within it.
    pub fn check(&self, report: &Value) -> Result<String, String> {
        let (name, limit) = (self.figure.name, self.limit);
        match self.figure.value(report) {
            Some(value) if value <= limit => Ok(format!("{name} is {value:.2e}, within {limit:e}")),
            Some(value) => Err(format!("{name} is {value:.2e}, over {limit:e}")),
            None => Err(format!("these runs do not give {name}")),
        }
    }
}

/// Bounds that would hold this failure, as they are written in the file.
pub fn suggest(report: &Value) -> String {
    let term = |figure: &Figure| Some(format!("{}={:.1e}", figure.name, figure.value(report)? * HEADROOM));
    FIGURES.iter().filter_map(term).collect::<Vec<_>>().join(" ")
}
