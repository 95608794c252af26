//! Pairs the states of two runs by name. A state is a layer's output, a router's logits or any other activation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::execution_order;
use crate::options::Options;
use crate::run::{OwnState, Run};
use crate::wording::{IGNORED, listed};
use logitdiff_files::{Error, Flag, Result, message};

const LAYER_MAP: Flag = Flag::named("layer-map");

/// The names under which a model gives one vector for a whole sequence.
const POOLED_OUTPUTS: [&str; 3] = ["embeddings", "sentence_embedding", "pooler_output"];

/// The first five are in the order in which a block computes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum StateKind {
    Attention,
    Router,
    Gates,
    Mlp,
    Block,
    /// An activation under any other name, such as a module's path.
    Named,
    /// A second result of the model, beside the scores.
    Output,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StateName {
    /// The first number in its name.
    pub layer: Option<usize>,
    pub kind: StateKind,
    /// As the reference and the baselines store it.
    pub stored: String,
}

pub struct StatePair {
    pub name: StateName,
    pub in_candidate: String,
    /// Whether it is compared at each position, or else once for a whole sequence.
    pub follows_positions: bool,
}

impl StateName {
    fn parse(stored: &str, is_one_vector: bool) -> Self {
        let layer = stored.split('.').find_map(|part| part.parse().ok());
        let kind = match OwnState::of(stored) {
            Some(OwnState::Block) => StateKind::Block,
            Some(OwnState::Attention) => StateKind::Attention,
            Some(OwnState::Mlp) => StateKind::Mlp,
            Some(OwnState::Router) => StateKind::Router,
            Some(OwnState::Gates) => StateKind::Gates,
            None if is_one_vector && POOLED_OUTPUTS.contains(&stored) => StateKind::Output,
            None => StateKind::Named,
        };
        Self {
            layer,
            kind,
            stored: stored.to_owned(),
        }
    }

    /// Whether it is the output of a whole block: `layers.3`, or a path such as `encoder.layer.3`.
    pub fn is_block(&self) -> bool {
        self.layer
            .is_some_and(|layer| self.stored.ends_with(&format!(".{layer}")))
            && matches!(self.kind, StateKind::Block | StateKind::Named)
    }

    /// `layer 3`, or its own name.
    pub fn place(&self) -> String {
        match self.layer.filter(|_| self.kind <= StateKind::Block) {
            Some(layer) => format!("layer {layer}"),
            None => format!("{:?}", self.stored),
        }
    }

    /// The candidate's name for this state, by the user's layer map. An entry maps a name to a name, or a layer's
    /// number to a number. In a name, `*` stands for any number.
    fn mapped(&self, map: &BTreeMap<String, String>) -> String {
        if let Some(name) = map.get(&self.stored) {
            return name.clone();
        }
        let renumbered = |number: &str| map.get(number).map_or(number, String::as_str).to_owned();
        if let Some((number, to)) = map.iter().find_map(|(from, to)| Some((self.number_in(from)?, to))) {
            return to.replace('*', &renumbered(number));
        }
        let mut parts: Vec<String> = self.stored.split('.').map(str::to_owned).collect();
        if let Some(number) = parts.iter_mut().find(|part| part.parse::<usize>().is_ok()) {
            *number = renumbered(number);
        }
        parts.join(".")
    }

    /// What the `*` of `pattern` stands for in this name.
    fn number_in(&self, pattern: &str) -> Option<&str> {
        let (before, after) = pattern.split_once('*')?;
        self.stored
            .strip_prefix(before)?
            .strip_suffix(after)
            .filter(|number| number.parse::<usize>().is_ok())
    }

    /// Whether `from`, the left side of an entry in the layer map, applies to this state.
    fn is_meant_by(&self, from: &str) -> bool {
        from == self.stored || self.number_in(from).is_some() || self.layer.is_some_and(|own| from.parse() == Ok(own))
    }
}

