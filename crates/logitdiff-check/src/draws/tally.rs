//! Adds up observations. Each draw has a value, whose mean and variance its row gives:
//!
//! ```text
//! deviations = Σ (value − mean) / √Σ variance          tilt = Σ (value − mean) / Σ variance
//! ```
//!
//! The tilt t says that the draws came as if each probability had been multiplied by e^(t × value).
//!
//! A wrong temperature multiplies every logit by some 1 + s. That moves the sum of any value by s times its covariance
//! with the logit, which gives s. For example, s = −0.17 is a temperature of 1 / 0.83, or 1.2 times that which was asked
//! for. Whether a token is listed at all tells most, since the unlisted ones lie far down.

use std::collections::BTreeMap;

use super::observations::{Observation, Symptom};
use crate::limits::{LEAST_VARIANCE, SURE_DEVIATIONS, SUSPECT_DEVIATIONS};

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: usize,
    /// Of the values. For a rule, it is how often that was broken.
    pub sum: f64,
    pub expected: f64,
    pub variance: f64,
    /// With the logit.
    covariance: f64,
}

#[derive(Default)]
pub struct Tallies(BTreeMap<Symptom, Tally>);

impl Symptom {
    pub fn is_a_rule(self) -> bool {
        matches!(self, Self::Forbidden(_) | Self::SeedIgnored | Self::SharedRandomness)
    }
}

impl Tally {
    pub fn deviations(&self) -> f64 {
        (self.sum - self.expected) / self.variance.max(LEAST_VARIANCE).sqrt()
    }

    pub fn tilt(&self) -> f64 {
        (self.sum - self.expected) / self.variance.max(LEAST_VARIANCE)
    }
}

impl Tallies {
    pub fn add(&mut self, observations: &[Observation]) {
        for Observation {
            symptom,
            outcomes,
            value,
            logit,
        } in observations
        {
            let mean: f64 = outcomes.iter().map(|(chance, value)| chance * value).sum();
            let variance: f64 = outcomes
                .iter()
                .map(|(chance, value)| chance * (value - mean).powi(2))
                .sum();
            let tally = self.0.entry(*symptom).or_default();
            tally.count += 1;
            tally.sum += value;
            tally.expected += mean;
            tally.variance += variance;
            tally.covariance += (value - mean) * logit;
        }
    }

    pub fn of(&self, symptom: Symptom) -> Tally {
        self.0.get(&symptom).copied().unwrap_or_default()
    }

    /// The s of a wrong temperature, and its standard error. The listed and the unlisted tokens each give one, and
    /// these are averaged by their precision.
    fn sharpening(&self) -> (f64, f64) {
        let (mut weighted, mut precision) = (0.0, f64::MIN_POSITIVE);
        for tally in [self.of(Symptom::Temperature), self.of(Symptom::UnlistedTokens)] {
            weighted += tally.tilt() * tally.covariance;
            precision += tally.covariance.powi(2) / tally.variance.max(LEAST_VARIANCE);
        }
        (weighted / precision, precision.sqrt().recip())
    }

    /// In standard errors, and above 0 where the draws are too cold.
    pub fn temperature_deviations(&self) -> f64 {
        let (sharpening, error) = self.sharpening();
        sharpening / error
    }

    /// The temperature that the draws show, over that which was asked for.
    pub fn temperature_factor(&self) -> Option<f64> {
        let (sharpening, _) = self.sharpening();
        (sharpening > -1.0).then(|| 1.0 / (1.0 + sharpening))
    }

    /// The share by which a temperature may be too high before so many draws show it nine times in ten.
    pub fn least_visible_temperature_fault(&self) -> Option<f64> {
        let sharpening = SURE_DEVIATIONS * self.sharpening().1;
        (sharpening < 0.5).then(|| sharpening / (1.0 - sharpening))
    }

    /// A tally that was cleared goes on from the draws that cleared it.
    pub fn replace(&mut self, symptom: Symptom, tally: Tally) {
        self.0.insert(symptom, tally);
    }

    /// The first that is suspect, of those that `latest` speaks of. Only its scenario can be sent for more of them.
    pub fn suspect(&self, latest: &[Observation]) -> Option<Symptom> {
        let is_suspect = |symptom: Symptom, tally: &Tally| match symptom.is_a_rule() {
            true => tally.sum > 0.0,
            false => tally.deviations().abs() > SUSPECT_DEVIATIONS,
        };
        let mut suspects = self.0.iter().filter(|&(&symptom, tally)| is_suspect(symptom, tally));
        let found = suspects.find(|&(symptom, _)| latest.iter().any(|own| own.symptom == *symptom));
        found.map(|(&symptom, _)| symptom)
    }
}
