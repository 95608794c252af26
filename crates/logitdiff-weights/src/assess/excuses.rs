//! Flaws that a sound method may cause. They become doubts, so they never lead to a pass.

use std::collections::BTreeMap;

use super::doubt::Doubt;
use super::tensor::{Flaw, Judged};
use crate::checkpoint::Freedom;
use crate::limits;
use crate::measure::freedom_of;
use crate::pairing::{Basis, Sides};

fn may_be_calibrated(pair: &Judged, sides: &Sides) -> bool {
    freedom_of(&pair.link, sides) >= Some(Freedom::MayCalibrate)
}

fn is_rescaled(pair: &Judged) -> bool {
    matches!(pair.flaw, Some(Flaw::Different | Flaw::Scaled(_) | Flaw::WrongRows))
        && pair.sums.cosine() > limits::LIKE_RESCALED
}

/// AWQ and SmoothQuant scale a matrix's inputs and divide the norm before it, so no tensor keeps its values. Only what
/// no longer resembles the reference is then a fault.
pub fn excuse_rescaled(judged: &mut [Judged], sides: &Sides) -> Option<Doubt> {
    let (mut norms, mut rescaled_norms) = (0, 0);
    for pair in judged
        .iter()
        .filter(|pair| pair.link.sheets(sides).0.name.is_norm_weight())
    {
        norms += 1;
        rescaled_norms += usize::from(is_rescaled(pair));
    }
    if 3 * rescaled_norms <= norms || !judged.iter().any(|pair| may_be_calibrated(pair, sides)) {
        return None;
    }
    let excused = excuse(judged, |pair| {
        is_rescaled(pair) && pair.link.sheets(sides).0.name.layer().is_some()
    });
    Some(Doubt::Rescaled(excused))
}

pub fn excuse_moved(judged: &mut [Judged], sides: &Sides) -> Option<Doubt> {
    let excused = excuse(judged, |pair| {
        pair.flaw == Some(Flaw::Different)
            && may_be_calibrated(pair, sides)
            && pair.sums.cosine() > limits::LIKE_CALIBRATED
    });
    (excused > 0).then_some(Doubt::Moved(excused))
}

/// A converter that is not known may do anything to a role, but it does so in every layer. Returns those roles.
pub fn excuse_transformed(judged: &mut [Judged], sides: &Sides, is_unknown_conversion: bool) -> Vec<String> {
    let mut is_transformed: BTreeMap<&str, bool> = BTreeMap::new();
    for pair in judged.iter() {
        let is_assumed = is_unknown_conversion || pair.basis == Basis::UsualLayout;
        let may_be_meant = match pair.flaw {
            None | Some(Flaw::NonFinite) => false,
            Some(Flaw::Swapped(found)) => found.sheets(sides).1.name.indices == pair.link.sheets(sides).1.name.indices,
            Some(_) => true,
        };
        *is_transformed
            .entry(&pair.link.sheets(sides).0.name.role)
            .or_insert(true) &= is_assumed && may_be_meant;
    }
    is_transformed.retain(|_, is_transformed| *is_transformed);
    excuse(judged, |pair| {
        is_transformed.contains_key(pair.link.sheets(sides).0.name.role.as_str())
    });
    is_transformed.into_keys().map(str::to_owned).collect()
}

/// Returns how many it has excused.
fn excuse(judged: &mut [Judged], is_excused: impl Fn(&Judged) -> bool) -> usize {
    let mut excused = 0;
    for pair in judged.iter_mut().filter(|pair| is_excused(pair)) {
        pair.flaw = None;
        excused += 1;
    }
    excused
}