/// In the order of execution.
pub fn pair_states(
    reference: &Run,
    candidate: &Run,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<Vec<StatePair>> {
    let (left, right) = (&reference.sequences[0].states, &candidate.sequences[0].states);
    let mut names: Vec<StateName> = left
        .iter()
        .map(|(name, rows)| StateName::parse(name, rows.rows() == 1))
        .collect();
    names.sort();
    check_map(&names, reference, candidate, options)?;
    let (mut pairs, mut unpaired) = (Vec::new(), Vec::new());
    for name in names {
        let (own, in_candidate) = (&left[&name.stored], name.mapped(&options.layer_map));
        if name.kind == StateKind::Output
            && let Some(other) = right.get(&in_candidate)
            && (other.width(), other.rows()) != (own.width(), own.rows())
        {
            let (size, own_size) = (other.rows() * other.width(), own.width());
            let cause =
                format!("{in_candidate:?} has {size} values for a sequence, but the reference's has {own_size}");
            let next_step =
                "It is a result of the model, so both runs must have it in one shape. Check how it is pooled and cut.";
            return Err(Error::mismatch(cause, next_step).in_file(&candidate.name));
        }
        let Some(other) = right.get(&in_candidate).filter(|other| other.width() == own.width()) else {
            unpaired.push(name.stored);
            continue;
        };
        let follows_positions = own.follows_positions() && other.follows_positions();
        if follows_positions || own.rows() == other.rows() {
            pairs.push(StatePair {
                name,
                in_candidate,
                follows_positions,
            });
        } else {
            unpaired.push(name.stored);
        }
    }
    let layer_map = LAYER_MAP.spelled(options.spelling);
    if !unpaired.is_empty() && !right.is_empty() {
        let names = listed("tensor", &unpaired);
        notes.push(format!(
            "The candidate has nothing of the same name and width for {names}; see {layer_map}."
        ));
    }
    notes.extend(note_on_left_over(candidate, &pairs, &layer_map));
    notes.extend(put_in_order(&mut pairs, reference, candidate));
    Ok(pairs)
}

/// A misspelt layer would otherwise be left out in silence.
fn note_on_left_over(candidate: &Run, pairs: &[StatePair], layer_map: &str) -> Option<String> {
    let mut left_over = Vec::new();
    for name in candidate.sequences[0].states.keys() {
        let is_paired = pairs.iter().any(|pair| pair.in_candidate == *name);
        if !is_paired && StateName::parse(name, false).kind == StateKind::Named {
            left_over.push(name);
        }
    }
    if left_over.is_empty() {
        return None;
    }
    let names = listed("tensor", &left_over);
    Some(format!(
        "{IGNORED} the candidate's {names}, since the reference has none of that name and shape; see {layer_map}."
    ))
}

/// Sorts the pairs into the order of execution, and returns a note if that had to be guessed. Our own names, such as
/// `layers.3`, are in order already. For other names, a run that recorded its order says it best.
fn put_in_order(pairs: &mut [StatePair], reference: &Run, candidate: &Run) -> Option<String> {
    let named = pairs.iter().filter(|pair| pair.name.kind > StateKind::Block).count();
    if named == 0 || pairs.len() == 1 {
        return None;
    }
    let rank = |run: &Run, name: &String| run.execution_order.iter().position(|own| own == name);
    if pairs.iter().all(|pair| rank(reference, &pair.name.stored).is_some()) {
        pairs.sort_by_cached_key(|pair| rank(reference, &pair.name.stored));
    } else if pairs.iter().all(|pair| rank(candidate, &pair.in_candidate).is_some()) {
        pairs.sort_by_cached_key(|pair| rank(candidate, &pair.in_candidate));
    } else {
        pairs.sort_by(|left, right| {
            let is_output = |pair: &StatePair| pair.name.kind == StateKind::Output;
            is_output(left)
                .cmp(&is_output(right))
                .then(execution_order::by_names(&left.name.stored, &right.name.stored))
        });
        return Some(
            "Took the order of the activations from their names; an hf: reference or logitdiff.save keeps the true one."
                .to_owned(),
        );
    }
    None
}

fn check_map(names: &[StateName], reference: &Run, candidate: &Run, options: &Options) -> Result<()> {
    for (from, to) in &options.layer_map {
        let refuse = |run: &Run, name: &str| {
            let cause = message!("{} names {name:?}, which is not among its layers", LAYER_MAP);
            Err(Error::usage(cause, "List them with `logitdiff inspect FILE`.").in_file(&run.name))
        };
        let mut meant = names.iter().filter(|name| name.is_meant_by(from)).peekable();
        if meant.peek().is_none() {
            return refuse(reference, from);
        }
        if !meant.any(|name| {
            candidate.sequences[0]
                .states
                .contains_key(&name.mapped(&options.layer_map))
        }) {
            return refuse(candidate, to);
        }
    }
    Ok(())
}
