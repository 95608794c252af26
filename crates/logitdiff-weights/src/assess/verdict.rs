//! Weighs all pairs, what is left over and the settings.

use std::collections::BTreeSet;

use super::doubt::Doubt;
use super::excuses::{excuse_moved, excuse_rescaled, excuse_transformed};
use super::kinship::{Kinship, kinship};
use super::leftovers::{Unpaired, check_lengths, paired_sheets, take_whole_roles};
use super::pairs::judge_pairs;
use super::tensor::Judged;
use crate::checkpoint::Checkpoint;
use crate::pairing::{Basis, Pairing, Sheet, Sides};
use crate::settings::{self, Comparison, TIED_HEAD};
use logitdiff_core::Verdict;
use logitdiff_core::internal::Control;
use logitdiff_files::Result;

pub struct Assessment {
    pub judged: Vec<Judged>,
    /// The reference's and the candidate's sheet, where their names bind them and their shapes do not fit.
    pub misshapen: Vec<(usize, usize)>,
    /// The sheets that only the reference has, and those that only the candidate has. What is counted is a fault.
    pub missing: Unpaired,
    pub added: Unpaired,
    /// None where a side has none.
    pub settings: Option<Comparison>,
    /// Where hardly anything matches, in place of every other finding.
    pub kinship: Option<Kinship>,
    pub doubts: Vec<Doubt>,
}

pub fn assess(
    pairing: &Pairing,
    reference: &Checkpoint,
    candidate: &Checkpoint,
    control: Control,
) -> Result<Assessment> {
    let sides = &pairing.sides;
    let (ours_paired, theirs_paired) = paired_sheets(pairing);
    let mut own = Assessment {
        judged: judge_pairs(pairing, control)?,
        misshapen: pairing.misshapen.clone(),
        missing: Unpaired::new(reference, &sides.reference, &ours_paired, candidate)?,
        added: Unpaired::new(candidate, &sides.candidate, &theirs_paired, reference)?,
        settings: settings::compare(&reference.settings, &candidate.settings),
        kinship: None,
        doubts: Vec::new(),
    };
    let unknown_conversion = unknown_conversion(reference, candidate);
    let is_unknown_conversion = unknown_conversion.is_some();
    own.doubts.extend(unreadable(reference, candidate));
    own.doubts.extend(unknown_conversion);
    own.doubts.extend(excuse_rescaled(&mut own.judged, sides));
    own.doubts.extend(excuse_moved(&mut own.judged, sides));
    if own.doubts.is_empty() {
        own.kinship = kinship(&own.judged, &own.missing.counted, sides);
    }
    own.doubts
        .extend(check_lengths(&mut own.judged, sides, reference, candidate)?);
    own.doubt_unknown_tensors(sides, is_unknown_conversion);
    if candidate.settings.kind_of_model().is_some() && !candidate.is_from_mlx && !is_unknown_conversion {
        own.doubts.extend(unknown_names(&own.judged, sides));
    }
    own.doubt_settings(sides, candidate, is_unknown_conversion);
    Ok(own)
}

impl Assessment {
    pub fn verdict(&self) -> Verdict {
        let has_fault = self.judged.iter().any(|pair| pair.flaw.is_some())
            || !self.misshapen.is_empty()
            || !self.missing.counted.is_empty()
            || !self.added.counted.is_empty()
            || self.settings.as_ref().is_some_and(|own| !own.differences.is_empty());
        if has_fault || self.kinship.is_some() {
            Verdict::Diverged
        } else if !self.doubts.is_empty() {
            Verdict::Inconclusive
        } else if self.judged.iter().all(|pair| pair.sums.dd == 0.0) {
            Verdict::Identical
        } else {
            Verdict::Noise
        }
    }

