//! Error that is spread over whole sequences: some of them, all of them, or all and growing.

use super::{Case, Explanation};
use crate::judge::{Point, Test, judge_sample};
use crate::limits::{CLEAR_STEP, CORRELATED_POSITIONS, FIRST_POSITION_ROOM, MARGINS};
use crate::report::body::{Finding, Pattern};
use crate::stats;
use crate::wording::{count, listed, number, times};

impl Case<'_> {
    /// The sequences that fail by themselves, or all of them where only their sum does.
    pub(super) fn wrong_sequences(&self) -> Vec<&[Point]> {
        let is_wrong = |points: &&[Point]| {
            let loud = self.mean_excess(*points) > Some(self.reckoning().clean + CLEAR_STEP.ln());
            loud || judge_sample(&self.sample.with_points(points.iter().copied())).fails()
        };
        let wrong: Vec<&[Point]> = self.sequences().filter(is_wrong).collect();
        if wrong.is_empty() { self.sequences().collect() } else { wrong }
    }

    /// Whether position 0 is clean, if it was compared.
    fn starts_clean(&self) -> Option<bool> {
        let reckoning = self.reckoning();
        let first = self.mean_excess(self.points().iter().filter(|point| point.first))?;
        // Without a baseline, a correct position 0 may be louder than the floor says.
        let room = if self.sample.allowance.measured || first > reckoning.ratio.ln() {
            0.0
        } else {
            FIRST_POSITION_ROOM[1].ln()
        };
        Some(first <= reckoning.clean + reckoning.deviation + room)
    }
}

pub fn some_sequences(case: &Case) -> Option<Explanation> {
    const START: usize = 8;
    let wrong = case.wrong_sequences();
    let is_wrong = |point: &Point| wrong.binary_search_by_key(&point.sequence, |points| points[0].sequence).is_ok();
    let rest: Vec<Point> = case.points().iter().filter(|point| !is_wrong(point)).copied().collect();
    let clean =
        case.mean_excess(rest.iter().filter(|point| !point.first)).filter(|&mean| mean <= case.reckoning().clean)?;
    // A short sequence may look clean only because an error that grows has had no time to.
    let reach = rest.iter().map(|point| point.row).max()?;
    let starts_wrong = |points: &&&[Point]| {
        let start = points.iter().filter(|point| !point.first && point.row <= reach).take(START);
        stats::median(start.map(|point| case.excess(point))).is_some_and(|start| start > clean + CLEAR_STEP.ln())
    };
    if 3 * wrong.iter().filter(starts_wrong).count() < 2 * wrong.len() {
        return None;
    }

    let points = || wrong.iter().copied().flatten();
    let (sequences, ratio) = (case.sequence_numbers(points()), times(case.mean_excess(points())?.exp()));
    let longest = |points: &[Point]| points.last().map_or(0, |point| point.position);
    let (own, others): (Vec<_>, Vec<_>) = case.sequences().partition(|points| is_wrong(&points[0]));
    let [own, others] = [own, others].map(|group| group.into_iter().map(longest).collect::<Vec<_>>());
    let (which, look_at) = if own.iter().max() < others.iter().min() {
        (" They are the shorter ones.", "padding: the attention mask and the position ids")
    } else if own.iter().min() > others.iter().max() {
        (" They are the longer ones.", "what switches with the length, such as RoPE scaling or a kernel, and the mask")
    } else {
        ("", "batching: offsets into the batch, cache slots, padding, or an adapter on some requests")
    };
    let names = listed("sequence", &sequences);
    let finding = Finding {
        first_position: points().map(|point| point.position).min(),
        sequences,
        ..Finding::new(
            Pattern::SomeSequences,
            format!("{ratio} {} in {names}, and clean elsewhere", case.noise()),
            format!(
                "{} of {} wrong from the start.{which}",
                wrong.len(),
                count(own.len() + others.len(), "sequence") + if wrong.len() == 1 { " is" } else { " are" }
            ),
            look_at,
        )
    };
    Some(Explanation { finding, rest, remaining: None })
}

pub fn position_dependent(case: &Case) -> Option<Explanation> {
    let points = || case.points().iter().filter(|point| !point.first);
    let at =
        |share| stats::quantile(points().map(|point| point.position as f32), share).map(|position| position as u32);
    let (early_end, late_start) = (at(0.15)?, at(0.6)?);
    let early = || points().filter(|point| point.position <= early_end);
    let (start, end) =
        (case.mean_excess(early())?, case.mean_excess(points().filter(|point| point.position > late_start))?);
    let by_chance = MARGINS[0] * case.reckoning().deviation * (CORRELATED_POSITIONS / early().count() as f32).sqrt();
    let grows = end - start > by_chance.max(1.15_f32.ln())
        || case.judgement.alarms.iter().any(|alarm| alarm.test == Test::Trend);
    if !grows || case.starts_clean() == Some(false) {
        return None;
    }
    let opening =
        if case.starts_clean().is_some() { "Position 0, which attends only to itself, is clean. " } else { "" };
    let (start, end) = (times(start.exp()), times(end.exp()));
    let finding = Finding::new(
        Pattern::PositionDependent,
        format!("the error grows with position, to {end} {}", case.noise()),
        format!(
            "{opening}The error is {start} {} up to position {early_end}, and {end} past position {late_start}.",
            case.noise()
        ),
        "attention: RoPE (its base, scaling, layout and precision), position ids, the mask, the scale or a head",
    );
    Some(Explanation { finding, rest: Vec::new(), remaining: None })
}

pub fn uniform(case: &Case) -> Option<Explanation> {
    let failing = || case.judgement.alarms.iter().filter(|alarm| alarm.fails);
    let overall = format!("{} {}", times(case.reckoning().ratio), case.noise());
    let alarm = failing()
        .find(|alarm| alarm.test == Test::Size)
        .or(failing().find(|alarm| alarm.test != Test::Slope))
        .or(failing().next())?;
    let (ratio, limit) = (times(alarm.ratio), times(alarm.limit));
    let (summary, mut evidence) = match alarm.test {
        Test::Size => (
            format!("{overall} throughout"),
            format!("The error is {overall}, where {limit} would fail, and has no telling shape."),
        ),
        Test::Slope => (
            "the error leans with the logits".to_owned(),
            format!(
                "Its slope against them is {}, where noise stays under {}.",
                number(alarm.ratio),
                number(alarm.limit)
            ),
        ),
        _ => (
            format!("parts of the run reach {ratio} {}", case.noise()),
            format!(
                "The loudest part is {ratio} {}, where {limit} would fail. Overall it is {}.",
                case.noise(),
                times(case.reckoning().ratio)
            ),
        ),
    };
    let look_at =
        if case.starts_clean() == Some(true) && case.reckoning().ratio > CLEAR_STEP * case.reckoning().clean.exp() {
            evidence += " Position 0, which attends only to itself, is clean.";
            "attention first: RoPE, the mask, the scale and the order of heads. Runs with --layers name the layer"
        } else {
            "weights, activations and norms. Runs recorded with --layers name the first bad layer"
        };
    Some(Explanation {
        finding: Finding::new(Pattern::Uniform, summary, evidence, look_at),
        rest: Vec::new(),
        remaining: None,
    })
}
