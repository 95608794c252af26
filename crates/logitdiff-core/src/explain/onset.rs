//! A step: clean up to a position, wrong from it on.

use std::collections::BTreeMap;

use super::landmarks::is_round;
use super::{Case, Explanation};
use crate::judge::Point;
use crate::limits::CLEAR_STEP;
use crate::report::body::{Finding, Pattern};
use crate::stats;
use crate::wording::{count, listed, times};

/// Under this many positions from the start, a step could be the steep start of a growing error.
const EARLY: usize = 16;

pub fn explain(case: &Case) -> Option<Explanation> {
    let wrong: Vec<&[Point]> = case.wrong_sequences();
    let own: Vec<(u32, u32)> =
        wrong.iter().filter_map(|points| Some((points[0].sequence, step(case, &[points])?))).collect();
    let starts = || own.iter().map(|&(_, start)| start as f32);
    let scattered = 2 * own.len() > wrong.len() && stats::deviation(starts()) > Some(EARLY as f32 / 4.0);
    let onsets: BTreeMap<u32, u32> = match step(case, &wrong).filter(|_| !scattered) {
        Some(start) => wrong.iter().map(|points| (points[0].sequence, start)).collect(),
        None if scattered => own.into_iter().collect(),
        None => return None,
    };
    let is_after = |point: &&Point| onsets.get(&point.sequence).is_some_and(|&start| point.position >= start);
    let after = || case.points().iter().filter(is_after);
    let rest: Vec<Point> = case.points().iter().filter(|point| !is_after(point)).copied().collect();
    let (first, last) = (*onsets.values().min()?, *onsets.values().max()?);
    let sequences = case.sequence_numbers(after());
    let ratio = times(stats::median(
        after().map(|point| case.excess(point).exp()).filter(|&ratio| ratio.ln() > case.reckoning().clean),
    )?);

    let reaching = case.sequences().filter(|points| points.last().is_some_and(|point| point.position >= first)).count();
    let at_generation = after().next().is_some()
        && wrong.iter().filter(|points| onsets.contains_key(&points[0].sequence)).all(|points| {
            let generated_from = case.judged.sequence(&points[0]).generated_from;
            generated_from.is_some_and(|from| from.abs_diff(onsets[&points[0].sequence] as usize) <= 2)
        });
    let place = match (at_generation, first == last) {
        (true, _) => "where generation starts".to_owned(),
        (_, true) => format!("at position {first}"),
        _ => format!("at positions from {first} to {last}"),
    };
    let who = match sequences.len() {
        2 if reaching == 2 => "Both sequences that get so far break".to_owned(),
        all if all == reaching && all > 1 => format!("All {} that get so far break", count(all, "sequence")),
        1 => format!("Sequence {} breaks", sequences[0]),
        _ => format!("Of {reaching} that get so far, {} break", listed("sequence", &sequences)),
    };
    let end = after().map(|point| point.position).max()?;
    let recovers =
        case.mean_excess(after().filter(|point| point.position >= end - (end - first) / 8))? <= case.reckoning().clean;
    let look_at = match first {
        _ if at_generation => "the decode path: the KV cache, position ids and kernels for single tokens".to_owned(),
        _ if first != last => {
            "what changes there in each sequence: the start of decoding, a cache hit or a special token".to_owned()
        }
        size if is_round(size) => format!("a sliding window, a prefill chunk or a cache block of {size} tokens"),
        size => format!("a sliding window, a prefill chunk or a cache block that ends at {size}, or the token there"),
    };
    let was_clean =
        case.mean_excess(rest.iter().filter(|point| !point.first)).is_none_or(|mean| mean <= case.reckoning().clean);
    let finding = Finding {
        first_position: Some(first),
        sequences,
        ..Finding::new(
            Pattern::Onset,
            format!(
                "{} up to position {}, then {ratio} {}",
                if was_clean { "clean" } else { "quieter" },
                first - 1,
                case.noise()
            ),
            format!("{who} {place}, and the error {}.", if recovers { "fades again later" } else { "stays" }),
            look_at,
        )
    };
    Some(Explanation { finding, rest, remaining: None })
}

/// The first position after a sharp step up in these sequences, taken together.
fn step(case: &Case, sequences: &[&[Point]]) -> Option<u32> {
    let mut columns: BTreeMap<u32, (f32, f32)> = BTreeMap::new();
    for point in sequences.iter().copied().flatten().filter(|point| !point.first) {
        let (sum, count) = columns.entry(point.position).or_default();
        (*sum, *count) = (*sum + case.excess(point), *count + 1.0);
    }
    let (positions, columns): (Vec<u32>, Vec<(f32, f32)>) = columns.into_iter().unzip();
    let mean = |columns: &[(f32, f32)]| {
        columns.iter().map(|column| column.0).sum::<f32>() / columns.iter().map(|column| column.1).sum::<f32>()
    };

    let rough = best_split(&columns)?;
    let (before, after) = (mean(&columns[..rough]), mean(&columns[rough..]));
    // The error often starts faintly, so look for where it first leaves the level before.
    let threshold = before + (1.5 * case.reckoning().deviation).max(0.4).min((after - before) / 2.0);
    let mut sum = 0.0;
    let sums = (1..columns.len().min(rough + 4)).rev().map(|index| {
        sum += columns[index].0 - threshold * columns[index].1;
        (index, sum)
    });
    let (split, _) = sums.max_by(|a, b| a.1.total_cmp(&b.1))?;

    let jump = |width: usize| {
        mean(&columns[split..columns.len().min(split + width)]) - mean(&columns[split.saturating_sub(width)..split])
    };
    let is_clean = mean(&columns[..split]) <= case.reckoning().clean;
    let sharp = match (is_clean, split >= EARLY) {
        (true, true) => {
            jump(4) > CLEAR_STEP.ln() || (jump(8) > 0.75 * (after - before) && after - before > 1.5_f32.ln())
        }
        (true, false) => split >= 2 && jump(2) > 2.0 * CLEAR_STEP.ln(),
        (false, true) => jump(4) > 2.0 * CLEAR_STEP.ln() && jump(4) > 0.6 * (after - before),
        (false, false) => false,
    };
    // Where the error is patchy, some split always looks like a step.
    let counts = [&columns[split.saturating_sub(EARLY)..split], &columns[split..columns.len().min(split + EARLY)]];
    let variance: f32 = counts.iter().map(|side| side.iter().map(|column| column.1).sum::<f32>().recip()).sum();
    (sharp && jump(EARLY) > 4.0 * case.reckoning().deviation * variance.sqrt()).then_some(positions[split])
}

/// The split into a quieter start and a louder end that explains the most variance.
fn best_split(columns: &[(f32, f32)]) -> Option<usize> {
    let (total, count) = columns
        .iter()
        .fold((0.0, 0.0), |(sum, count), column| (sum + f64::from(column.0), count + f64::from(column.1)));
    let (mut sum, mut seen) = (0.0, 0.0);
    let gains = (1..columns.len()).map(|split| {
        (sum, seen) = (sum + f64::from(columns[split - 1].0), seen + f64::from(columns[split - 1].1));
        (split, ((total - sum) / (count - seen) - sum / seen) * (seen * (count - seen)).sqrt())
    });
    gains.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, gain)| *gain > 0.0).map(|(split, _)| split)
}
