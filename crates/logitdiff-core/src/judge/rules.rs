//! Users' own rules: whether the run meets them, and how they sit against the noise.

use super::Judged;
use super::floor::peak_factor;
use super::power::{Fault, Power};
use crate::limits::LEAST_KL_COVERAGE;
use crate::measure::{Gap, Position, Setup};
use crate::report::body::{FaultKind, Place, RuleKind, RuleResult, SuggestedLimits};
use crate::run::Basis;
use crate::wording::{count, either, exact, number, percent, times};
use crate::{Error, Options, Result, stats};

/// How far above the measured noise an offered limit lies. KL goes with the square of the error.
const HEADROOM: f32 = 2.0;

pub fn refuse_uncheckable_rules(setup: &Setup, options: &Options) -> Result<()> {
    let poorer =
        [&setup.reference, &setup.candidate].into_iter().min_by_key(|run| run.basis).unwrap_or(&setup.reference);
    let golden = [&setup.reference, &setup.candidate].into_iter().find(|run| run.basis == Basis::Sketch);
    let refuse = |flag: &str, run: &crate::measure::RunInfo| {
        let holds = match run.basis {
            Basis::Sketch => "a golden keeps only a summary of each row",
            Basis::TopK => "it holds only the top logprobs",
            _ => "it holds only the actual tokens' logprobs",
        };
        let next_step = format!("Drop {flag} for the calibrated verdict, or compare the full logits.");
        Err(Error::new(format!("{flag} cannot be checked, because {holds}"), next_step).in_file(&run.name))
    };
    let needs = [
        (options.two_tier, "--two-tier", Basis::Dense),
        (options.clip_logits_epsilon.is_some(), "--clip-logits-epsilon", Basis::Dense),
        (options.max_kl.is_some(), "--max-kl", Basis::TopK),
        (options.accept_kl.is_some(), "--accept-kl", Basis::TopK),
        (options.top_n.is_some(), "--top-n", Basis::TopK),
    ];
    if let Some((_, flag, _)) = needs.iter().find(|(given, _, least)| *given && poorer.basis < *least) {
        return refuse(flag, poorer);
    }
    let exact = [(options.max_kl, "--max-kl"), (options.atol, "--atol"), (options.rtol, "--rtol")];
    match golden.zip(exact.iter().find(|(limit, _)| limit.is_some())) {
        Some((golden, (_, flag))) => refuse(flag, golden),
        None => Ok(()),
    }
}

/// A rule on a figure of each position.
#[derive(Clone, Copy)]
struct Rule {
    kind: RuleKind,
    limit: f64,
    rtol: f64,
}

impl Rule {
    /// The candidate's figure, or the baseline's. Infinity where no limit would do.
    fn figure(&self, position: &Position, baseline: bool) -> Option<f32> {
        let gap: &Gap = if baseline { position.noise.as_ref()? } else { &position.gap };
        let (figures, side) = (position.rule_figures.as_deref(), usize::from(baseline));
        let broken = !baseline && position.fault.is_some();
        match self.kind {
            RuleKind::TwoTier if !broken => figures?.two_tier_atol[side],
            RuleKind::Tolerance if !broken => Some(gap.atol_needed),
            RuleKind::MaxKl if !broken => figures.and_then(|figures| figures.clipped_kl[side]).or(gap.kl),
            _ => Some(f32::INFINITY),
        }
    }

    fn breaks(&self, figure: f32) -> bool {
        if self.kind == RuleKind::MaxKl { f64::from(figure) >= self.limit } else { figure > self.limit as f32 }
    }

    fn flags(&self) -> String {
        match self.kind {
            RuleKind::MaxKl => format!("--max-kl {}", exact(self.limit)),
            RuleKind::TwoTier => format!("--two-tier --atol {} --rtol {}", exact(self.limit), exact(self.rtol)),
            _ => format!("--atol {} --rtol {}", exact(self.limit), exact(self.rtol)),
        }
    }

