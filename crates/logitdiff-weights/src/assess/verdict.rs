//! Weighs all pairs, what is missing and the settings.

use std::collections::BTreeMap;

use super::tensor::{Flaw, Judged, flaw_of, may_be_calibrated, mix_up};
use crate::checkpoint::{Checkpoint, Setting};
use crate::limits;
use crate::measure::measure;
use crate::pairing::{Link, Pairing, Sheet, Sides};
use logitdiff_core::Verdict;
use logitdiff_core::internal::Control;
use logitdiff_core::internal::stats;
use logitdiff_files::Result;

/// Converters leave these parts out of a language model's file.
const OTHER_MODELS: [&str; 6] = ["vision", "visual", "audio", "multi_modal", "mm_projector", "mtp."];

pub struct Assessment {
    pub verdict: Verdict,
    pub judged: Vec<Judged>,
    /// Sheets of the reference: those that are a fault to lack, and those of a part that was left out whole.
    pub missing: Vec<usize>,
    pub left_out: Vec<usize>,
    pub settings: Vec<Setting>,
    /// Where hardly anything matches, in place of every other finding.
    pub kinship: Option<Kinship>,
    pub doubts: Vec<Doubt>,
}

pub enum Kinship {
    /// With the median of the matrices' relative errors.
    Retrained(f32),
    Unrelated,
}

pub enum Doubt {
    Unreadable {
        tensor: String,
        format: String,
        count: usize,
    },
    /// So many tensors have scales folded into them, as by AWQ or SmoothQuant.
    Rescaled(usize),
    /// So many are further off than GPTQ usually leaves them.
    Moved(usize),
    /// All tensors of this role are nowhere, and as many of their size are left over.
    Transformed { role: String, other: String },
}

pub fn assess(
    pairing: &Pairing,
    reference: &Checkpoint,
    candidate: &Checkpoint,
    control: Control,
) -> Result<Assessment> {
    let sides = &pairing.sides;
    let mut judged = judge_pairs(pairing, control)?;
    let mut doubts = Vec::new();
    let (left_out, mut missing) = left_out_and_missing(pairing);
    let unreadable: Vec<_> = candidate.unreadable.iter().chain(&reference.unreadable).collect();
    if let Some((tensor, format)) = unreadable.first().copied().cloned() {
        doubts.push(Doubt::Unreadable {
            tensor,
            format,
            count: unreadable.len(),
        });
    }
    if !candidate.unreadable.is_empty() {
        missing.retain(|&sheet| sides.reference[sheet].is_vector());
    }
    doubts.extend(excuse_rescaled(&mut judged, sides));
    doubts.extend(excuse_moved(&mut judged, sides));
    let kinship = if doubts.is_empty() {
        kinship(&judged, &missing, sides)
    } else {
        None
    };
    doubts.extend(excuse_transformed(&mut missing, pairing));

    let settings = reference.settings.shared_with(&candidate.settings);
    let has_flaws = judged.iter().any(|pair| pair.flaw.is_some()) || !missing.is_empty();
    let verdict = if has_flaws || kinship.is_some() || !settings.iter().all(Setting::agrees) {
        Verdict::Diverged
    } else if !doubts.is_empty() {
        Verdict::Inconclusive
    } else if judged.iter().all(|pair| pair.sums.dd == 0.0) {
        Verdict::Identical
    } else {
        Verdict::Noise
    };
    Ok(Assessment {
        verdict,
        judged,
        missing,
        left_out,
        settings,
        kinship,
        doubts,
    })
}

fn judge_pairs(pairing: &Pairing, control: Control) -> Result<Vec<Judged>> {
    let sides = &pairing.sides;
    let links: Vec<Link> = pairing.pairs.iter().map(|pair| pair.expected).collect();
    let measured = links.iter().zip(measure(sides, &links, control)?);
    let mut judged: Vec<Judged> = measured
        .map(|(&link, sums)| Judged {
            link,
            sums,
            flaw: flaw_of(&link, &sums, sides),
        })
        .collect();

    let flawed = judged
        .iter_mut()
        .zip(&pairing.pairs)
        .filter(|(judged, _)| judged.flaw.is_some());
    let (suspects, found): (Vec<&mut Judged>, Vec<Link>) =
        flawed.filter_map(|(judged, pair)| Some((judged, pair.found?))).unzip();
    for ((suspect, found), sums) in suspects
        .into_iter()
        .zip(&found)
        .zip(measure(sides, &found, Control::default())?)
    {
        if flaw_of(found, &sums, sides).is_none() {
            suspect.flaw = Some(mix_up(&suspect.link, found, sides));
        }
    }
    flag_cut_sheets(&mut judged, sides);
    Ok(judged)
}

/// A vocabulary may lose its padding. Any other sheet must be there whole.
fn flag_cut_sheets(judged: &mut [Judged], sides: &Sides) {
    let mut covered = vec![0; sides.reference.len()];
    judged
        .iter()
        .for_each(|pair| covered[pair.link.reference.sheet] += pair.link.count * pair.link.width(sides));
    for pair in judged.iter_mut().filter(|pair| pair.flaw.is_none()) {
        let (sheet, covered) = (pair.link.sheets(sides).0, covered[pair.link.reference.sheet]);
        let may_be_padding = if sheet.name.indices.is_empty() {
            limits::LARGEST_PADDING_SHARE
        } else {
            0.0
        };
        if sheet.size().saturating_sub(covered) as f32 > may_be_padding * sheet.size() as f32 {
            pair.flaw = Some(Flaw::Cut(covered / pair.link.width(sides)));
        }
    }
}

