//! Ranges of token ids whose error stands out from the rest of the vocabulary.

use std::ops::Range;

use crate::judge::{Channel, Evidence, Place, Test};
use crate::selection::Selection;
use crate::{limits, stats};

pub struct LoudRanges {
    /// Cells of the profile, in order: ids, or the ranges of a golden's sketch.
    pub cells: Vec<Range<usize>>,
    /// By what factor the loudest stands out.
    pub contrast: f32,
}

/// Where a loss is accepted, a broken shard is loud at every position alike, and only the vocabulary shows its shape.
pub fn test(selection: &Selection, measured: bool) -> Option<Evidence> {
    let size = loud_ranges(selection, measured)?.contrast;
    let limit = limits::SHARD_CONTRAST;
    (size > limit).then_some(Evidence {
        test: Test::Range,
        channel: Channel::Rms,
        place: Place::Everywhere,
        size,
        limit,
        fails: true,
    })
}

/// `measured` says whether the baseline's profile shows the noise. All levels are base-2 logarithms.
pub fn loud_ranges(selection: &Selection, measured: bool) -> Option<LoudRanges> {
    let profiles = &selection.measurements.profiles;
    let (mut levels, noise) = (profiles.candidate.logarithms(), profiles.baseline.logarithms());
    if levels.len() < limits::FEWEST_PROFILE_CELLS {
        return None;
    }
    let has_noise = measured && noise.len() >= levels.len();
    if has_noise {
        levels.iter_mut().zip(noise).for_each(|(level, noise)| *level -= noise);
    }
    let scatter = stats::median(levels.windows(2).map(|pair| (pair[1] - pair[0]).abs()))?;
    let clean =
        stats::quantile(levels.iter().copied(), limits::CLEAN_IDS_QUANTILE)? + limits::CLEAN_IDS_DEVIATIONS * scatter;
    let least_contrast = if has_noise {
        limits::RANGE_CONTRAST
    } else {
        limits::OWN_RANGE_CONTRAST
    }
    .log2();
    // By chance alone, a stretch's sum over the threshold reaches about this.
    let by_chance = scatter * scatter / least_contrast * ((levels.len() as f32).ln() + limits::RANGE_LOG_ODDS);
    let loudest_over = |levels: &[f32], threshold: f32| {
        let (cells, sum) = stats::best_stretch(levels.iter().map(|level| level - clean - threshold))?;
        (sum > by_chance).then_some(cells)
    };

    let loudest = loudest_over(&levels, least_contrast)?;
    let contrast = stats::mean(levels[loudest].iter().copied())? - clean;
    // A range's edges lie where the error is halfway up.
    let threshold = contrast / 2.0;
    let mut found = Vec::new();
    while let Some(cells) = loudest_over(&levels, threshold) {
        if found.len() == limits::MOST_RANGES {
            return None;
        }
        levels[cells.clone()].fill(clean);
        found.push(cells);
    }
    found.sort_by_key(|cells| cells.start);
    Some(LoudRanges {
        cells: found,
        contrast: contrast.exp2(),
    })
}
