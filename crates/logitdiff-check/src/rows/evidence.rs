//! How far the repeats of a suspicious trial speak for a fault. The first trial itself never counts, as it was chosen for
//! being loud.
//!
//! A fault may keep to a **place**: one row of one request, or all at the edges of its pages. Noise is loud there with some chance p, and a fault with 0.8:
//!
//! ```text
//! evidence = loud repeats × ln(0.8 / p) + quiet repeats × ln(0.2 / (1 − p)) − ln(1 + the places that chance would give)
//! ```
//!
//! For example, with p = 0.1 six loud repeats give 12.5, and two quiet ones −3.0. A mixture of experts has many loud rows,
//! but not in the same place for other words. Its p is higher, so it takes more repeats.
//!
//! Or a fault may wander, and show as **spikes** anywhere. If they were noise, the loudest trials would as often be
//! controls. With h spikes in n repeats, and control rows enough for m trials,
//!
//! ```text
//! evidence = Σ for i under h of ln(1 + 2 m / (n − i))
//! ```
//!
//! The 2 is there because a spike is twice the loudest control, and no tail of noise is heavier than 1 / x. Eight spikes
//! in eight repeats, beside as many controls, give 13.5.

use logitdiff_core::internal::stats;

use super::noise::Noise;
use crate::limits::{
    CHANCE_OF_AN_OVERCOUNT, CLEARING_EVIDENCE, EDGES_OVER_THE_REST, EDGES_SHARE_OF_THE_LIMIT, FEWEST_EDGES,
    GROSS_SPIKE, LONG_PATIENCE, PATIENCE, RUNS_FOR_A_MISS, SHOWING_RATE, SPIKE_ROOM,
};
use crate::scenario::PAGE;
use crate::trials::Trial;

#[derive(Clone, Copy)]
pub enum Place {
    Row {
        call: usize,
        position: usize,
    },
    /// The rows at every multiple of `page`, taken together.
    PageEdges {
        call: usize,
        page: usize,
    },
    /// The request's count of cached tokens.
    Count {
        call: usize,
    },
}

pub struct AtAPlace {
    pub place: Place,
    pub evidence: f32,
    pub loud_repeats: usize,
}

pub struct Spikes {
    pub evidence: f32,
    pub count: usize,
    /// How many trials the control rows would fill.
    pub controls: f32,
    /// Whether they are still worth another repeat.
    pub are_open: bool,
    pub limit: f32,
}

pub fn is_suspicious(trial: &Trial, noise: &Noise) -> bool {
    !loud_places(trial, noise.limit()).is_empty()
}

/// For a fault that shows in this share of the trials.
pub fn trials_not_to_miss(rate: f32) -> usize {
    (RUNS_FOR_A_MISS.ln() / -(1.0 - rate).ln()).ceil() as usize
}

fn loud_places(trial: &Trial, limit: f32) -> Vec<Place> {
    let mut places = Vec::new();
    for row in trial.errors.iter().filter(|row| row.size > limit) {
        places.push(Place::Row {
            call: row.call,
            position: row.position,
        });
    }
    for call in 0..trial.exchanges.len() {
        let edges = [PAGE, 2 * PAGE, 4 * PAGE].map(|page| Place::PageEdges { call, page });
        let others = edges.into_iter().chain([Place::Count { call }]);
        places.extend(others.filter(|place| place.is_loud_in(trial, limit)));
    }
    places
}

/// A fault at every edge shows under a noise that hides each single one.
fn are_edges_loud(trial: &Trial, call: usize, page: usize, limit: f32) -> bool {
    let (mut at_edges, mut between) = (Vec::new(), Vec::new());
    for row in trial.errors.iter().filter(|row| row.call == call) {
        if row.position % page == 0 {
            &mut at_edges
        } else {
            &mut between
        }
        .push(row.size);
    }
    if at_edges.len() < FEWEST_EDGES || between.len() < at_edges.len() {
        return false;
    }
    let [at_edges, between] = [at_edges, between].map(|sizes| stats::median(sizes).unwrap_or(0.0));
    at_edges > EDGES_SHARE_OF_THE_LIMIT * limit && at_edges > EDGES_OVER_THE_REST * between
}

impl Place {
    pub fn call(self) -> usize {
        let (Self::Row { call, .. } | Self::PageEdges { call, .. } | Self::Count { call }) = self;
        call
    }

    pub fn is_loud_in(self, trial: &Trial, limit: f32) -> bool {
        match self {
            Self::Row { call, position } => trial.error_at(call, position).is_some_and(|size| size > limit),
            Self::PageEdges { call, page } => are_edges_loud(trial, call, page, limit),
            Self::Count { call } => trial.overcounts.iter().any(|own| own.call == call),
        }
    }
}

/// Of the places that were loud at first and have not been cleared since, the one with the most evidence.
pub fn best_place(first: &Trial, repeats: &[Trial], noise: &Noise) -> Option<AtAPlace> {
    let (limit, chance_of_a_row) = (noise.limit(), noise.chance_of_a_loud_row(repeats));
    let by_chance = (1.0 + first.errors.len() as f32 * noise.loud_share()).ln();
    let mut best: Option<AtAPlace> = None;
    'places: for place in loud_places(first, limit) {
        let (chance, for_choosing) = match place {
            Place::Row { .. } => (chance_of_a_row, by_chance),
            Place::PageEdges { .. } => (chance_of_a_row, 0.0),
            Place::Count { .. } => (CHANCE_OF_AN_OVERCOUNT, 0.0),
        };
        let (mut evidence, mut loud_repeats) = (-for_choosing, 0);
        for trial in repeats {
            if place.is_loud_in(trial, limit) {
                evidence += (SHOWING_RATE / chance).ln();
                loud_repeats += 1;
                continue;
            }
            evidence += ((1.0 - SHOWING_RATE) / (1.0 - chance)).ln();
            if evidence <= CLEARING_EVIDENCE {
                continue 'places;
            }
        }
        if best.as_ref().is_none_or(|other| evidence > other.evidence) {
            best = Some(AtAPlace {
                place,
                evidence,
                loud_repeats,
            });
        }
    }
    best
}

pub fn spikes(first: &Trial, repeats: &[Trial], noise: &Noise) -> Spikes {
    let limit = noise.spike_limit(first);
    let count = repeats.iter().filter(|trial| trial.largest_error() > limit).count();
    let most_rows = repeats.iter().chain([first]).map(|trial| trial.errors.len()).max();
    let controls = noise.control_rows() as f32 / most_rows.unwrap_or(0).max(1) as f32;
    let mut evidence = 0.0;
    for earlier in 0..count {
        evidence += (1.0 + SPIKE_ROOM * controls / (repeats.len() - earlier) as f32).ln();
    }
    let at_first = match first.largest_error() / limit {
        height if height > GROSS_SPIKE => LONG_PATIENCE,
        height if height > 1.0 => PATIENCE,
        _ => 0,
    };
    Spikes {
        evidence,
        count,
        controls,
        are_open: noise.control_rows() > 0 && repeats.len() < at_first + LONG_PATIENCE * count,
        limit,
    }
}
