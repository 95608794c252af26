//! The error sits in one range of token ids, or in a few ids.

use std::ops::Range;

use super::{Case, Explanation, left_with};
use crate::judge::{Point, loud_stretches};
use crate::limits::SHARD_CONTRAST;
use crate::measure::kernel::{Sketcher, is_number};
use crate::measure::probe_ids;
use crate::report::body::{Finding, Pattern};
use crate::run::Basis;
use crate::stats;
use crate::wording::{listed, times};

pub fn explain(case: &Case) -> Option<Explanation> {
    let setup = &case.judged.measurements.setup;
    let (stretches, contrast) = loud_stretches(case.judged, case.sample.allowance.measured)?;
    let sketch: Option<Vec<_>> =
        (setup.basis == Basis::Sketch).then(|| Sketcher::new(setup.probe_width).ranges().collect());
    let in_ids = |cells: Range<usize>| match &sketch {
        Some(ranges) => Some(ranges.get(cells.start)?.start..ranges.get(cells.end - 1)?.end),
        None => Some(cells),
    };
    let ranges: Vec<Range<usize>> = stretches.into_iter().filter_map(in_ids).collect();
    let widest = ranges.iter().max_by_key(|ids| ids.len())?;

    // Any bug is louder at some ids than at others, so the rest of the vocabulary must be clean, or far cleaner.
    let outside = |point: &Point| error_outside(case, point, &ranges);
    let any_loud = case.points().iter().any(|point| case.is_loud(point));
    let loud = || case.points().iter().filter(|point| !any_loud || case.is_loud(point));
    let remaining = stats::median(loud().filter_map(|point| Some(outside(point)? / point.error.noise)))?;
    let is_shard = contrast > SHARD_CONTRAST && 100 * widest.len() >= setup.probe_width;
    if remaining > 2.0 * case.judgement.error().clean.exp() && case.sample.allowance.judges_size && !is_shard {
        return None;
    }

    let name = |ids: &Range<usize>| {
        if ids.len() == 1 { ids.start.to_string() } else { format!("{} to {}", ids.start, ids.end - 1) }
    };
    let names = match &ranges[..] {
        [only] if only.len() > 1 => format!("ids {}", name(only)),
        _ => listed("id", &ranges.iter().map(name).collect::<Vec<_>>()),
    };
    let about = if sketch.is_some() { " A golden knows ids only to a 256th of the vocabulary." } else { "" };
    let (shard, look_at) = match shard(widest, setup.probe_width) {
        Some((index, count)) => (
            format!(" That is shard {index} of {count}, from 0."),
            "that shard of the output layer, and how shards are gathered",
        ),
        None => {
            (String::new(), "those rows of the output layer, added tokens, a logit bias, or padding of the vocabulary")
        }
    };
    let finding = Finding {
        ids: Some([widest.start as u32, widest.end as u32 - 1]),
        ..Finding::new(
            Pattern::VocabularyRange,
            format!("the error sits in {names}"),
            format!("The error at {names} is {} that of the other ids.{shard}{about}", times(contrast)),
            look_at,
        )
    };
    let rest = case.points().iter().map(|point| left_with(point, outside(point).unwrap_or(0.0))).collect();
    Some(Explanation { finding, rest, remaining: Some(remaining) })
}

/// The row's error by the values that were kept from outside the ranges.
fn error_outside(case: &Case, point: &Point, ranges: &[Range<usize>]) -> Option<f32> {
    let position = case.judged.position(point);
    let probes = position.reference.probes.into_iter().zip(position.candidate.probes);
    let probes = probe_ids(case.judged.measurements.setup.probe_width).into_iter().zip(probes);
    let top = position
        .reference
        .top()
        .iter()
        .zip(position.at_reference_top)
        .map(|(entry, theirs)| (entry.id, (entry.value, theirs)));
    let outside = probes.chain(top).filter(|(id, (left, right))| {
        is_number(*left) && is_number(*right) && !ranges.iter().any(|ids| ids.contains(&(*id as usize)))
    });
    outside.clone().nth(1)?;
    stats::deviation(outside.map(|(_, (left, right))| right - left))
}

/// Which of how many equal shards the range is, if it is one.
fn shard(ids: &Range<usize>, width: usize) -> Option<(usize, usize)> {
    let count = (width + ids.len() / 2) / ids.len();
    let index = (ids.start * count + width / 2) / width;
    let near = |id: usize, edge: usize| id.abs_diff(edge * width / count) <= width / 200;
    ([2, 3, 4, 6, 8, 16, 32].contains(&count) && near(ids.start, index) && near(ids.end, index + 1))
        .then_some((index, count))
}