    /// A role that is missing in every layer may lie, transformed, in tensors whose names mean nothing to us.
    fn doubt_unknown_tensors(&mut self, sides: &Sides, is_unknown_conversion: bool) {
        let mut unknown = take_whole_roles(&sides.candidate, &mut self.added.counted);
        unknown.retain(|_, sheets| {
            let first = &sides.candidate[sheets[0]];
            let is_a_fault = (first.identity.is_some() || first.name.is_bias()) && !is_unknown_conversion;
            if is_a_fault {
                self.added.counted.extend(sheets.iter());
            }
            !is_a_fault
        });
        let mut room: usize = unknown.values().map(|sheets| size_of(&sides.candidate, sheets)).sum();
        let mut transformed = excuse_transformed(&mut self.judged, sides, is_unknown_conversion);
        for (role, sheets) in take_whole_roles(&sides.reference, &mut self.missing.counted) {
            let size = size_of(&sides.reference, &sheets);
            if size <= room || is_unknown_conversion {
                room = room.saturating_sub(size);
                transformed.push(role.to_owned());
            } else {
                self.missing.counted.extend(sheets);
            }
        }
        if !transformed.is_empty() {
            self.doubts.push(Doubt::Transformed(transformed));
        }
        if !unknown.is_empty() {
            self.doubts
                .push(Doubt::UnknownTensors(unknown.into_keys().map(str::to_owned).collect()));
        }
    }

    fn doubt_settings(&mut self, sides: &Sides, candidate: &Checkpoint, is_unknown_conversion: bool) {
        let Some(settings) = &mut self.settings else { return };
        // Where the candidate's tensors fit its own setting, they have been checked as that setting uses them.
        let has_head = sides.candidate.iter().any(|sheet| sheet.name.is_head());
        if candidate.settings.ties_head() != Some(has_head) {
            settings.differences.retain(|difference| difference.name != TIED_HEAD);
        }
        if is_unknown_conversion && !settings.differences.is_empty() {
            let names = settings.differences.drain(..).map(|difference| difference.name);
            self.doubts.push(Doubt::UnlikeSettings(names.collect()));
        }
        if !settings.unknown.is_empty() {
            self.doubts.push(Doubt::UnknownSettings(settings.unknown.clone()));
        }
        if let Some((reference, candidate)) = settings.contexts.filter(|(ours, theirs)| theirs < ours) {
            self.doubts.push(Doubt::ShorterContext { reference, candidate });
        }
    }
}

fn size_of(sheets: &[Sheet], chosen: &[usize]) -> usize {
    chosen.iter().map(|&sheet| sheets[sheet].size()).sum()
}

fn unreadable(reference: &Checkpoint, candidate: &Checkpoint) -> Option<Doubt> {
    let (tensor, format) = candidate.unreadable.first().or(reference.unreadable.first())?.clone();
    Some(Doubt::Unreadable {
        tensor,
        format,
        count: candidate.unreadable.len() + reference.unreadable.len(),
    })
}

fn unknown_conversion(reference: &Checkpoint, candidate: &Checkpoint) -> Option<Doubt> {
    let (gguf, original) = if candidate.settings.is_gguf() {
        (candidate, reference)
    } else {
        (reference, candidate)
    };
    gguf.settings
        .is_unknown_conversion(&original.settings)
        .then(|| Doubt::UnknownConversion {
            architecture: gguf.settings.kind_of_model().unwrap_or_default().to_owned(),
            model_type: original.settings.kind_of_model().map(str::to_owned),
        })
}

/// A checkpoint that uses the usual names will be loaded by them, so a tensor under another may never be found.
fn unknown_names(judged: &[Judged], sides: &Sides) -> Option<Doubt> {
    let mut roles = BTreeSet::new();
    for pair in judged.iter().filter(|pair| pair.basis == Basis::Content) {
        roles.insert(pair.link.sheets(sides).1.name.role.clone());
    }
    let by_name = judged
        .iter()
        .filter(|pair| matches!(pair.basis, Basis::Name | Basis::UsualLayout))
        .count();
    (!roles.is_empty() && 2 * by_name > judged.len()).then(|| Doubt::UnknownNames(roles.into_iter().collect()))
}
