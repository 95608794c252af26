//! The server's own noise, as its controls show it, within what its precision allows.
//!
//! ```text
//! limit = 4 × the median error of the rows that a quiet decode and its prefill do not have identical
//! ```
//!
//! For example, bf16 usually leaves 0.06. A server whose controls differ by 0.08 has a limit of 0.32. One whose controls
//! differ by 0.001 still has 0.12, and one whose controls differ by 2 has no more than 1.2.

use logitdiff_core::Precision;
use logitdiff_core::internal::limits::{USUAL_SPREAD, typical_error};
use logitdiff_core::internal::stats;

use crate::limits::{
    BROKEN_ROW, CHANCE_ROOM, FEWEST_NOISY_ROWS, FINEST_NOISE, LEAST_CHANCE, LEAST_NOISE, MOST_CHANCE, MOST_NOISE,
    MOST_SHARED_NOISE, ROOM, SHARED_NOISE_ROOM, SPIKE_ROOM, SPIKE_ROOM_WITHOUT_A_TAIL, UNSEEN_NOISE,
};
use crate::scenario::{Plain, Scenario};
use crate::trials::Trial;

/// A soak test keeps only the latest.
const MOST_CONTROL_ROWS: usize = 20_000;

pub struct Noise {
    precision: Option<Precision>,
    /// That of each quiet trial that was not identical.
    levels: Vec<f32>,
    /// The highest level of a trial with a trigger, against the same request again.
    level_with_triggers: f32,
    /// Every row of a request that ran alone, against its prefill, that no fault is known to have touched.
    control_rows: Vec<f32>,
    upper_quartile: f32,
}

impl Noise {
    pub fn new(precision: Option<Precision>) -> Self {
        Self {
            precision,
            levels: Vec::new(),
            level_with_triggers: 0.0,
            control_rows: Vec::new(),
            upper_quartile: 0.0,
        }
    }

    /// For every trial, before it is judged.
    pub fn observe(&mut self, scenario: &Scenario, trial: &Trial) {
        let differences = trial.differences();
        let level = stats::median(differences.iter().copied()).filter(|_| differences.len() >= FEWEST_NOISY_ROWS);
        if scenario.is_quiet() {
            self.levels.extend(level);
            self.add_rows(trial);
        } else if scenario.plain == Plain::Again {
            self.level_with_triggers = self.level_with_triggers.max(level.unwrap_or(0.0));
        }
    }

    /// For a trial that has been observed, and that no fault is known to have touched.
    pub fn add_control(&mut self, scenario: &Scenario, trial: &Trial) {
        if scenario.plain == Plain::Prefill && !scenario.is_quiet() {
            self.add_rows(trial);
        }
    }

    fn add_rows(&mut self, trial: &Trial) {
        let sizes = trial.errors.iter().map(|row| row.size);
        self.control_rows.extend(sizes.filter(|&size| size < BROKEN_ROW));
        self.control_rows
            .drain(..self.control_rows.len().saturating_sub(MOST_CONTROL_ROWS));
        self.upper_quartile = stats::quantile(self.control_rows.iter().copied(), 0.75).unwrap_or(0.0);
    }

    /// None where the quiet trials were identical.
    pub fn level(&self) -> Option<f32> {
        stats::median(self.levels.iter().copied())
    }

    pub fn precision(&self) -> Precision {
        self.precision.unwrap_or(Precision::Bf16)
    }

    pub fn stated_precision(&self) -> Option<Precision> {
        self.precision
    }

    fn usual(&self) -> f32 {
        (USUAL_SPREAD * typical_error(self.precision())).max(FINEST_NOISE)
    }

    /// A coarser precision than was assumed makes every path noisy, and a fault in decoding only that one.
    fn most(&self) -> f32 {
        let shared = match self.precision {
            None => (SHARED_NOISE_ROOM * self.level_with_triggers).min(MOST_SHARED_NOISE * self.usual()),
            Some(_) => 0.0,
        };
        shared.max(MOST_NOISE * self.usual())
    }

    /// Whether decoding differs from a prefill by more than the precision explains, as a rule or in a quarter of the rows.
    pub fn is_too_high(&self) -> bool {
        self.level().is_some_and(|level| level > self.most()) || self.upper_quartile > ROOM * self.most()
    }

    /// A row with a larger error is loud. Where the tail is heavy, it still leaves three control rows in four quiet.
    pub fn limit(&self) -> f32 {
        let usual = match self.level() {
            Some(level) => level.max(LEAST_NOISE * self.usual()),
            None => UNSEEN_NOISE * self.usual(),
        };
        (ROOM * usual).max(self.upper_quartile).min(ROOM * self.most())
    }

    /// The error that a quarter of the control rows exceed.
    pub fn upper_quartile(&self) -> f32 {
        self.upper_quartile
    }

    pub fn control_rows(&self) -> usize {
        self.control_rows.len()
    }

    pub fn loud_control_rows(&self) -> usize {
        let limit = self.limit();
        self.control_rows.iter().filter(|&&size| size > limit).count()
    }

    pub fn loud_share(&self) -> f32 {
        self.loud_control_rows() as f32 / self.control_rows().max(1) as f32
    }

    /// How often noise may be loud at one place of these trials. A few controls can understate a heavy tail, so where they
    /// show any, the trials' own share counts too. That only slows a verdict, since the chance has a bound.
    pub fn chance_of_a_loud_row(&self, trials: &[Trial]) -> f32 {
        let (limit, mut share) = (self.limit(), self.loud_share());
        if share > 0.0 {
            let rows = trials.iter().flat_map(|trial| &trial.errors);
            share = share.max(stats::mean(rows.map(|row| f32::from(row.size > limit))).unwrap_or(0.0));
        }
        (CHANCE_ROOM * share).clamp(LEAST_CHANCE, MOST_CHANCE)
    }

    pub fn loudest_control_row(&self) -> f32 {
        stats::max(self.control_rows.iter().copied()).unwrap_or(0.0)
    }

    /// A row of a trial like this one is a spike if its error is larger.
    pub fn spike_limit(&self, trial: &Trial) -> f32 {
        let has_noise_of_its_own = 2 * trial.differences().len() > trial.errors.len();
        let room = match self.level().is_none() && has_noise_of_its_own {
            true => SPIKE_ROOM_WITHOUT_A_TAIL,
            false => SPIKE_ROOM,
        };
        (room * self.limit()).max(SPIKE_ROOM * self.loudest_control_row())
    }
}
