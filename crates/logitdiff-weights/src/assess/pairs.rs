//! Measures and judges every pair, and looks for the values of those that are wrong.

use std::collections::HashSet;

use super::tensor::{Flaw, Judged, flaw_of, mix_up};
use crate::limits;
use crate::measure::{measure, measure_starts};
use crate::pairing::{Basis, Link, Pairing, Sides, other_places};
use logitdiff_core::internal::Control;
use logitdiff_files::Result;

/// Further ones are only said to have other values, which keeps the search short where all are wrong.
const MOST_LOOKED_FOR: usize = 2048;

pub fn judge_pairs(pairing: &Pairing, control: Control) -> Result<Vec<Judged>> {
    let sides = &pairing.sides;
    let links: Vec<Link> = pairing.pairs.iter().map(|pair| pair.link).collect();
    let mut judged = Vec::new();
    for (pair, sums) in pairing.pairs.iter().zip(measure(sides, &links, control)?) {
        let mut flaw = flaw_of(&pair.link, &sums, sides);
        if flaw.is_some() && pair.basis == Basis::TiedHead && pair.link.sheets(sides).0.name.is_head() {
            flaw = Some(Flaw::NoHead);
        }
        judged.push(Judged {
            link: pair.link,
            basis: pair.basis,
            sums,
            flaw,
        });
    }
    name_mix_ups(&mut judged, sides)?;
    Ok(judged)
}

fn name_mix_ups(judged: &mut [Judged], sides: &Sides) -> Result<()> {
    let linked: HashSet<usize> = judged.iter().map(|pair| pair.link.candidate.sheet).collect();
    let spare: Vec<usize> = (0..sides.candidate.len())
        .filter(|sheet| !linked.contains(sheet))
        .collect();
    let mut suspects: Vec<&mut Judged> = judged.iter_mut().filter(|pair| may_be_mixed_up(pair)).collect();
    if suspects.is_empty() {
        return Ok(());
    }
    let faulty: Vec<Link> = suspects.iter().map(|pair| pair.link).collect();
    let lost = &faulty[..faulty.len().min(MOST_LOOKED_FOR)];
    let mut trials: Vec<(usize, Link)> = Vec::new();
    for (suspect, links) in other_places(sides, lost, &faulty, &spare)?.into_iter().enumerate() {
        trials.extend(links.into_iter().map(|link| (suspect, link)));
    }
    let links_of = |trials: &[(usize, Link)]| trials.iter().map(|&(_, link)| link).collect::<Vec<_>>();
    let mut starts = measure_starts(sides, &links_of(&trials))?.into_iter();
    trials.retain(|_| starts.next().is_some_and(|sums| sums.cosine() > limits::LIKE_TENSORS));

    let sums = measure(sides, &links_of(&trials), Control::default())?;
    // In reverse, so that the first that matches has the last word.
    for ((suspect, found), sums) in trials.into_iter().zip(sums).rev() {
        if flaw_of(&found, &sums, sides).is_none() {
            suspects[suspect].flaw = Some(mix_up(&faulty[suspect], &found));
        }
    }
    Ok(())
}

fn may_be_mixed_up(pair: &Judged) -> bool {
    pair.flaw
        .is_some_and(|flaw| !matches!(flaw, Flaw::NonFinite | Flaw::NoHead))
}
