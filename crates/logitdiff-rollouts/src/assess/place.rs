//! Asks the judge whether a part of the batch is louder than the rest, and finds out which.

use super::errors::Errors;
use super::finding::Fault;
use super::part::{Axis, Part};
use super::screened::Screened;
use super::size;
use crate::limits;
use logitdiff_core::internal::judge::{Judgement, Place, TestSettings, judge};
use logitdiff_core::internal::locate::{CleanErrors, ColumnUnit, find_step};
use logitdiff_core::internal::stats::{self, Tally};

/// Turns and positions explain alike where every turn starts at one position. Then the turn says more.
const AXES: [Axis; 3] = [Axis::Turn, Axis::Response, Axis::Sequence];
const CLEARLY_BETTER: f64 = 1.01;

/// A clean part is taken to be no quieter than `least_level`.
pub fn loud_part(errors: &Errors, least_level: f32) -> Option<(Fault, Part)> {
    let all: Vec<usize> = (0..errors.levels.len()).collect();
    let settings = TestSettings {
        judges_size: false,
        ..size::settings(1.0)
    };
    let screened = Screened::new(errors, &all);
    let judgement = judge(&screened.sample(least_level, settings));
    if !judgement.fails() {
        return None;
    }
    let search = Search {
        errors,
        clean_errors: CleanErrors {
            highest_mean: least_level.ln() + judgement.rms().clean,
            // The judge's deviation is that of a block's mean, and the search takes single tokens.
            deviation: judgement.rms().deviation * (screened.block as f32).sqrt(),
        },
        clean: least_level.ln() + judgement.rms().level,
        judgement: &judgement,
    };
    let (loud, others): (Vec<usize>, Vec<usize>) = all.iter().partition(|&&response| search.is_loud(response));
    let found = search.some_sequences(&loud, &others);
    Some(
        found
            .or_else(|| search.onset(&all))
            .or_else(|| search.onset(&loud))
            .unwrap_or_else(|| search.rest(all)),
    )
}

struct Search<'a> {
    errors: &'a Errors<'a>,
    judgement: &'a Judgement,
    /// The mean logarithm of a clean part's errors.
    clean: f32,
    clean_errors: CleanErrors,
}

impl Search<'_> {
    fn is_loud(&self, response: usize) -> bool {
        let level = self.errors.levels[response];
        let by_chance = limits::MARGINS.doubt / (level.count as f32).sqrt();
        level.mean() > self.clean + limits::CLEAR_STEP.ln().max(by_chance)
    }

    fn ratio(&self, level: Tally) -> f32 {
        (level.mean() - self.clean).exp()
    }

    /// Loud from their first tokens on, while others are clean.
    fn some_sequences(&self, loud: &[usize], others: &[usize]) -> Option<(Fault, Part)> {
        let start_of = |&response: &usize| self.errors.along(response, 0..).take(limits::SHORTEST_STRETCH);
        let start: Tally = loud.iter().flat_map(start_of).map(|(_, log)| log).collect();
        let whole = self.errors.level_of(loud);
        let starts_loud = start.mean() - self.clean > (whole.mean() - self.clean) * limits::WRONG_FROM_THE_START;
        (starts_loud && self.errors.level_of(others).count > 0)
            .then(|| self.sequences(loud.to_vec(), self.ratio(whole)))
    }

    fn sequences(&self, responses: Vec<usize>, ratio: f32) -> (Fault, Part) {
        let part = Part::whole(responses);
        (
            Fault::Sequences {
                sequences: part.sequences(self.errors.batch),
                ratio,
            },
            part,
        )
    }

    /// A sharp step that these responses share, along whichever axis shows it best.
    fn onset(&self, responses: &[usize]) -> Option<(Fault, Part)> {
        let (axis, columns) = self.best_axis(responses)?;
        let unit = match axis {
            Axis::Turn => ColumnUnit::Turn,
            Axis::Response | Axis::Sequence => ColumnUnit::Position,
        };
        let step = find_step((0..).zip(columns), unit, self.clean_errors)?;
        // A fainter step would not have failed the batch. It is the mean of responses with a step and others without.
        if step.rise <= limits::CLEAR_STEP.ln() {
            return None;
        }
        let from = step.first;
        let reaches = |&response: &usize| axis.along(&self.errors.batch.responses[response]).last() >= Some(from);
        let part = Part {
            responses: responses.iter().copied().filter(reaches).collect(),
            axis,
            from,
        };
        Some((
            Fault::Onset {
                axis,
                from,
                sequences: part.sequences(self.errors.batch),
                ratio: step.rise.exp(),
            },
            part,
        ))
    }

    /// The axis along which one cut explains the most of the errors' variance, with its columns.
    fn best_axis(&self, responses: &[usize]) -> Option<(Axis, Vec<Tally>)> {
        let (mut best, mut best_gain) = (None, 0.0);
        for axis in AXES {
            let columns = self.columns(responses, axis);
            if let Some(split) = stats::best_split(&columns)
                && split.gain > CLEARLY_BETTER * best_gain
            {
                (best, best_gain) = (Some((axis, columns)), split.gain);
            }
        }
        best
    }

    /// The logarithms of the errors at each place along the axis.
    fn columns(&self, responses: &[usize], axis: Axis) -> Vec<Tally> {
        let mut columns: Vec<Tally> = Vec::new();
        for &response in responses {
            for (place, log) in self
                .errors
                .along(response, axis.along(&self.errors.batch.responses[response]))
            {
                columns.resize(columns.len().max(place as usize + 1), Tally::default());
                columns[place as usize].add(log);
            }
        }
        columns
    }

    /// Whatever the judge saw: a rise along all responses, one position of all, or a stretch of one.
    fn rest(&self, all: Vec<usize>) -> (Fault, Part) {
        let rank = |place: Place| match place {
            Place::Stretch { .. } => 2,
            Place::Column { .. } => 1,
            _ => 0,
        };
        let evidence = self
            .judgement
            .failures()
            .min_by_key(|evidence| rank(evidence.place))
            .expect("the judge failed it");
        let ratio = evidence.size / self.judgement.rms().level.exp();
        match evidence.place {
            Place::Stretch { sequence, .. } => {
                let is_wrong = |&response: &usize| response == sequence as usize || self.is_loud(response);
                self.sequences(all.into_iter().filter(is_wrong).collect(), ratio)
            }
            Place::Column { position } => (Fault::Column { position, ratio }, Part::whole(all)),
            _ => (Fault::Growth { ratio }, Part::whole(all)),
        }
    }
}
