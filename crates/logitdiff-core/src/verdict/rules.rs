//! Users' own rules: whether the run meets them, and how they sit against the noise.

use serde::Serialize;

use super::refusals;
use crate::judge::{PlantedFault, Power, peak_factor};
use crate::limits::LEAST_KL_COVERAGE;
use crate::measure::{Fork, MeasuredSequence, Position, Role, TIER_DEPTH};
use crate::run::Basis;
use crate::selection::Selection;
use crate::stats;
use logitdiff_files::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum RuleKind {
    Tolerance,
    TwoTier,
    MaxKl,
    TopN,
    AcceptKl,
    AcceptPerplexity,
}

#[derive(Clone, Copy)]
pub struct Rule {
    pub kind: RuleKind,
    /// For a tolerance, the atol.
    pub limit: f64,
    pub rtol: f64,
}

#[derive(Clone, Copy, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Place {
    pub sequence: usize,
    pub position: u32,
}

pub struct RuleOutcome {
    pub rule: Rule,
    pub passed: bool,
    /// How many positions break it.
    pub failures: usize,
    /// The candidate's figure at its worst position. For a tolerance, that is the atol that it would need.
    pub observed: Option<f32>,
    pub worst: Option<Place>,
    /// The same figure for a correct run, or infinity where no limit would do.
    pub noise: Option<f32>,
    pub tighter_than_noise: Option<bool>,
    /// The faults that the judge would catch and the rule would pass, by estimate.
    pub lets_through: Vec<PlantedFault>,
}

impl RuleOutcome {
    pub(super) fn new(rule: Rule, passed: bool) -> Self {
        Self {
            rule,
            passed,
            failures: 0,
            observed: None,
            worst: None,
            noise: None,
            tighter_than_noise: None,
            lets_through: Vec::new(),
        }
    }
}

/// The tightest limits that a correct run meets.
pub struct FittingLimits {
    pub atol: f32,
    pub rtol: f64,
    pub kl: Option<f32>,
}

/// `correct_run` is the run whose figures stand for the noise, if there is one.
pub fn check_rules(
    selection: &Selection,
    correct_run: Option<Role>,
    power: Option<&Power>,
) -> Result<Vec<RuleOutcome>> {
    let options = selection.options;
    let mut outcomes = Vec::new();
    if let Some(tolerance) = options.tolerance() {
        let kind = if options.two_tier {
            RuleKind::TwoTier
        } else {
            RuleKind::Tolerance
        };
        outcomes.push(
            Rule {
                kind,
                limit: tolerance.atol,
                rtol: tolerance.rtol,
            }
            .check(selection, correct_run, power),
        );
    }
    if let Some(limit) = options.max_kl {
        let outcome = Rule::new(RuleKind::MaxKl, limit).check(selection, correct_run, power);
        // A KL from the listed tokens is a lower bound, which can break the rule but cannot show that it holds.
        let coverage = selection
            .sound()
            .map(|position| position.kl_coverage)
            .fold(1.0, f32::min);
        if outcome.passed && coverage < LEAST_KL_COVERAGE {
            return Err(refusals::kl_not_covered(selection.setup(), coverage));
        }
        outcomes.push(outcome);
    }
    if let Some(n) = options.top_n {
        outcomes.push(check_top_n(selection, n)?);
    }
    Ok(outcomes)
}

pub fn fitting_limits(selection: &Selection, correct_run: Role) -> Option<FittingLimits> {
    if selection.setup().poorer_side().basis == Basis::Sketch || selection.options.two_tier {
        return None;
    }
    let rtol = selection.options.tolerance().map_or(0.0, |tolerance| tolerance.rtol);
    let loudest = |kind| {
        Rule { kind, limit: 0.0, rtol }
            .loudest(selection, correct_run)
            .filter(|figure| figure.is_normal())
    };
    let kl = loudest(RuleKind::MaxKl).filter(|_| selection.basis() == Basis::Dense);
    Some(FittingLimits {
        atol: loudest(RuleKind::Tolerance)?,
        rtol,
        kl,
    })
}

