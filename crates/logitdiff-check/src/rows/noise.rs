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

use super::controls::{Controls, Shown, are_exact, before_a_gross_row, level_of};
use crate::limits::{
    BROKEN_ROW, CHANCE_ROOM, FEWEST_EXACT_ROWS, FINEST_NOISE, LEAST_CHANCE, LEAST_NOISE, MOST_CHANCE, MOST_NOISE,
    MOST_SHARED_NOISE, ROOM, SHARED_NOISE_ROOM, SPIKE_ROOM, SPIKE_ROOM_WITHOUT_A_TAIL, UNSEEN_NOISE,
};
use crate::scenario::{Plain, Scenario};
use crate::trials::Trial;

pub struct Noise {
    precision: Option<Precision>,
    /// The highest level of a trial with a trigger, against the same request again.
    level_with_triggers: f32,
    /// Every request that ran alone, against its prefill, that no fault is known to have touched.
    controls: Controls,
    shown: Shown,
}

impl Noise {
    pub fn new(precision: Option<Precision>) -> Self {
        Self {
            precision,
            level_with_triggers: 0.0,
            controls: Controls::default(),
            shown: Shown::default(),
        }
    }

    /// For every trial, before it is judged.
    pub fn observe(&mut self, scenario: &Scenario, trial: &Trial) {
        if scenario.is_quiet() {
            self.add_rows(trial, true);
        } else if scenario.plain == Plain::Again {
            let level = level_of(&trial.differences());
            self.level_with_triggers = self.level_with_triggers.max(level.unwrap_or(0.0));
        }
    }

    /// For a trial that has been observed, and that no fault is known to have touched.
    pub fn add_control(&mut self, scenario: &Scenario, trial: &Trial) {
        if scenario.plain == Plain::Prefill && !scenario.is_quiet() {
            self.add_rows(trial, false);
        }
    }

    fn add_rows(&mut self, trial: &Trial, is_quiet: bool) {
        self.controls.add(trial, is_quiet);
        self.shown = self.controls.shown(self.gross());
    }

    /// None where the quiet trials were identical.
    pub fn level(&self) -> Option<f32> {
        self.shown.level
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

    /// The highest limit that the precision allows. Nothing that the server does can raise it.
    fn gross(&self) -> f32 {
        ROOM * MOST_NOISE * self.usual()
    }

    /// Whether the trial has a row that no noise gives, however rarely: NaN, or a gross one on an exact path.
    pub fn cannot_explain(&self, trial: &Trial) -> bool {
        let jumps = |errors: Vec<f32>| {
            let before = before_a_gross_row(&errors, self.gross());
            (FEWEST_EXACT_ROWS..errors.len()).contains(&before.len()) && are_exact(before)
        };
        trial.largest_error() >= BROKEN_ROW || trial.errors_by_request().any(jumps)
    }

    /// Whether decoding differs from a prefill by more than the precision explains, as a rule or in a quarter of the rows.
    pub fn is_too_high(&self) -> bool {
        self.level().is_some_and(|level| level > self.most()) || self.shown.upper_quartile > ROOM * self.most()
    }

    /// A row with a larger error is loud. Where the tail is heavy, it still leaves three control rows in four quiet.
    pub fn limit(&self) -> f32 {
        let usual = match self.level() {
            Some(level) => level.max(LEAST_NOISE * self.usual()),
            None => UNSEEN_NOISE * self.usual(),
        };
        (ROOM * usual).max(self.shown.upper_quartile).min(ROOM * self.most())
    }

    /// The error that a quarter of the control rows exceed.
    pub fn upper_quartile(&self) -> f32 {
        self.shown.upper_quartile
    }

    pub fn control_rows(&self) -> usize {
        self.shown.rows.len()
    }

    pub fn loud_control_rows(&self) -> usize {
        let limit = self.limit();
        self.shown.rows.iter().filter(|&&size| size > limit).count()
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
        stats::max(self.shown.rows.iter().copied()).unwrap_or(0.0)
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
