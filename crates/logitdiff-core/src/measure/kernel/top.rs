//! The highest values of a dense row. A reference's come first, since the other passes work relative to its best value.

use fearless_simd::{Level, dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use crate::run::{MASK_CEILING, is_number};

/// How many top tokens of a compared row are found, for overlap and rank.
pub const TOP: usize = 10;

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
    let mut top = Top::new(count);
    dispatch!(level, simd => top.scan(simd, 0, row));
    top.entries
}

pub(super) struct Top {
    count: usize,
    pub entries: Vec<Entry>,
    /// What a value must exceed to enter.
    bar: f32,
}

impl Top {
    pub fn new(count: usize) -> Self {
        Self {
            count: count.max(1),
            entries: Vec::with_capacity(count),
            bar: MASK_CEILING,
        }
    }

    #[inline(always)]
    pub fn scan<S: Simd>(&mut self, simd: S, first_id: usize, row: &[f32]) {
        const GROUP: usize = 64;
        let (groups, rest) = row.as_chunks::<GROUP>();
        for (index, group) in groups.iter().enumerate() {
            let mut highest = S::f32s::splat(simd, self.bar);
            for lanes in group.chunks_exact(S::f32s::LEN) {
                highest = S::f32s::from_slice(simd, lanes).max(highest);
            }
            // NaN, which some processors carry through a maximum, is not under the bar either.
            if highest.simd_le(self.bar).all_true() {
                continue;
            }
            let mut offsets = 0;
            for (vector, lanes) in group.chunks_exact(S::f32s::LEN).enumerate() {
                offsets |= S::f32s::from_slice(simd, lanes).simd_gt(self.bar).to_bitmask() << (vector * S::f32s::LEN);
            }
            while offsets != 0 {
                let offset = offsets.trailing_zeros() as usize;
                self.offer(first_id + index * GROUP + offset, group[offset]);
                offsets &= offsets - 1;
            }
        }
        for (id, &value) in (first_id + groups.len() * GROUP..).zip(rest) {
            self.offer(id, value);
        }
    }

    fn offer(&mut self, id: usize, value: f32) {
        if value > self.bar && is_number(value) {
            self.entries.truncate(self.count - 1);
            let place = self.entries.iter().filter(|entry| entry.value >= value).count();
            self.entries.insert(place, Entry { id: id as u32, value });
            self.bar = self.entries.get(self.count - 1).map_or(self.bar, |last| last.value);
        }
    }
}
