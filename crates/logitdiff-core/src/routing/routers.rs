//! What the runs show of the model's routers: how they choose, how noisy they are, and which states follow them.

use std::collections::BTreeMap;

use crate::align::StateKind;
use crate::floor::{Floor, state_sample};
use crate::selection::Selection;
use crate::{limits, stats};

pub struct Routers {
    /// By their index among the paired states. It is empty where the runs do not show what was chosen.
    pub by_state: BTreeMap<usize, Router>,
    /// Whether they take the experts with the highest logits. One that adds a bias or chooses by groups does not, and
    /// then a margin between two logits says nothing.
    pub choose_by_rank: bool,
    /// Whether gates show the choices. Without them, the experts with the highest logits are taken as chosen.
    pub have_gates: bool,
}

pub struct Router {
    pub layer: Option<usize>,
    /// The deviation of its logits' error at a noisy token of a correct run.
    pub noise: f32,
    /// The indices of its gates and of its block's output among the paired states, where the runs hold them.
    pub gates: Option<usize>,
    pub block: Option<usize>,
}

impl Routers {
    pub fn of(selection: &Selection, floor: &Floor) -> Self {
        let mut routers = Self {
            by_state: BTreeMap::new(),
            choose_by_rank: true,
            have_gates: true,
        };
        for position in selection.positions() {
            if let Some(states) = &position.states
                && let Some(routing) = states.routing.candidate
            {
                routers.choose_by_rank &= !routing.chose_off_rank;
                routers.have_gates &= !routing.is_assumed;
            }
        }
        if !routers.choose_by_rank && !routers.have_gates {
            return routers;
        }
        for (state, name) in selection.setup().states.iter().enumerate() {
            if name.kind == StateKind::Router
                && let Some(noise) = router_noise(selection, floor, state)
            {
                let router = Router {
                    layer: name.layer,
                    noise,
                    gates: state_in_layer(selection, name.layer, StateKind::Gates),
                    block: state_in_layer(selection, name.layer, StateKind::Block),
                };
                routers.by_state.insert(state, router);
            }
        }
        routers
    }

    pub fn show_every_flip(&self) -> bool {
        self.have_gates && !self.by_state.is_empty()
    }
}

fn router_noise(selection: &Selection, floor: &Floor, state: usize) -> Option<f32> {
    let sample = state_sample(selection, floor, state)?;
    let noises = sample.points.iter().map(|point| point.rms.noise);
    Some(stats::quantile(noises, limits::ROUTER_NOISE_QUANTILE)? * sample.settings.room)
}

fn state_in_layer(selection: &Selection, layer: Option<usize>, kind: StateKind) -> Option<usize> {
    let mut states = selection.setup().states.iter();
    states.position(|name| name.layer == layer && name.kind == kind)
}
