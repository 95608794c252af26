//! Tells where in a tensor its error lies.

use crate::limits::CLEAR_GAP;

/// Each list is empty where the error does not keep to some of them.
pub struct Places {
    pub rows: Vec<usize>,
    pub heads: Vec<usize>,
    /// Within a head, if the tensor has heads.
    pub channels: Vec<usize>,
}

/// The arguments are mean squared errors, in units of the noise.
pub fn wrong_places(by_row: &[f32], by_channel: &[f32], head_size: Option<usize>) -> Places {
    let rows = standing_out(by_row);
    let Some(size) =
        head_size.filter(|&size| size > 0 && size < by_channel.len() && by_channel.len().is_multiple_of(size))
    else {
        let channels = standing_out(by_channel);
        return Places {
            rows,
            heads: Vec::new(),
            channels,
        };
    };
    let count = by_channel.len() / size;
    let by_head: Vec<f32> = by_channel.chunks(size).map(|head| mean(head.iter())).collect();
    let heads = standing_out(&by_head);
    let counted = if heads.is_empty() {
        (0..count).collect()
    } else {
        heads.clone()
    };
    let within_heads = |channel: usize| mean(counted.iter().map(|head| &by_channel[head * size + channel]));
    let channels = standing_out(&(0..size).map(within_heads).collect::<Vec<_>>());
    Places { rows, heads, channels }
}

fn mean<'a>(values: impl ExactSizeIterator<Item = &'a f32>) -> f32 {
    let count = values.len() as f32;
    values.map(|value| value / count).sum()
}

/// Those above the widest gap between the sorted errors, if that is clear. Errors within the noise are all alike.
fn standing_out(errors: &[f32]) -> Vec<usize> {
    let mut sorted: Vec<f32> = errors.iter().map(|error| error.max(1.0)).collect();
    sorted.sort_by(f32::total_cmp);
    let gaps = sorted.windows(2).map(|pair| (pair[1] / pair[0], pair[1]));
    match gaps.max_by(|left, right| left.0.total_cmp(&right.0)) {
        Some((gap, least)) if gap >= CLEAR_GAP => (0..errors.len()).filter(|&own| errors[own] >= least).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_of_one_head_is_found() {
        let mut by_channel = [0.3; 32];
        by_channel[20..24].fill(900.0);
        let places = wrong_places(&[50.0, 200.0, 90.0], &by_channel, Some(8));
        assert_eq!(
            (places.rows, places.heads, places.channels),
            (vec![], vec![2], vec![4, 5, 6, 7])
        );
    }

    #[test]
    fn noise_of_any_size_has_no_place() {
        assert!(standing_out(&[0.0, 1e-6, 0.9]).is_empty());
    }
}
