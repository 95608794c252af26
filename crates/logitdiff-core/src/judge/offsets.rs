//! Are the logprobs that a server lists all too high, or all too low?
//!
//! A row's **offset** is the logarithm of the probability that the candidate gives to its listed tokens, over the
//! reference's for the same tokens. A server that renormalises after top-k has a positive one in every row. Noise gives
//! offsets of either sign, so one that most rows share shows even where it is smaller than the error.
//!
//! ```text
//! fail if   |median offset|  >  0.01 + variance of the other error + margin          (in nats)
//! ```
//!
//! The 0.01 is for rounding. The variance is allowed because any error moves about that much probability out of the
//! listed tokens. The margin is what chance may add to the median, given how much the rows' offsets scatter.
//!
//! For example, 100 rows have offsets of 0.05 ± 0.01, and another error of 0.06. The margin is 0.021, so the limit is
//! 0.01 + 0.0036 + 0.021 = 0.034, and the run fails.

use super::evidence::{Evidence, Place, Test};
use super::reading::Channel;
use super::sample::Sample;
use super::series::Series;
use crate::limits::{self, Thresholds};
use crate::stats;

pub fn test(sample: &Sample, series: &Series) -> Option<Evidence> {
    // A row has one offset, so the test is not repeated for the peak.
    if series.channel != Channel::Rms {
        return None;
    }
    let (mut offsets, mut other_variances) = (Vec::new(), Vec::new());
    for point in sample.informative_points() {
        if let Some(offset) = point.offset {
            offsets.push(offset);
            // The row's error includes its offset.
            other_variances.push(point.rms.error.powi(2) - offset.powi(2));
        }
    }
    if offsets.len() < limits::FEW_POSITIONS {
        return None;
    }
    let (offset, scatter) = stats::median_and_scatter(&offsets)?;
    let other_variance = stats::median(other_variances)?.max(0.0);
    let limit = limits::OFFSET_ROOM + other_variance + series.margin_of_median(scatter);
    let (log_size, log_limits) = (offset.abs().ln(), Thresholds::both(limit.ln()));
    Evidence::if_past(Test::Offset, series.channel, Place::Everywhere, log_size, log_limits)
}
