//! Chooses the tensor to blame, or says why none can be.

use std::collections::BTreeSet;

use super::difference::Difference;
use super::partners::{Moments, Partner, Partners};
use super::places::wrong_places;
use crate::limits::{
    DILUTION, DILUTION_BESIDE_A_PASS, JUMP, LASTING_SHARE, ROOM_BESIDE_A_PASS, ROUNDINGS_OF_A_KERNEL, SUSPICIOUS_JUMP,
    SUSPICIOUS_ROUNDINGS, op_rounding,
};
use crate::precision::Precision;
use crate::report::ops::{Pairing, WrongOp};
use crate::run::{Dump, layer_in_name};
use crate::wording::listed;
use logitdiff_files::Result;

/// Words in the names of a mixture's tensors.
const OF_EXPERTS: [&str; 4] = ["moe", "expert", "router", "switch"];
/// A dump with no more tensors in a layer may hold none from inside a mixture.
const FEW_IN_A_LAYER: usize = 6;
/// The very first may be a mask or a table.
const FIRST_OF_A_LAYER: usize = 2;
/// Rounding to 16 bits leaves the moments of a copy this close.
const SAME_VALUES: f64 = 1e-3;

/// `first_sequence` is the place of the dumps' first sequence in their runs.
pub fn first_wrong_op(
    [good, bad]: [&Dump; 2],
    first_sequence: usize,
    precision: Precision,
    logits_pass: bool,
) -> Result<(Option<WrongOp>, Pairing)> {
    let mut partners = Partners::new(good, bad);
    let partners = (0..bad.tensors.len()).map(|place| partners.of(place));
    let dumps = Dumps {
        good,
        bad,
        partners: partners.collect::<Result<_>>()?,
    };

    // An engine in fp32 may keep a cache in 16 bits. That is named only if nothing worse is found.
    let mut precisions = vec![precision.max(Precision::Bf16)];
    precisions.extend(
        [Precision::Fp16, Precision::Fp32]
            .into_iter()
            .filter(|own| *own >= precision),
    );
    let mut pairing = dumps.pairing(largest_right_error(op_rounding(precision), logits_pass));
    for rounding in precisions.into_iter().map(op_rounding) {
        let Some(jump) = dumps.first_jump(rounding, logits_pass) else {
            continue;
        };
        let place = dumps.first_copy_of(jump.place)?;
        match dumps.doubt_about(&jump, place) {
            None => {
                pairing.doubt = None;
                return Ok((Some(dumps.describe(&jump, place, first_sequence)), pairing));
            }
            Some(_) if logits_pass && dumps.may_be_a_flip(&jump) => {}
            Some(doubt) => drop(pairing.doubt.get_or_insert(doubt)),
        }
        // Only a smaller jump before it can still be the answer.
        if jump.suspect.is_none() && !dumps.may_be_a_flip(&jump) {
            break;
        }
    }
    Ok((None, pairing))
}

fn largest_right_error(rounding: f32, logits_pass: bool) -> f32 {
    let room = if logits_pass { ROOM_BESIDE_A_PASS } else { 1.0 };
    room * ROUNDINGS_OF_A_KERNEL * rounding
}

struct Dumps<'a> {
    good: &'a Dump,
    bad: &'a Dump,
    /// For each of the bad tensors.
    partners: Vec<Partner>,
}

struct Jump<'a> {
    place: usize,
    partner: usize,
    difference: &'a Difference,
    /// The largest error before it, and the least that counts as noise.
    level: f32,
    noise: f32,
    /// A smaller or a fading jump shortly before it.
    suspect: Option<usize>,
}

