//! Whether one pair's error is what its formats should give, and if not, what it is.

use crate::checkpoint::Freedom;
use crate::limits;
use crate::measure::{Sums, freedom_of};
use crate::pairing::{Basis, Link, Sides};

pub struct Judged {
    pub link: Link,
    pub basis: Basis,
    pub sums: Sums,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    NonFinite,
    /// These three are sound in the place or the order where their content was found.
    Transposed,
    Permuted,
    Swapped(Link),
    Scaled(f64),
    Offset(f64),
    /// Each group of neighbours has an offset of its own, as from wrong zero points.
    GroupOffsets,
    /// Most of it is sound.
    WrongRows,
    Different,
    /// The candidate has only so many of its lines.
    Cut(usize),
    /// The reference has only so many of the candidate's lines.
    Longer(usize),
    /// The candidate has no head, and its embeddings cannot serve as one.
    NoHead,
}

impl Sums {
    /// The error as a share of the values.
    pub fn relative_error(&self) -> f64 {
        if self.dd > 0.0 {
            (self.dd / self.rr.max(f64::MIN_POSITIVE)).sqrt().min(1e9)
        } else {
            0.0
        }
    }

    pub fn expected_relative_error(&self) -> f64 {
        (self.expected / self.rr.max(f64::MIN_POSITIVE)).sqrt().min(1e9)
    }

    /// The error over that which the formats should give.
    pub fn ratio(&self) -> f64 {
        if self.dd > 0.0 {
            (self.dd / self.expected.max(f64::MIN_POSITIVE)).sqrt().min(1e9)
        } else {
            0.0
        }
    }

    pub fn cosine(&self) -> f64 {
        let candidate = self.rr + 2.0 * self.dr + self.dd;
        if self.dd > 0.0 {
            (self.rr + self.dr) / (self.rr * candidate).sqrt().max(f64::MIN_POSITIVE)
        } else {
            1.0
        }
    }

    /// The factor on the reference that fits best, less 1.
    fn slope(&self) -> f64 {
        self.dr / self.rr.max(f64::MIN_POSITIVE)
    }
}

/// By its sums alone.
pub fn flaw_of(link: &Link, sums: &Sums, sides: &Sides) -> Option<Flaw> {
    if sums.non_finite > 0 {
        return Some(Flaw::NonFinite);
    }
    if sums.dd == 0.0 {
        return None;
    }
    let freedom = freedom_of(link, sides);
    let count = sums.count as f64;
    // Few values may all be rounded badly by chance, and outliers leave few that count.
    let by_chance = f64::from(limits::MARGINS.fail) / count.sqrt();
    let allowed_by = |room: f64| (room + by_chance).powi(2) * sums.expected;
    let by_rounding = allowed_by(limits::FORMAT_ROOM);
    let allowed = if freedom == Some(Freedom::Calibrates) {
        allowed_by(limits::CALIBRATED_ROOM)
    } else {
        by_rounding
    };

    // Rounding towards the best fit shrinks the values by the error's share of their variance.
    let share = sums.expected_relative_error();
    let slope_room = limits::SLOPE_ROOM * share * share + (limits::SLOPE_SHARE + 2.0 * by_chance) * share;
    let leans = sums.slope().abs() > slope_room;
    let (scale, offset) = (1.0 + sums.slope(), sums.d / count);
    let offset_room = (limits::OFFSET_SHARE + 2.0 * by_chance) * (sums.expected / count).sqrt();
    let is_shifted = freedom.is_some() && offset.abs() > offset_room;
    let has_shifted_groups = sums.dd > by_rounding && sums.dd_in_runs > limits::RUNS_SHARE * sums.dd;
    // Only scales that underflow may leave nothing of a tensor, and they belong to formats that do not calibrate.
    let is_zero = sums.rr + 2.0 * sums.dr + sums.dd <= f64::from(f32::EPSILON) * sums.rr;
    if is_zero && (leans || freedom >= Some(Freedom::MayCalibrate)) {
        return Some(Flaw::Scaled(0.0));
    }
    if sums.dd <= allowed && !leans && !is_shifted && !has_shifted_groups {
        // A row whose error is below the others' usual one is too faint to matter, and its scale may underflow.
        return (sums.worst_wrong_row > sums.expected / count).then_some(Flaw::WrongRows);
    }

    let explains = |explained: f64, factor: f64| {
        sums.dd - explained <= (allowed * factor.powi(2).max(1.0)).max(limits::SHARE_LEFT_BY_A_FIT * sums.dd)
    };
    let (by_scale, by_offset) = (sums.dr * sums.slope(), sums.d * offset);
    let has_offset = by_offset > by_scale && (is_shifted || freedom.is_none()) && explains(by_offset, 1.0);
    Some(if has_offset {
        Flaw::Offset(offset)
    } else if has_shifted_groups {
        Flaw::GroupOffsets
    } else if leans && explains(by_scale, scale) && sums.cosine().abs() > limits::LIKE_TENSORS {
        Flaw::Scaled(scale)
    } else {
        Flaw::Different
    })
}

/// For a tensor that is sound as `found`, and not as `expected`.
pub fn mix_up(expected: &Link, found: &Link) -> Flaw {
    if (expected.candidate.sheet, expected.candidate.first) != (found.candidate.sheet, found.candidate.first) {
        Flaw::Swapped(*found)
    } else if expected.is_transposed() != found.is_transposed() {
        Flaw::Transposed
    } else {
        Flaw::Permuted
    }
}
