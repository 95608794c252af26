//! Finds each bad tensor's partner in the good dump.
//!
//! Where both dumps have the same names, the names bind. A flag may also change the graph: some ops are then in one dump
//! alone, numbered names shift, and a cache may have another layout. There the values decide.

use std::collections::{HashMap, HashSet};

use super::difference::{Difference, is_masked};
use crate::limits::{CLOSE_NAMESAKE, SAME_MOMENTS, UNRELATED_ERROR};
use crate::run::{Dump, is_named_as_a_copy, layer_in_name};
use logitdiff_files::Result;

pub enum Partner {
    /// The place of the good tensor, and how the two differ.
    Found(usize, Difference),
    /// The good dump has its values in another layout, or it is a mask.
    Harmless,
    None,
}

pub struct Partners<'a> {
    good: &'a Dump,
    bad: &'a Dump,
    by_name: HashMap<&'a str, usize>,
    is_same_graph: bool,
    /// The good tensors that a bad one of their own name has taken.
    taken: HashSet<usize>,
    moments: HashMap<usize, Moments>,
}

/// The sums of the values' sizes and of their squares. Neither an order nor a padding of zeros changes them.
#[derive(Clone, Copy)]
pub struct Moments([f64; 2]);

impl Moments {
    pub fn of(values: &[f32]) -> Self {
        let numbers = values.iter().filter(|value| value.is_finite() && !is_masked(**value));
        let sizes = numbers.map(|value| f64::from(value.abs()));
        Self(sizes.fold([0.0; 2], |[sum, squares], size| [sum + size, squares + size * size]))
    }

    pub fn is_within(self, share: f64, other: Self) -> bool {
        (0..2).all(|own| (self.0[own] - other.0[own]).abs() <= share * other.0[own])
    }
}

impl<'a> Partners<'a> {
    pub fn new(good: &'a Dump, bad: &'a Dump) -> Self {
        let by_name: HashMap<&str, usize> = good.tensors.iter().map(|(name, _)| name.as_str()).zip(0..).collect();
        let has_partner = |(name, _): &(String, _)| by_name.contains_key(name.as_str());
        Self {
            is_same_graph: good.tensors.len() == bad.tensors.len() && bad.tensors.iter().all(has_partner),
            good,
            bad,
            by_name,
            taken: HashSet::new(),
            moments: HashMap::new(),
        }
    }

    /// It must be asked in the order of execution.
    pub fn of(&mut self, place: usize) -> Result<Partner> {
        let (name, tensor) = &self.bad.tensors[place];
        let values = tensor.floats()?;
        let has_its_shape = |own: &usize| self.good.tensors[*own].1.shape() == tensor.shape();
        let against = |own: usize| -> Result<(usize, Difference)> {
            let good = self.good.tensors[own].1.floats()?;
            Ok((own, Difference::new(&good, &values, tensor.shape(), self.bad)))
        };
        let namesake = self.by_name.get(name.as_str()).copied().filter(has_its_shape);
        let namesake = namesake.map(against).transpose()?;
        let namesake = match namesake {
            Some((own, difference)) if self.is_same_graph || difference.mean_error < CLOSE_NAMESAKE => {
                self.taken.insert(own);
                return Ok(Partner::Found(own, difference));
            }
            other => other,
        };

        let neighbours = self.neighbours_of(name);
        // An op that has done nothing gives an earlier op's output, which must not be taken for its partner.
        let is_free = |own: &usize| namesake.is_none() || !self.taken.contains(own);
        let free = neighbours.iter().copied().filter(is_free);
        let others = free.filter(has_its_shape).map(against).collect::<Result<Vec<_>>>()?;
        let closest = others
            .into_iter()
            .min_by(|left, right| left.1.mean_error.total_cmp(&right.1.mean_error));
        if let Some((own, difference)) = closest.filter(|(_, own)| own.mean_error < UNRELATED_ERROR) {
            return Ok(Partner::Found(own, difference));
        }
        let moments = Moments::of(&values);
        if moments.0[0] == 0.0 && values.iter().any(|&value| is_masked(value)) {
            return Ok(Partner::Harmless);
        }
        // An op that mixes up its output keeps the moments too, so they excuse only a copy.
        if is_named_as_a_copy(name) {
            for own in neighbours {
                if moments.is_within(SAME_MOMENTS, self.moments_of(own)?) {
                    return Ok(Partner::Harmless);
                }
            }
        }
        Ok(namesake.map_or(Partner::None, |(own, difference)| Partner::Found(own, difference)))
    }

    /// The good tensors that may be of the same layer.
    fn neighbours_of(&self, name: &str) -> Vec<usize> {
        let layer = layer_in_name(name);
        let may_share_it = |other: Option<usize>| layer.is_none() || other.is_none() || other == layer;
        (0..self.good.tensors.len())
            .filter(|&own| may_share_it(layer_in_name(&self.good.tensors[own].0)))
            .collect()
    }

    fn moments_of(&mut self, place: usize) -> Result<Moments> {
        if !self.moments.contains_key(&place) {
            self.moments
                .insert(place, Moments::of(&self.good.tensors[place].1.floats()?));
        }
        Ok(self.moments[&place])
    }
}
