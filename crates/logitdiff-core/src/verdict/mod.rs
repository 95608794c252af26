//! Makes a verdict of the judge's evidence and of all that the judge cannot know: tokens that part, routers' near ties,
//! what the inputs lack, and the user's own rules. `decision` puts them together, and each has a file.
//!
//! Everything here returns typed data. The only sentences are the errors in `refusals`.

mod answer;
mod baseline;
mod coverage;
mod decision;
mod doubts;
mod greedy;
mod layers;
mod loss;
mod normalising;
mod partings;
mod ranges;
mod refusals;
mod rules;
mod sampled;
mod thin_evidence;

pub use answer::Verdict;
pub use decision::{Decision, Opinion, decide, form_opinion};
pub use doubts::{BaselineFault, Doubt};
pub use layers::{Divergence, LayerMap, LayerResult, Layers};
pub use partings::{JudgedParting, PartingKind};
pub use ranges::loud_ranges;
pub use refusals::refuse_uncheckable_rules;
pub use rules::{FittingLimits, Place, Rule, RuleKind, RuleOutcome};
pub use sampled::skew_of_generated;
