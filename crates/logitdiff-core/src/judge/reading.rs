//! How many times the noise is the error at one position?
//!
//! The error is the candidate's distance from the reference, and the noise is a correct run's. The plain ratio of the
//! two needs two corrections:
//!
//! ```text
//! ratio² = (error² − shared variance + softening²) / (noise² − shared variance + softening²)
//! ```
//!
//! - Logits that are stored in 16 bits have a rounding error, which is in both the error and the noise. It pulls every
//!   ratio towards 1 and so hides faults. The **shared variance** is the part of it that is taken out.
//! - An error over a few values can be near zero by chance, which would give an extreme ratio. The **softening** is a
//!   small amount that keeps both away from zero.
//!
//! For example, the error is 0.10 and the noise 0.08, a plain ratio of 1.25. Both hold a rounding error of 0.07, of
//! whose variance 70% is taken out: 0.00343. With no softening the ratio is √(0.00657 / 0.00297) = 1.49.

use crate::limits::ROUNDING_DISCOUNT;

/// The two ways in which a row of differences becomes one error. Each is tested on its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    /// The root mean square of the differences.
    Rms,
    /// The largest single difference. It shows a fault in a few values, which the RMS dilutes.
    Peak,
}

/// The error at one position and the noise expected there, both in the unit of the row's values.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    pub error: f32,
    pub noise: f32,
    /// The variance that is subtracted from both, for the rounding that both hold.
    pub shared_variance: f32,
    /// Added in quadrature to both.
    pub softening: f32,
}

impl Reading {
    pub fn new(error: f32, noise: f32) -> Self {
        Self {
            error,
            noise,
            ..Self::default()
        }
    }

    /// The error after both corrections.
    pub fn net_error(&self) -> f32 {
        let variance = self.error * self.error;
        // An error can be smaller than the expected rounding, so the subtraction takes only a share of it at most.
        let least = (1.0 - ROUNDING_DISCOUNT) * variance;
        let net = (variance - self.shared_variance).max(least);
        (net + self.softening * self.softening).sqrt().min(f32::MAX)
    }

    /// The noise after both corrections. It is never zero.
    pub fn net_noise(&self) -> f32 {
        let net = self.noise * self.noise - self.shared_variance;
        (net + self.softening * self.softening).sqrt().max(f32::MIN_POSITIVE)
    }

    /// The natural logarithm of the ratio.
    pub fn log_ratio(&self) -> f32 {
        self.net_error().max(f32::MIN_POSITIVE).ln() - self.net_noise().ln()
    }
}

/// About how many times their RMS the largest of so many normal values is: √(2 ln n), or 4.8 for 100,000 values.
pub fn peak_factor(values: u32) -> f32 {
    (2.0 * (values as f32).ln()).max(1.0).sqrt()
}
