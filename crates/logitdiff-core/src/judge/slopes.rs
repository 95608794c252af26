//! Are the candidate's logits a multiple of the reference's, as after a wrong temperature or a soft cap?
//!
//! A row's **slope** is that of a least-squares line through its differences (candidate − reference), against the
//! reference's values. It is 0.1 where the row is 1.1 times the reference. Noise gives slopes of either sign, so a
//! slope that all rows share shows even where it adds little to the size of the error.
//!
//! ```text
//! fail if   |median slope|  >  room + c × residual share + margin
//! ```
//!
//! - The **residual share** is the variance of the error that a row's slope leaves, over the variance of its logits.
//! - The **room** is about one rounding step of the precision, since a rounded constant can scale all logits by that.
//!   It is never more than √(residual share) + 1/1024.
//! - Any error inside a model also shrinks its logits a little, so c is 2 for a negative slope and 0.3 for a positive
//!   one.
//! - The **margin** is what chance may add to the median, given how much the rows' slopes scatter.
//!
//! For example, 100 rows in bf16 have slopes of 0.014 ± 0.002. Their logits have a standard deviation of 3 and their
//! other error is 0.06, so the residual share is 0.0004. The room is 1/128 = 0.0078 and the margin is 0.0042. The limit
//! is 0.0078 + 0.3 × 0.0004 + 0.0042 = 0.0121, so the run fails, although the slope adds only 22% to its error.
//!
//! The test is made twice: on whole rows, and with twice the room on the slope between the best tokens and ordinary
//! ones. The second sees a cap or a penalty that moves only the best tokens.

use super::evidence::{Evidence, Place, Test};
use super::reading::Channel;
use super::sample::{Point, Sample};
use super::series::Series;
use crate::limits::{self, Thresholds};
use crate::stats;

pub fn test(sample: &Sample, series: &Series) -> Option<Evidence> {
    // A row has one slope, so the test is not repeated for the peak.
    if series.channel != Channel::Rms {
        return None;
    }
    let room = sample.settings.slope?;
    let (mut of_rows, mut of_best_tokens) = (Slopes::default(), Slopes::default());
    for point in sample.informative_points() {
        of_rows.add(point, point.slope, point.spread);
        if let Some(top) = point.top {
            // The best tokens lead by a usual number of standard deviations, so their lead gives one.
            of_best_tokens.add(point, top.slope, top.lead / limits::TOP_LEAD_DEVIATIONS);
        }
    }
    let found = [
        of_rows.check(series, room),
        of_best_tokens.check(series, limits::TOP_SLOPE_ROOM * room),
    ];
    Evidence::strongest(found.into_iter().flatten())
}

/// One slope and one residual share for each row.
#[derive(Default)]
struct Slopes {
    slopes: Vec<f32>,
    residual_shares: Vec<f32>,
    /// How many values the first row was compared on.
    values_in_a_row: Option<u32>,
}

impl Slopes {
    /// `spread` is the standard deviation of the values that the slope was taken over. A flat row has no slope.
    fn add(&mut self, point: &Point, slope: f32, spread: f32) {
        if spread > 0.0 {
            self.slopes.push(slope);
            self.residual_shares.push(point.residual_variance() / (spread * spread));
            self.values_in_a_row.get_or_insert(point.values);
        }
    }

    fn check(self, series: &Series, room: f32) -> Option<Evidence> {
        let (slope, mut scatter) = stats::median_and_scatter(&self.slopes)?;
        let residual_share = stats::median(self.residual_shares)?;
        if self.slopes.len() < limits::FEW_POSITIONS {
            // A few rows do not show how their slopes scatter, so that is predicted from their residual error.
            let values = self.values_in_a_row? as f32;
            let averaging = values.sqrt().recip().max(limits::LEAST_SLOPE_SCATTER);
            scatter = scatter.max(residual_share.sqrt() * averaging);
        }

        // A rounded constant comes with the other noise of its precision. Logits that are an exact multiple of the
        // reference's have none, and so get no room for such a constant.
        let room = room.min(residual_share.sqrt() + limits::FINEST_SLOPE_ROOM);
        let slope_from_error = if slope > 0.0 {
            residual_share * limits::POSITIVE_SLOPE_FROM_ERROR
        } else {
            residual_share * limits::NEGATIVE_SLOPE_FROM_ERROR
        };
        let limit = room + slope_from_error + series.margin_of_median(scatter);
        let (log_size, log_limits) = (slope.abs().ln(), Thresholds::both(limit.ln()));
        Evidence::if_past(Test::Slope, series.channel, Place::Everywhere, log_size, log_limits)
    }
}
