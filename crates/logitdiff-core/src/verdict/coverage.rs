//! Whether the runs were compared in full: their sequences, their positions and their vocabularies.

use super::doubts::Doubt;
use super::partings::{JudgedParting, PartingKind};
use crate::measure::{Fault, Position};
use crate::selection::Selection;
use crate::{limits, stats};

pub fn doubts(selection: &Selection, partings: &[JudgedParting]) -> Vec<Doubt> {
    let other_inputs = partings
        .iter()
        .find(|parting| parting.kind == PartingKind::DifferentInputs);
    let doubts = [
        broken_reference(selection),
        other_inputs.map(|found| Doubt::OtherInputs {
            sequence: found.sequence,
            parting: found.parting,
        }),
        missing_sequences(selection),
        mostly_unscored(selection),
        only_first_positions(selection),
        blank_rows(selection),
        mass_past_width(selection, |position| position.cut_mass)
            .map(|(mass, width)| Doubt::CutVocabulary { mass, width }),
        mass_past_width(selection, |position| position.extra_mass)
            .map(|(mass, width)| Doubt::ExtraVocabulary { mass, width }),
    ];
    doubts.into_iter().flatten().collect()
}

fn broken_reference(selection: &Selection) -> Option<Doubt> {
    let mut rows = selection.rows.iter();
    let broken = rows.find(|row| matches!(row.position.fault.as_deref(), Some(Fault::BrokenReference)))?;
    Some(Doubt::BrokenReference {
        sequence: selection.sequence_number(broken.sequence),
        position: broken.position.index,
    })
}

fn missing_sequences(selection: &Selection) -> Option<Doubt> {
    let mut missing = selection.measurements.missing.clone();
    for sequence in &selection.measurements.sequences {
        let has_something_to_score = sequence.tokens.as_ref().is_none_or(|tokens| tokens.len() > 1);
        if sequence.positions.is_empty() && sequence.parting.is_none() && has_something_to_score {
            missing.push(sequence.index);
        }
    }
    missing.sort_unstable();
    (!missing.is_empty()).then_some(Doubt::MissingSequences(missing))
}

fn mostly_unscored(selection: &Selection) -> Option<Doubt> {
    selection.measurements.sequences.iter().find_map(|sequence| {
        // A sequence's last row has no next token, and so no logprob.
        let (compared, expected) = (sequence.positions.len(), sequence.expected.saturating_sub(1));
        let is_thin = compared > 0 && (compared as f32) < limits::LEAST_SCORED * expected as f32;
        is_thin.then_some(Doubt::MostlyUnscored {
            sequence: sequence.index,
            compared,
            expected,
        })
    })
}

/// A first token attends only to itself, so most of a language model has no part in its row.
fn only_first_positions(selection: &Selection) -> Option<Doubt> {
    let setup = selection.setup();
    let scores_tokens = !setup.holds_vectors && setup.width.is_none_or(|width| width > limits::FEW_CLASSES);
    let names_tokens = selection
        .measurements
        .sequences
        .iter()
        .all(|sequence| sequence.numbered && sequence.token(0).is_some());
    let only_first = selection.positions().all(|position| position.index == 0);
    (scores_tokens && names_tokens && only_first).then_some(Doubt::OnlyFirstPositions)
}

fn blank_rows(selection: &Selection) -> Option<Doubt> {
    let blank = selection
        .sound()
        .filter(|position| position.is_blank(selection.basis()))
        .count();
    let of_rows = selection.rows.len();
    (blank as f32 > limits::MOST_BLANK * of_rows as f32).then_some(Doubt::BlankRows { blank, of_rows })
}

/// Ids that only one side has are padding only as long as they hold no probability.
fn mass_past_width(selection: &Selection, mass: fn(&Position) -> f32) -> Option<(f32, usize)> {
    let mass = stats::mean(selection.positions().map(mass)).filter(|&mass| mass > limits::NEGLIGIBLE_MASS)?;
    Some((mass, selection.setup().width?))
}
