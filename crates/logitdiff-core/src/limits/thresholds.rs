//! The types of limits that have more than one number.

/// Two limits on one figure. Past `doubt` the verdict is `inconclusive`, and past `fail` it is `diverged`.
#[derive(Debug, Clone, Copy)]
pub struct Thresholds {
    pub doubt: f32,
    pub fail: f32,
}

impl Thresholds {
    /// For a test that either passes or fails, with no doubt in between.
    pub const fn both(limit: f32) -> Self {
        Self {
            doubt: limit,
            fail: limit,
        }
    }

    /// Both limits, raised by `amount`.
    pub fn plus(self, amount: f32) -> Self {
        Self {
            doubt: self.doubt + amount,
            fail: self.fail + amount,
        }
    }

    /// Both limits, raised to `least` where they are under it.
    pub fn at_least(self, least: f32) -> Self {
        Self {
            doubt: self.doubt.max(least),
            fail: self.fail.max(least),
        }
    }
}

/// The limits on a whole run's mean ratio. The ratio may be up to `max(room × margin for chance, least)`.
#[derive(Debug, Clone, Copy)]
pub struct SizeLimits {
    /// The ratio that correct kernels may reach.
    pub room: Thresholds,
    /// The lowest that the limit gets, however many positions shrink the margin.
    pub least: Thresholds,
}