    /// About what a fault would add to a position's figure.
    fn effect(&self, fault: Fault, position: &Position) -> Option<f32> {
        let best = position.reference.top().first().map(|best| best.value);
        Some(match (self.kind, fault) {
            (RuleKind::MaxKl, Fault::Temperature(change)) => change * change * position.shape?.varentropy / 2.0,
            (RuleKind::MaxKl, Fault::Everywhere(size) | Fault::OnePosition(size)) => {
                size * size / 2.0 * -(2.0 * (best? - position.reference.log_sum)).exp_m1()
            }
            (_, Fault::Temperature(change)) => (change - self.rtol as f32).max(0.0) * position.shape?.largest_magnitude,
            (RuleKind::TwoTier, Fault::Everywhere(size) | Fault::OnePosition(size)) => {
                (size * peak_factor(5) - self.rtol as f32 * best?.abs()).max(0.0)
            }
            (_, Fault::Everywhere(size) | Fault::OnePosition(size)) => size * peak_factor(position.entries),
        })
    }

    fn lets_through(&self, fault: Fault, judged: &Judged, noise_is_baseline: bool) -> bool {
        let faulted = judged.positions().filter_map(|position| {
            let (noise, effect) = (self.figure(position, noise_is_baseline)?, self.effect(fault, position)?);
            Some(if self.kind == RuleKind::MaxKl { noise + effect } else { noise.hypot(effect) })
        });
        let figure = if let Fault::OnePosition(_) = fault { stats::median(faulted) } else { stats::max(faulted) };
        figure.is_some_and(|figure| !self.breaks(figure))
    }

    fn check(&self, judged: &Judged, noise: Option<Noise>, power: Option<&Power>) -> RuleResult {
        let figures =
            || judged.rows.iter().filter_map(|&(sequence, _, p)| Some((self.figure(p, false)?, sequence, p.index)));
        let worst = figures().reduce(|worst, next| if next.0 > worst.0 { next } else { worst });
        let failures = figures().filter(|(figure, ..)| self.breaks(*figure)).count();
        let noise_figure = noise.and_then(|noise| self.loudest(judged, noise));
        let faults = power.into_iter().flat_map(Power::faults);
        let flakes = noise_figure.map(|figure| self.breaks(figure));
        let missed = faults
            .filter(|&fault| flakes == Some(false) && self.lets_through(fault, judged, noise == Some(Noise::Baseline)));
        let missed: Vec<Fault> = missed.collect();
        RuleResult {
            rule: self.kind,
            flags: self.flags(),
            passed: failures == 0,
            failures,
            observed: worst.map(|(figure, ..)| figure).filter(|figure| figure.is_finite()),
            worst: worst.map(|(_, sequence, position)| Place {
                sequence: judged.measurements.sequences[sequence as usize].index,
                position,
            }),
            noise: noise_figure.filter(|figure| figure.is_finite()),
            tighter_than_noise: flakes,
            lets_through: missed.iter().map(|&fault| kind_of(fault)).collect(),
            remark: noise_figure.map(|figure| self.remark(figure, &missed)),
        }
    }

    fn loudest(&self, judged: &Judged, noise: Noise) -> Option<f32> {
        stats::max(judged.positions().filter_map(|position| self.figure(position, noise == Noise::Baseline)))
    }

    fn remark(&self, noise: f32, missed: &[Fault]) -> String {
        let name = if self.kind == RuleKind::MaxKl { "a KL of" } else { "an atol of" };
        if noise.is_infinite() {
            return "Noise alone breaks this rule at any tolerance, so it will flake.".to_owned();
        } else if self.breaks(noise) {
            return format!("It is tighter than the noise, which needs {name} {}, so it will flake.", number(noise));
        }
        let above = match noise {
            0.0 => "It lies above all of the noise".to_owned(),
            _ => format!(
                "It lies {} above the noise, which needs {name} {}",
                times(self.limit as f32 / noise),
                number(noise)
            ),
        };
        let missed: Vec<String> = missed.iter().map(|&fault| describe(fault)).collect();
        match missed.is_empty() {
            true => format!("{above}."),
            false => format!("{above}, and lets through {}, which the calibrated check catches.", either(&missed)),
        }
    }
}

