//! What a search for the cause found, as data and in words. The search itself runs the model, and so is in Python.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ops::{Pairing, WrongOp};
use crate::run::OwnState;
use crate::wording::{count, times};
use logitdiff_files::{Flag, Spelling};

/// Only `logitdiff diagnose` gives it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Diagnosis {
    /// Whether the reference, run with the `causes`, gives the candidate's logits to within the noise, and no other
    /// mistake that was tried does.
    pub proven: bool,
    /// Whether it gives them, even if other mistakes do too.
    pub reproduced: bool,
    /// The mistakes, and then any suspects, the likeliest first.
    pub causes: Vec<Cause>,
    /// The error's ratio to the noise with the mistakes replayed. `opinion.ratio` is that without them.
    #[serde(default)]
    pub ratio: Option<f32>,
    /// Other sets of mistakes that fit as well, and the input that would tell them apart.
    pub equally: Vec<Vec<Cause>>,
    pub tell_apart: Option<String>,
    /// How many more tokens the candidate was asked to score, to tell apart mistakes that fitted the first ones equally.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked_again: Option<usize>,
    /// Where the candidate holds layers, the blocks that are wrong on the candidate's own input to them.
    pub bad_blocks: Vec<usize>,
    /// Where the candidate holds activations, the first that is wrong although its inputs are right, if that was shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_wrong_op: Option<WrongOp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairing: Option<Pairing>,
    /// How many mistakes of each kind were tried.
    pub tried: BTreeMap<String, usize>,
    pub not_tried: Vec<NotTried>,
    /// Why the search ended before it had tried everything.
    #[serde(default)]
    pub stopped: Option<Stop>,
    /// The tokens that were run, over those of the candidate.
    pub forward_passes: f32,
    pub seconds: f32,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Cause {
    pub kind: String,
    pub description: String,
    pub look_at: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layer: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tensor: Option<String>,
    /// The candidate's setting, where that is one number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    /// The key of `config.json` that it is about, with dots for a nested one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setting: Option<String>,
    /// True for a place to look that no replay bears out.
    #[serde(default)]
    pub suspect: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct NotTried {
    pub mistake: String,
    pub reason: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    Budget,
    Interrupted,
}

impl Diagnosis {
    /// `reason` is a clause that can follow "since".
    pub fn not_searched(reason: String) -> Self {
        let mistake = "any mistake".to_owned();
        Self {
            not_tried: vec![NotTried { mistake, reason }],
            ..Self::default()
        }
    }

    /// For a search that has followed `first`, on `tokens` more of the candidate's.
    pub fn follow(&mut self, first: &Self, tokens: usize) {
        self.asked_again = Some(tokens);
        self.seconds += first.seconds;
    }

    pub fn not_asked_again(&mut self, reason: &str) {
        self.not_tried.push(NotTried {
            mistake: "a further sequence to tell the mistakes apart".to_owned(),
            reason: format!("the candidate failed on it: {reason}"),
        });
    }

    /// None where the comparison's own summary says more.
    pub fn summary(&self) -> Option<String> {
        let mistakes = joined(self.mistakes());
        let cause = match self.equally.first() {
            Some(other) if !self.proven => Some(format!("either {mistakes}, or {}", joined(other.iter()))),
            _ => self.reproduced.then_some(mistakes),
        };
        match (cause, &self.first_wrong_op) {
            // A whole block is no more exact than a cause.
            (Some(cause), Some(op)) if OwnState::of(&op.tensor).is_none() => Some(format!("{}: {cause}", op.summary())),
            (None, Some(op)) => Some(op.summary()),
            (cause, _) => cause,
        }
    }

    /// `ratio_before` is the error's ratio to the noise without the mistakes.
    pub fn sentences(&self, ratio_before: f32) -> Vec<String> {
        let (before, after) = (times(ratio_before), times(self.ratio.unwrap_or_default()));
        let them = if self.mistakes().count() > 1 {
            "those mistakes"
        } else {
            "that mistake"
        };
        let fall = format!("the error falls from {before} the noise to {after}");
        let mut sentences = self.first_wrong_op.as_ref().map(WrongOp::sentences).unwrap_or_default();
        if let Some(doubt) = self.pairing.as_ref().and_then(|pairing| pairing.doubt.as_ref()) {
            sentences.push(format!("No op is named: {doubt}."));
        }
        if self.proven {
            sentences.push(format!("Proof: when the reference makes {them} too, {fall}."));
        } else if self.reproduced {
            sentences.push(format!(
                "When the reference makes {them} too, {fall}. That is not proof, as other mistakes are not ruled out."
            ));
        } else if self.mistakes().next().is_some() {
            let mistakes = joined(self.mistakes());
            sentences.push(format!("Not proven: if {mistakes}, {fall}, and no further."));
        } else if !self.tried.is_empty() {
            sentences.push("No known mistake reproduces the run.".to_owned());
        }
        if let Some(tokens) = self.asked_again {
            sentences.push(format!(
                "Another mistake fitted as well at first, so the candidate was asked to score {tokens} more tokens."
            ));
        }
        for other in &self.equally {
            sentences.push(format!("It fits as well if {}.", joined(other.iter())));
        }
        if let Some(input) = &self.tell_apart {
            sentences.push(format!("To tell them apart, give {input}."));
        }
        let mut suspects = Vec::new();
        for cause in &self.causes {
            if cause.suspect {
                suspects.push(cause.description.as_str());
            }
        }
        if !suspects.is_empty() {
            let suspects = suspects.join("; ");
            sentences.push(format!("Suspects, which are leads and not proof: {suspects}."));
        }
        sentences
    }

    /// The one next step, where the search gives any.
    pub fn look_at(&self) -> Option<String> {
        if let Some(op) = self.first_wrong_op.as_ref().filter(|_| !self.reproduced) {
            return Some(format!("the code that computes {}, and its weights", op.tensor));
        }
        let first = self.causes.first()?;
        let places: Vec<&str> = if first.suspect {
            vec![&first.look_at]
        } else {
            self.mistakes().map(|cause| &*cause.look_at).collect()
        };
        Some(places.join("; and "))
    }

    /// What was searched. After a proof, what was not tried no longer matters.
    pub fn notes(&self, spelling: Spelling) -> Vec<String> {
        let mut notes = self.notes_on_mistakes(spelling);
        notes.extend(self.pairing.iter().filter(|own| own.right > 0).map(Pairing::note));
        notes
    }

    fn notes_on_mistakes(&self, spelling: Spelling) -> Vec<String> {
        if self.tried.is_empty() && self.stopped.is_none() {
            return self.not_tried.iter().map(NotTried::note).collect();
        }
        let mistakes = count(self.tried.values().sum(), "mistake");
        let mut effort = format!("{mistakes} in {:.0} s", self.seconds);
        if !self.proven && !self.tried.is_empty() {
            let mut kinds = Vec::new();
            for (kind, count) in &self.tried {
                kinds.push(format!("{count} {kind}"));
            }
            effort += &format!(": {}", kinds.join(", "));
        }
        let budget = Flag::named("budget").spelled(spelling);
        let mut notes = vec![match self.stopped {
            Some(Stop::Budget) => format!("The search ran out of time, and {budget} gives it more. It tried {effort}."),
            Some(Stop::Interrupted) => format!("The search was interrupted. It tried {effort}."),
            None => format!("Tried {effort}."),
        }];
        if !self.proven {
            notes.extend(self.not_tried.iter().map(NotTried::note));
        }
        notes
    }

    fn mistakes(&self) -> impl Iterator<Item = &Cause> {
        self.causes.iter().filter(|cause| !cause.suspect)
    }
}

impl NotTried {
    fn note(&self) -> String {
        format!("Not tried: {}, since {}.", self.mistake, self.reason)
    }
}

fn joined<'a>(causes: impl Iterator<Item = &'a Cause>) -> String {
    causes
        .map(|cause| cause.description.as_str())
        .collect::<Vec<_>>()
        .join("; and ")
}
