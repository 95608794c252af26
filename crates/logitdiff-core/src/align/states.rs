//! Pairs the hidden states and routers of two runs.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::options::Options;
use crate::run::Run;
use crate::wording::listed;

/// In the order in which a block computes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum StateKind {
    Attention,
    Router,
    Gates,
    Mlp,
    Block,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StateName {
    pub layer: usize,
    pub kind: StateKind,
    /// As the reference and the baselines store it.
    pub stored: String,
}

pub struct StatePair {
    pub name: StateName,
    pub in_candidate: String,
}

impl StateName {
    fn parse(stored: &str) -> Option<Self> {
        let parts: Vec<&str> = stored.split('.').collect();
        let kind = match parts[..] {
            ["layers", _] => StateKind::Block,
            ["layers", _, "attention"] => StateKind::Attention,
            ["layers", _, "mlp"] => StateKind::Mlp,
            ["routers", _] => StateKind::Router,
            ["gates", _] => StateKind::Gates,
            _ => return None,
        };
        Some(Self { layer: parts[1].parse().ok()?, kind, stored: stored.to_owned() })
    }
}

pub fn pair_states(
    reference: &Run,
    candidate: &Run,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<Vec<StatePair>> {
    let (left, right) = (&reference.sequences[0].states, &candidate.sequences[0].states);
    let mut names: Vec<StateName> = left.keys().filter_map(|stored| StateName::parse(stored)).collect();
    names.sort();
    check_map(&names, reference, candidate, options)?;
    let (mut pairs, mut unpaired) = (Vec::new(), Vec::new());
    for name in names {
        let in_candidate = mapped(&name, options);
        match right.get(&in_candidate) {
            Some(rows) if rows.width() == left[&name.stored].width() => pairs.push(StatePair { name, in_candidate }),
            _ => unpaired.push(name.stored),
        }
    }
    if !unpaired.is_empty() && !right.is_empty() {
        let names = listed("tensor", &unpaired);
        notes.push(format!("The candidate has nothing of the same name and width for {names}; see --layer-map."));
    }
    Ok(pairs)
}

/// A mapping is from a stored name to a stored name, or from a layer's number to a number. `*` stands for any number.
fn mapped(name: &StateName, options: &Options) -> String {
    let (map, number) = (&options.layer_map, name.layer.to_string());
    let renumbered = map.get(&number).unwrap_or(&number);
    let pattern = name.stored.replacen(&number, "*", 1);
    map.get(&name.stored).cloned().unwrap_or_else(|| map.get(&pattern).unwrap_or(&pattern).replace('*', renumbered))
}

fn check_map(names: &[StateName], reference: &Run, candidate: &Run, options: &Options) -> Result<()> {
    for (from, to) in &options.layer_map {
        let refuse = |run: &Run, name: &str| {
            let cause = format!("--layer-map names {name:?}, which is not among its layers");
            Err(Error::usage(cause, "List them with `logitdiff inspect FILE`.").in_file(&run.name))
        };
        let is_meant = |name: &&StateName| {
            let number = name.layer.to_string();
            *from == number || from.replace('*', &number) == name.stored
        };
        let mut meant = names.iter().filter(is_meant).peekable();
        if meant.peek().is_none() {
            return refuse(reference, from);
        }
        if !meant.any(|name| candidate.sequences[0].states.contains_key(&mapped(name, options))) {
            return refuse(candidate, to);
        }
    }
    Ok(())
}
