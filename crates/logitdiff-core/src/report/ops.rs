//! The first wrong op, and how a dump's tensors were paired, as data and in words.

use serde::{Deserialize, Serialize};

use crate::wording::{LISTED_ITEMS, count, listed, number};

/// The first of the candidate's tensors that is wrong although its inputs are right.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct WrongOp {
    /// The candidate's own name for it.
    pub tensor: String,
    /// Null outside the blocks.
    pub layer: Option<usize>,
    /// What it was held against: an op of the reference, or a tensor of the good dump.
    pub partner: String,
    /// The RMS of the difference over that of the values. Null where it holds NaN or infinity.
    pub error: Option<f32>,
    pub sequence: usize,
    /// Each is empty unless the error keeps to some of them. Channels count within a head, if there are heads.
    pub positions: Vec<usize>,
    pub heads: Vec<usize>,
    pub channels: Vec<usize>,
    /// Later layers in which the same op is known to be wrong on the candidate's own input.
    pub other_layers: Vec<usize>,
}

/// What became of the candidate's activations.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Pairing {
    pub tensors: usize,
    /// How many are within the noise of their partners.
    pub right: usize,
    /// Those that found no partner, and so were not checked.
    pub unpaired: Vec<String>,
    /// Why no op is named although one is wrong.
    pub doubt: Option<String>,
}

impl WrongOp {
    pub fn summary(&self) -> String {
        let mut places = Vec::new();
        for (word, noun, own) in [
            ("in", "head", &self.heads),
            ("in", "channel", &self.channels),
            ("at", "position", &self.positions),
        ] {
            if !own.is_empty() {
                places.push(format!(", {word} {}", ranges(noun, own)));
            }
        }
        format!("the first wrong op is {}{}", self.tensor, places.concat())
    }

    pub fn sentences(&self) -> Vec<String> {
        let layer = self
            .layer
            .map(|layer| format!(", in layer {layer},"))
            .unwrap_or_default();
        let how = match self.error {
            Some(error) if error < 10.0 => format!("is {} off", number(100.0 * error) + "%"),
            Some(error) => format!("is off by {} times its size", number(error)),
            None => "holds NaN or infinity".to_owned(),
        };
        let mut sentences = vec![format!(
            "{}{layer} {how}, although its inputs are right. Its partner is {}.",
            self.tensor, self.partner
        )];
        if !self.other_layers.is_empty() {
            sentences.push(format!(
                "The same op is wrong in {}.",
                ranges("layer", &self.other_layers)
            ));
        }
        sentences
    }
}

impl Pairing {
    pub fn note(&self) -> String {
        let mut note = format!(
            "Of the candidate's {}, {} are right",
            count(self.tensors, "tensor"),
            self.right
        );
        if !self.unpaired.is_empty() {
            note += &format!(
                ". These have no partner, and were not checked: {}",
                listed("tensor", &self.unpaired)
            );
        }
        note + "."
    }
}

/// "channel 3", or "channels 0 to 7 and 12".
fn ranges(noun: &str, sorted: &[usize]) -> String {
    if sorted.len() == 1 {
        return listed(noun, sorted);
    }
    let mut parts = Vec::new();
    for run in sorted.chunk_by(|left, right| left + 1 == *right) {
        match run {
            [first, _, .., last] => parts.push(format!("{first} to {last}")),
            _ => parts.extend(run.iter().map(usize::to_string)),
        }
    }
    match &parts[..] {
        [only] => format!("{noun}s {only}"),
        _ if parts.len() > LISTED_ITEMS => format!("{}, from {}", count(sorted.len(), noun), sorted[0]),
        _ => listed(noun, &parts),
    }
}