/// vLLM's rule: where two generations part, each side's token is among the other's top `n`. Given tokens never part, so
/// there it is asked of the best tokens at every position.
fn check_top_n(selection: &Selection, n: usize) -> Result<RuleOutcome> {
    let mut forks = Vec::new();
    for sequence in &selection.measurements.sequences {
        if let Some((parting, fork)) = sequence.parting.zip(sequence.fork) {
            forks.push((
                Place {
                    sequence: sequence.index,
                    position: parting.index as u32 - 1,
                },
                fork,
            ));
        }
    }
    let generates = |sequence: &MeasuredSequence| sequence.generated_from.is_some() || sequence.parting.is_some();
    for row in &selection.rows {
        let sequence = &selection.measurements.sequences[row.sequence as usize];
        let fork = row
            .position
            .rule_figures
            .as_ref()
            .and_then(|figures| figures.best_tokens);
        if let Some(fork) = fork.filter(|_| !generates(sequence)) {
            forks.push((
                Place {
                    sequence: sequence.index,
                    position: row.position.index,
                },
                fork,
            ));
        }
    }
    let compares_generations = |sequence: &MeasuredSequence| generates(sequence) && sequence.tokens.is_some();
    if forks.is_empty() && !selection.measurements.sequences.iter().any(compares_generations) {
        return Err(refusals::no_such_figure(selection.setup(), "top-n"));
    }

    let mut failures = Vec::new();
    let mut deepest_rank = None;
    for (place, Fork { reference, candidate }) in forks {
        for choice in [reference, candidate] {
            if !choice.rival_listed && choice.ahead_of_rival < n {
                return Err(refusals::top_n_too_deep(
                    selection.setup(),
                    place.sequence,
                    n,
                    choice.ahead_of_rival,
                ));
            }
        }
        let rank = reference.ahead_of_rival.max(candidate.ahead_of_rival) + 1;
        deepest_rank = deepest_rank.max(Some(rank));
        if rank > n {
            failures.push(place);
        }
    }
    Ok(RuleOutcome {
        failures: failures.len(),
        observed: deepest_rank.map(|rank| rank as f32),
        worst: failures.first().copied(),
        ..RuleOutcome::new(Rule::new(RuleKind::TopN, n as f64), failures.is_empty())
    })
}

/// The private methods are for the rules on a figure of each position: the two tolerances and the KL.
impl Rule {
    pub(super) fn new(kind: RuleKind, limit: f64) -> Self {
        Self { kind, limit, rtol: 0.0 }
    }

    fn check(self, selection: &Selection, correct_run: Option<Role>, power: Option<&Power>) -> RuleOutcome {
        let mut outcome = RuleOutcome::new(self, true);
        for row in &selection.rows {
            let Some(figure) = self.figure(row.position, Role::Candidate) else {
                continue;
            };
            outcome.failures += usize::from(self.is_broken_by(figure));
            if outcome.observed.is_none_or(|worst| figure > worst) {
                outcome.observed = Some(figure);
                outcome.worst = Some(Place {
                    sequence: selection.sequence_number(row.sequence),
                    position: row.position.index,
                });
            }
        }
        outcome.passed = outcome.failures == 0;
        outcome.observed = outcome.observed.filter(|figure| figure.is_finite());

        let Some(correct_run) = correct_run else { return outcome };
        outcome.noise = self.loudest(selection, correct_run);
        outcome.tighter_than_noise = outcome.noise.map(|noise| self.is_broken_by(noise));
        if let Some(power) = power.filter(|_| outcome.tighter_than_noise == Some(false)) {
            outcome.lets_through = power
                .faults()
                .filter(|&fault| self.lets_through(fault, selection, correct_run))
                .collect();
        }
        outcome
    }

    /// Infinity where no limit would do.
    fn figure(self, position: &Position, role: Role) -> Option<f32> {
        if role == Role::Candidate && position.fault.is_some() {
            return Some(f32::INFINITY);
        }
        let gap = position.gap_of(role)?;
        let figures = position.rule_figures.as_deref();
        match self.kind {
            RuleKind::TwoTier => *figures?.two_tier_atol.get(role),
            RuleKind::MaxKl => figures.and_then(|figures| *figures.clipped_kl.get(role)).or(gap.kl),
            _ => Some(gap.atol_needed),
        }
    }

    fn loudest(self, selection: &Selection, role: Role) -> Option<f32> {
        stats::max(selection.positions().filter_map(|position| self.figure(position, role)))
    }

    fn is_broken_by(self, figure: f32) -> bool {
        if self.kind == RuleKind::MaxKl {
            f64::from(figure) >= self.limit
        } else {
            figure > self.limit as f32
        }
    }

    fn lets_through(self, fault: PlantedFault, selection: &Selection, correct_run: Role) -> bool {
        let with_fault = selection.positions().filter_map(|position| {
            let (noise, effect) = (self.figure(position, correct_run)?, self.effect(fault, position)?);
            Some(if self.kind == RuleKind::MaxKl {
                noise + effect
            } else {
                noise.hypot(effect)
            })
        });
        let figure = match fault {
            PlantedFault::OnePosition(_) => stats::median(with_fault),
            _ => stats::max(with_fault),
        };
        figure.is_some_and(|figure| !self.is_broken_by(figure))
    }

    /// About what a fault would add to a position's figure. KL is half the variance of the error under the reference.
    fn effect(self, fault: PlantedFault, position: &Position) -> Option<f32> {
        let rtol = self.rtol as f32;
        let best = position.reference.top().first().map(|best| best.value);
        Some(match fault {
            PlantedFault::Scale(change) => match self.kind {
                RuleKind::MaxKl => change * change * position.shape?.varentropy / 2.0,
                _ => (change - rtol).max(0.0) * position.shape?.largest_magnitude,
            },
            PlantedFault::Everywhere(size) | PlantedFault::OnePosition(size) => match self.kind {
                RuleKind::MaxKl => size * size / 2.0 * -(2.0 * (best? - position.reference.log_sum)).exp_m1(),
                RuleKind::TwoTier => (size * peak_factor(TIER_DEPTH as u32) - rtol * best?.abs()).max(0.0),
                _ => size * peak_factor(position.entries),
            },
        })
    }
}