/// Whose figures stand for the noise: the baseline's, or a candidate's that was judged to be noise.
#[derive(Clone, Copy, PartialEq)]
pub enum Noise {
    Baseline,
    Candidate,
}

fn kind_of(fault: Fault) -> FaultKind {
    match fault {
        Fault::Everywhere(_) => FaultKind::ExtraError,
        Fault::OnePosition(_) => FaultKind::OnePosition,
        Fault::Temperature(_) => FaultKind::Temperature,
    }
}

pub fn describe(fault: Fault) -> String {
    match fault {
        Fault::Everywhere(size) => format!("an extra error of {} in every logit", number(size)),
        Fault::OnePosition(size) => format!("one position off by {}", number(size)),
        Fault::Temperature(change) => format!("a temperature off by {}", percent(change)),
    }
}

pub fn check_rules(judged: &Judged, noise: Option<Noise>, power: Option<&Power>) -> Result<Vec<RuleResult>> {
    let options = judged.options;
    let coverage = judged.positions().filter(|position| position.fault.is_none()).map(|position| position.kl_coverage);
    let coverage = coverage.fold(1.0, f32::min);
    let kind = if options.two_tier { RuleKind::TwoTier } else { RuleKind::Tolerance };
    let tolerance = options.tolerance().map(|(limit, rtol)| Rule { kind, limit, rtol });
    let max_kl = options.max_kl.map(|limit| Rule { kind: RuleKind::MaxKl, limit, rtol: 0.0 });
    let results: Vec<_> = [tolerance, max_kl].iter().flatten().map(|rule| rule.check(judged, noise, power)).collect();
    // A KL from the listed tokens is a lower bound, which can break the rule but cannot show that it holds.
    if results.iter().any(|result| result.rule == RuleKind::MaxKl && result.passed) && coverage < LEAST_KL_COVERAGE {
        let cause =
            format!("--max-kl cannot be checked, because the top logprobs cover only {} of a row", percent(coverage));
        let error = Error::new(cause, "Drop --max-kl for the calibrated verdict, or record more of them.");
        return Err(error.in_file(&judged.measurements.setup.candidate.name));
    }
    Ok(results)
}

pub fn suggest_limits(judged: &Judged, noise: Noise) -> Option<SuggestedLimits> {
    let setup = &judged.measurements.setup;
    let tolerance = judged.options.tolerance();
    if setup.reference.basis.min(setup.candidate.basis) == Basis::Sketch || judged.options.two_tier {
        return None;
    }
    let rtol = tolerance.map_or(0.0, |(_, rtol)| rtol);
    let loudest = |kind| Rule { kind, limit: 0.0, rtol }.loudest(judged, noise).filter(|figure| figure.is_normal());
    let (atol, kl) = (loudest(RuleKind::Tolerance)?, loudest(RuleKind::MaxKl).filter(|_| setup.basis == Basis::Dense));
    let of_kl = kl.map_or_else(String::new, |kl| format!(" and reached a KL of {}", number(kl)));
    Some(SuggestedLimits {
        atol: round_up(HEADROOM * atol),
        rtol,
        max_kl: kl.map(|kl| round_up(HEADROOM * HEADROOM * kl)),
        rationale: format!(
            "Over {}, a correct run needed an atol of {} at rtol {rtol}{of_kl}; these limits allow for {HEADROOM} \
             times its error.",
            count(judged.rows.len(), "position"),
            number(atol),
        ),
    })
}

/// Up to two significant digits.
fn round_up(value: f32) -> f64 {
    let exponent = value.log10().floor() as i32 - 1;
    let digits = (f64::from(value) / 10_f64.powi(exponent)).ceil();
    format!("{digits}e{exponent}").parse().unwrap_or(value.into())
}
