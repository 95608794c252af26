//! Do the sequences fall into a clean group and a wrong one?
//!
//! The judge allows for sequences that differ by their text, and a fault in half of them can pass for that. But texts
//! differ gradually, and a fault leaves a gap. So the sequences are sorted by their mean log error, and cut in two where
//! that explains the most. The groups are apart if
//!
//! ```text
//! difference of the groups' means  >  max(ln(2),  8 × the standard deviation within the groups)
//! ```
//!
//! For example, twelve sequences have an error near 0.06 and twelve near 0.26, each within about 10%. The difference is
//! ln(4.3) = 1.47, and the limit is max(0.69, 0.8).
//!
//! Two kinds of task can leave a gap too. So up to a ratio of 2.8, the most that text explains, it is only a doubt.

use super::errors::Errors;
use super::finding::{Doubt, Fault};
use super::part::Part;
use crate::limits;
use logitdiff_core::internal::stats::{self, Tally};

pub fn fault(errors: &Errors) -> Option<(Fault, Part)> {
    let (ratio, part) = worse_group(errors)?;
    let sequences = part.sequences(errors.batch);
    (ratio > limits::OWN_STRETCH_ROOM).then_some((Fault::Sequences { sequences, ratio }, part))
}

pub fn doubt(errors: &Errors) -> Option<Doubt> {
    let (ratio, part) = worse_group(errors)?;
    Some(Doubt::TwoGroups {
        sequences: part.responses.len(),
        ratio,
    })
}

/// The group with the larger error, and its ratio to the other.
fn worse_group(errors: &Errors) -> Option<(f32, Part)> {
    let mut levels: Vec<(usize, f32)> = Vec::new();
    for (response, level) in errors.levels.iter().enumerate() {
        if level.count >= limits::FEWEST_SAMPLED_TOKENS {
            levels.push((response, level.mean()));
        }
    }
    levels.sort_by(|(_, a), (_, b)| a.total_cmp(b));
    let columns: Vec<Tally> = levels.iter().map(|&(_, level)| Tally::from_iter([level])).collect();
    let cut = stats::best_split(&columns)?.index;
    // One or two may stand apart by their text. The judge deals with those that are far out.
    if cut.min(levels.len() - cut) < limits::FEWEST_MATCHED_ROWS {
        return None;
    }

    let (clean_mean, wrong_mean) = (Tally::of(&columns[..cut]).mean(), Tally::of(&columns[cut..]).mean());
    let mut squares = 0.0;
    for (index, (_, level)) in levels.iter().enumerate() {
        squares += (level - if index < cut { clean_mean } else { wrong_mean }).powi(2);
    }
    let deviation = (squares / (levels.len() - 2) as f32).sqrt();
    let difference = wrong_mean - clean_mean;
    if difference <= limits::CLEAR_STEP.ln().max(limits::GROUP_SEPARATION * deviation) {
        return None;
    }
    let mut responses: Vec<usize> = levels[cut..].iter().map(|&(response, _)| response).collect();
    responses.sort_unstable();
    Some((difference.exp(), Part::whole(responses)))
}