impl Dumps<'_> {
    fn name(&self, place: usize) -> &str {
        &self.bad.tensors[place].0
    }

    fn errors(&self) -> impl Iterator<Item = (usize, usize, &Difference)> {
        self.partners.iter().enumerate().filter_map(|(place, own)| match own {
            Partner::Found(partner, difference) => Some((place, *partner, difference)),
            _ => None,
        })
    }

    /// A tensor whose name has no layer is in that of its neighbours, if those on both sides agree.
    fn layer_of(&self, place: usize) -> Option<usize> {
        let named = |own: usize| layer_in_name(self.name(own));
        let before = (0..=place).rev().find_map(named);
        before.filter(|_| before == (place..self.partners.len()).find_map(named))
    }

    fn tensors_in_a_layer(&self) -> usize {
        let layers: BTreeSet<_> = self
            .bad
            .tensors
            .iter()
            .filter_map(|(name, _)| layer_in_name(name))
            .collect();
        self.partners.len().div_ceil(layers.len().max(1))
    }

    fn first_jump(&self, rounding: f32, logits_pass: bool) -> Option<Jump<'_>> {
        let dilution = if logits_pass { DILUTION_BESIDE_A_PASS } else { DILUTION };
        let (mut level, mut suspect, reach) = (0.0_f32, None, self.tensors_in_a_layer());
        let mut faded = None;
        for (place, partner, difference) in self.errors() {
            let error = difference.error;
            if error > (JUMP * level).max(largest_right_error(rounding, logits_pass)) {
                if !self.has_lasted(place, (2.0 * level).max(error / dilution)) {
                    faded = Some(place);
                    continue;
                }
                // One that seemed to fade may have been diluted on its way here.
                let faded = faded.filter(|&own| self.layer_of(own) == self.layer_of(place));
                return Some(Jump {
                    place,
                    partner,
                    difference,
                    level,
                    noise: level.max(rounding),
                    suspect: suspect.filter(|own| own + reach > place).or(faded),
                });
            }
            if error > (SUSPICIOUS_JUMP * level).max(SUSPICIOUS_ROUNDINGS * rounding) {
                suspect = Some(place);
            }
            level = level.max(error);
        }
        None
    }

    /// Some differences are gone half a layer later: the unused part of a cache, or a scale that is applied earlier.
    /// Before that, a fault may not have reached the other branches.
    fn has_lasted(&self, place: usize, least_error: f32) -> bool {
        let (reach, last) = (self.tensors_in_a_layer(), self.partners.len() - 1);
        let window = (place + reach.div_ceil(2)).min(last)..=(place + reach).min(last);
        let later = self.errors().filter(|(own, ..)| window.contains(own));
        let later: Vec<f32> = later.map(|(.., difference)| difference.error).collect();
        let wrong = later.iter().filter(|&&error| error > least_error).count();

        // Those errors may be a later fault's, but the next layer's first tensors come straight from this one.
        let next_layer = self.layer_of(place).map(|layer| layer + 1);
        let is_in_it = |own: usize| own > place && next_layer.is_some() && layer_in_name(self.name(own)) == next_layer;
        let first: Vec<_> = self
            .errors()
            .filter(|(own, ..)| is_in_it(*own))
            .take(FIRST_OF_A_LAYER)
            .collect();
        let is_handed_on = first.is_empty() || first.iter().any(|(.., own)| own.error > least_error);
        is_handed_on && wrong as f32 >= LASTING_SHARE * later.len() as f32
    }

    /// An op that only the bad dump has, such as fused attention, may be known by the reshaped copy that follows it.
    fn first_copy_of(&self, mut place: usize) -> Result<usize> {
        let moments = |place: usize| self.bad.tensors[place].1.floats().map(|values| Moments::of(&values));
        let own = moments(place)?;
        while place > 0 && !matches!(self.partners[place - 1], Partner::Found(..)) {
            if !moments(place - 1)?.is_within(SAME_VALUES, own) {
                break;
            }
            place -= 1;
        }
        Ok(place)
    }

    fn doubt_about(&self, jump: &Jump, place: usize) -> Option<String> {
        let name = self.name(place);
        if !self.bad.is_in_order {
            let cause = "the dump does not keep the order in which its tensors were computed";
            return Some(format!("{cause}; save it with logitdiff.save or np.savez"));
        }
        if let Some(suspect) = jump.suspect {
            let suspect = self.name(suspect);
            return Some(format!(
                "{name} is wrong, but it may only hand on an error in {suspect}"
            ));
        }
        let before = (0..place)
            .rev()
            .take_while(|&own| !matches!(self.partners[own], Partner::Found(..)));
        let unchecked = before.filter(|&own| matches!(self.partners[own], Partner::None));
        let unchecked: Vec<&str> = unchecked.map(|own| self.name(own)).collect();
        if !unchecked.is_empty() {
            let names = listed("tensor", &unchecked);
            return Some(format!(
                "{name} is wrong, but the fault may lie in the {names}, which the good dump lacks"
            ));
        }
        self.may_be_a_flip(jump)
            .then(|| format!("{name} differs, but rounding may only have tipped a choice of experts"))
    }

    /// Where the inputs differ by noise, a router may choose other experts for a few tokens.
    fn may_be_a_flip(&self, jump: &Jump) -> bool {
        let rows = &jump.difference.by_row;
        let wrong = rows.iter().filter(|&&error| error.sqrt() > JUMP * jump.noise).count();
        // Where the rows are sorted by expert, one flip shifts many of them.
        let are_few = 4 * wrong < rows.len() || !jump.difference.axes.has_positions;
        let name = self.name(jump.place).to_lowercase();
        let may_follow_experts =
            OF_EXPERTS.iter().any(|word| name.contains(word)) || self.tensors_in_a_layer() <= FEW_IN_A_LAYER;
        jump.level > 0.0 && are_few && may_follow_experts
    }

    fn describe(&self, jump: &Jump, place: usize, first_sequence: usize) -> WrongOp {
        let Difference {
            by_row,
            by_column,
            axes,
            ..
        } = jump.difference;
        let in_noise = |errors: &[f32]| Vec::from_iter(errors.iter().map(|error| error / jump.noise.powi(2)));
        let rows_of = |sequence: usize| {
            let span = &self.bad.spans[sequence];
            let columns = span.columns.iter().filter(|_| axes.has_positions);
            Vec::from_iter(columns.map(|column| by_row[span.row * self.bad.length + column]))
        };
        let total = |sequence: &usize| rows_of(*sequence).iter().sum::<f32>();
        let worst = (0..self.bad.spans.len()).max_by(|left, right| total(left).total_cmp(&total(right)));
        let sequence = worst.unwrap_or_default();
        let places = wrong_places(&in_noise(&rows_of(sequence)), &in_noise(by_column), axes.head_size);
        WrongOp {
            tensor: self.name(place).to_owned(),
            layer: self.layer_of(place),
            partner: self.good.tensors[jump.partner].0.clone(),
            error: jump.difference.overall,
            sequence: first_sequence + sequence,
            positions: places.rows,
            heads: places.heads,
            channels: places.channels,
            other_layers: Vec::new(),
        }
    }

    fn pairing(&self, largest_right_error: f32) -> Pairing {
        let unpaired = (0..self.partners.len()).filter(|&own| matches!(self.partners[own], Partner::None));
        Pairing {
            tensors: self.partners.len(),
            right: self
                .errors()
                .filter(|(.., own)| own.error <= largest_right_error)
                .count(),
            unpaired: unpaired.map(|own| self.name(own).to_owned()).collect(),
            doubt: None,
        }
    }
}
