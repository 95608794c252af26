//! Whether one pair's error is what its formats should give, and if not, what it is.

use crate::checkpoint::Rounding;
use crate::limits;
use crate::measure::Sums;
use crate::pairing::{Link, Sides};

pub struct Judged {
    pub link: Link,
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
    /// Most of it is sound.
    WrongRows,
    Different,
    /// The candidate has only so many of its lines.
    Cut(usize),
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

pub fn may_be_calibrated(link: &Link, sides: &Sides) -> bool {
    let (ours, theirs) = link.sheets(sides);
    [ours, theirs].iter().any(|sheet| {
        matches!(
            sheet.matrix.rounding(),
            Rounding::Steps {
                may_be_calibrated: true
            }
        )
    })
}

/// By its sums alone.
pub fn flaw_of(link: &Link, sums: &Sums, sides: &Sides) -> Option<Flaw> {
    if sums.non_finite > 0 {
        return Some(Flaw::NonFinite);
    }
    let is_calibrated = may_be_calibrated(link, sides);
    let room = if is_calibrated {
        limits::CALIBRATED_ROOM
    } else {
        limits::FORMAT_ROOM
    };
    // Few values may all be rounded badly by chance, and outliers leave few that count.
    let by_chance = f64::from(limits::MARGINS.fail) / (sums.count as f64).sqrt();
    let allowed = (room + by_chance).powi(2) * sums.expected;
    // Rounding towards the best fit shrinks the values by the error's share of their variance.
    let share = sums.expected_relative_error();
    let leans =
        sums.slope().abs() > limits::SLOPE_ROOM * share * share + (limits::SLOPE_SHARE + 2.0 * by_chance) * share;
    if sums.dd <= allowed && !leans {
        return (sums.wrong_rows > 0 && !is_calibrated).then_some(Flaw::WrongRows);
    }
    let accounts = |explained: f64, factor: f64| {
        sums.dd - explained <= (allowed * factor.powi(2).max(1.0)).max(limits::SHARE_LEFT_BY_A_FIT * sums.dd)
    };
    let (scale, offset) = (1.0 + sums.slope(), sums.d / sums.count as f64);
    let (by_scale, by_offset) = (sums.dr * sums.slope(), sums.d * offset);
    Some(if by_offset > by_scale && accounts(by_offset, 1.0) {
        Flaw::Offset(offset)
    } else if leans && accounts(by_scale, scale) && sums.cosine().abs() > limits::LIKE_TENSORS {
        Flaw::Scaled(scale)
    } else {
        Flaw::Different
    })
}

/// For a tensor that is sound as `found`, and not as `expected`.
pub fn mix_up(expected: &Link, found: &Link, sides: &Sides) -> Flaw {
    let (_, theirs) = found.sheets(sides);
    let is_fused = theirs.size() > found.count * found.width(sides);
    let is_same_place = expected.candidate.sheet == found.candidate.sheet
        && (!is_fused || expected.candidate.first == found.candidate.first);
    if !is_same_place {
        Flaw::Swapped(*found)
    } else if expected.is_transposed() != found.is_transposed() {
        Flaw::Transposed
    } else if expected.added != found.added {
        Flaw::Offset(f64::from(found.added - expected.added))
    } else {
        Flaw::Permuted
    }
}
