//! The highest values of a dense row. This pass comes first, since the others work relative to the best value.

use fearless_simd::{Level, dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use super::{MASK_CEILING, is_number};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: u32,
    pub value: f32,
}

/// Best first. Of equal values the lower id comes first, and masked and broken ones are left out.
pub fn top_entries(row: &[f32], count: usize) -> Vec<Entry> {
    top_entries_at(Level::new(), row, count)
}

pub(super) fn top_entries_at(level: Level, row: &[f32], count: usize) -> Vec<Entry> {
    let mut top = Top { count: count.max(1), entries: Vec::with_capacity(count), bar: MASK_CEILING };
    dispatch!(level, simd => top.scan(simd, row));
    top.entries
}

struct Top {
    count: usize,
    entries: Vec<Entry>,
    /// What a value must exceed to enter.
    bar: f32,
}

impl Top {
    #[inline(always)]
    fn scan<S: Simd>(&mut self, simd: S, row: &[f32]) {
        const GROUP: usize = 64;
        let (groups, rest) = row.as_chunks::<GROUP>();
        for (index, group) in groups.iter().enumerate() {
            let above = |lanes| S::f32s::from_slice(simd, lanes).simd_gt(self.bar);
            let mut any = above(&group[..S::f32s::LEN]);
            for lanes in group[S::f32s::LEN..].chunks_exact(S::f32s::LEN) {
                any |= above(lanes);
            }
            if any.any_true() {
                self.offer(index * GROUP, group);
            }
        }
        self.offer(groups.len() * GROUP, rest);
    }

    fn offer(&mut self, first_id: usize, values: &[f32]) {
        for (id, &value) in (first_id as u32..).zip(values) {
            if value > self.bar && is_number(value) {
                self.entries.truncate(self.count - 1);
                let place = self.entries.partition_point(|entry| entry.value >= value);
                self.entries.insert(place, Entry { id, value });
                self.bar = self.entries.get(self.count - 1).map_or(self.bar, |last| last.value);
            }
        }
    }
}
