//! Ranges of token ids whose error stands out from the rest of the vocabulary.

use std::ops::Range;

use super::alarm::{Alarm, Test};
use super::{Channel, Judged};
use crate::limits::{RANGE_CONTRAST, SHARD_CONTRAST};
use crate::stats;

const MOST_RANGES: usize = 8;

/// Where a loss is accepted, a broken shard is loud at every position alike, and only the vocabulary shows its shape.
pub fn test(judged: &Judged, measured: bool) -> Option<Alarm> {
    let (_, ratio) = loud_stretches(judged, measured).filter(|(_, contrast)| *contrast > SHARD_CONTRAST)?;
    Some(Alarm { test: Test::Range, channel: Channel::Error, fails: true, ratio, limit: SHARD_CONTRAST })
}

/// The stretches of the profile that stand out, in order, and by what factor the loudest does.
pub fn loud_stretches(judged: &Judged, measured: bool) -> Option<(Vec<Range<usize>>, f32)> {
    let [own, baseline] = &judged.measurements.profiles;
    let (mut levels, noise) = (own.logarithms(), baseline.logarithms());
    let calibrated = measured && noise.len() >= levels.len();
    if calibrated {
        levels.iter_mut().zip(noise).for_each(|(level, noise)| *level -= noise);
    }
    let steps = levels.windows(2).map(|pair| (pair[1] - pair[0]).abs());
    let scatter = stats::median(steps).filter(|_| levels.len() >= 16)?;
    let clean = stats::quantile(levels.iter().copied(), 0.1)? + 1.3 * scatter;
    let least = RANGE_CONTRAST[usize::from(!calibrated)].log2();
    // By chance alone, a stretch's sum over the threshold reaches about this.
    let by_chance = scatter * scatter / least * ((levels.len() as f32).ln() + 5.0);
    let best =
        |levels: &[f32], threshold: f32| stats::best_stretch(levels.iter().map(|level| level - clean - threshold));
    let contrast_of =
        |levels: &[f32], cells: &Range<usize>| Some(stats::mean(levels[cells.clone()].iter().copied())? - clean);

    let (loudest, _) = best(&levels, least).filter(|(_, sum)| *sum > by_chance)?;
    let contrast = contrast_of(&levels, &loudest)?;
    let mut stretches = Vec::new();
    while let Some((cells, _)) = best(&levels, (contrast / 2.0).max(0.75 * least)).filter(|(_, sum)| *sum > by_chance) {
        if stretches.len() == MOST_RANGES {
            return None;
        }
        levels[cells.clone()].fill(clean);
        stretches.push(cells);
    }
    stretches.sort_by_key(|cells| cells.start);
    Some((stretches, contrast.exp2()))
}