fn left_out_and_missing(pairing: &Pairing) -> (Vec<usize>, Vec<usize>) {
    let sides = &pairing.sides;
    let is_absent = |word: &&str| {
        pairing
            .pairs
            .iter()
            .all(|pair| !pair.expected.sheets(sides).0.tensor.contains(word))
    };
    let absent: Vec<&str> = OTHER_MODELS
        .into_iter()
        .filter(is_absent)
        .filter(|_| !pairing.pairs.is_empty())
        .collect();
    pairing
        .missing
        .iter()
        .partition(|&&sheet| absent.iter().any(|word| sides.reference[sheet].tensor.contains(word)))
}

/// AWQ and SmoothQuant scale a matrix's inputs and divide the norm before it, so no tensor keeps its values. Only what
/// no longer resembles the reference is then a fault.
fn excuse_rescaled(judged: &mut [Judged], sides: &Sides) -> Option<Doubt> {
    let is_moved = |pair: &Judged| {
        matches!(pair.flaw, Some(Flaw::Different | Flaw::Scaled(_) | Flaw::WrongRows))
            && pair.sums.cosine() > limits::LIKE_RESCALED
    };
    let norms = || {
        judged
            .iter()
            .filter(|pair| pair.link.sheets(sides).0.name.is_norm_weight())
    };
    let moves_norms = 3 * norms().filter(|pair| is_moved(pair)).count() > norms().count();
    if !moves_norms || !judged.iter().any(|pair| may_be_calibrated(&pair.link, sides)) {
        return None;
    }
    let moved = judged
        .iter_mut()
        .filter(|pair| is_moved(pair) && pair.link.sheets(sides).0.name.layer().is_some());
    Some(Doubt::Rescaled(moved.map(|pair| pair.flaw = None).count()))
}

fn excuse_moved(judged: &mut [Judged], sides: &Sides) -> Option<Doubt> {
    let moved = judged.iter_mut().filter(|pair| {
        pair.flaw == Some(Flaw::Different)
            && may_be_calibrated(&pair.link, sides)
            && pair.sums.cosine() > limits::LIKE_CALIBRATED
    });
    Some(moved.map(|pair| pair.flaw = None).count())
        .filter(|&count| count > 0)
        .map(Doubt::Moved)
}

/// A converter may store a function of a tensor, as llama.cpp stores minus the exponential of Mamba's A.
fn excuse_transformed(missing: &mut Vec<usize>, pairing: &Pairing) -> Vec<Doubt> {
    let sides = &pairing.sides;
    let mut others = whole_roles(&sides.candidate, &pairing.extra);
    let mut doubts = Vec::new();
    for (role, size) in whole_roles(&sides.reference, missing) {
        if let Some((&other, _)) = others.iter().find(|&(_, &other_size)| other_size == size) {
            others.remove(other);
            missing.retain(|&sheet| sides.reference[sheet].name.role != role);
            doubts.push(Doubt::Transformed {
                role: role.to_owned(),
                other: other.to_owned(),
            });
        }
    }
    doubts
}

/// The roles of which every sheet is among `chosen`, each with its number of values.
fn whole_roles<'a>(sheets: &'a [Sheet], chosen: &[usize]) -> BTreeMap<&'a str, usize> {
    let sizes = |sheets: &mut dyn Iterator<Item = &'a Sheet>| {
        let mut sizes: BTreeMap<&str, usize> = BTreeMap::new();
        sheets.for_each(|sheet| *sizes.entry(&sheet.name.role).or_default() += sheet.size());
        sizes
    };
    let (all, mut whole) = (
        sizes(&mut sheets.iter()),
        sizes(&mut chosen.iter().map(|&sheet| &sheets[sheet])),
    );
    whole.retain(|role, size| all[role] == *size);
    whole
}

fn kinship(judged: &[Judged], missing: &[usize], sides: &Sides) -> Option<Kinship> {
    let matrices = || judged.iter().filter(|pair| !pair.link.sheets(sides).0.is_vector());
    let is_changed = |pair: &&Judged| matches!(pair.flaw, Some(Flaw::Different | Flaw::WrongRows));
    let (changed, paired) = (matrices().filter(is_changed).count(), matrices().count());
    let all = paired
        + missing
            .iter()
            .filter(|&&sheet| !sides.reference[sheet].is_vector())
            .count();
    let alike = matrices()
        .filter(|pair| !is_changed(pair) || pair.sums.cosine() > limits::LIKE_TENSORS)
        .count();
    if all < limits::FEWEST_KINSHIP_MATRICES {
        None
    } else if alike == 0 || (2 * changed > paired && 2 * alike < paired) {
        Some(Kinship::Unrelated)
    } else if 2 * changed > paired {
        stats::median(
            matrices()
                .filter(is_changed)
                .map(|pair| pair.sums.relative_error() as f32),
        )
        .map(Kinship::Retrained)
    } else {
        None
    }
}
