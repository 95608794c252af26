//! The rows of requests that ran without a trigger, from which the noise is taken.
//!
//! Another client can pull a trigger during a control, and a fault that shows there must not widen the limit that judges
//! it. On a noisy server such a row cannot be told from a flip of experts. On an exact one it can, since a flip needs small
//! differences before it. A row is **gross** if it is above the highest limit that the precision allows. Where nearly all
//! rows before the gross ones are identical, each request counts only up to its first gross row:
//!
//! ```text
//! errors   0  0  0  0  3.9  2.3  1.4  0.8       kept   0  0  0  0
//! ```

use std::collections::VecDeque;

use logitdiff_core::internal::stats;

use crate::limits::{BROKEN_ROW, EXACT_SHARE, FEWEST_NOISY_ROWS};
use crate::trials::Trial;

/// A soak test keeps only the latest.
const MOST_ROWS: usize = 20_000;

#[derive(Default)]
pub struct Controls(VecDeque<Request>);

struct Request {
    errors: Vec<f32>,
    is_quiet: bool,
}

/// What the controls show.
#[derive(Default)]
pub struct Shown {
    pub rows: Vec<f32>,
    /// The median of the quiet requests' levels. None where those were identical.
    pub level: Option<f32>,
    pub upper_quartile: f32,
}

impl Controls {
    pub fn add(&mut self, trial: &Trial, is_quiet: bool) {
        self.0
            .extend(trial.errors_by_request().map(|errors| Request { errors, is_quiet }));
        let mut rows: usize = self.0.iter().map(|request| request.errors.len()).sum();
        while rows > MOST_ROWS {
            rows -= self.0.pop_front().map_or(rows, |oldest| oldest.errors.len());
        }
    }

    /// `gross` is the error above which a row is gross.
    pub fn shown(&self, gross: f32) -> Shown {
        let is_exact = are_exact(self.0.iter().flat_map(|own| before_a_gross_row(&own.errors, gross)));
        let (mut rows, mut levels) = (Vec::new(), Vec::new());
        for Request { errors, is_quiet } in &self.0 {
            let kept = if is_exact {
                before_a_gross_row(errors, gross)
            } else {
                errors
            };
            rows.extend(kept.iter().filter(|&&size| size < BROKEN_ROW));
            levels.extend(level_of(kept).filter(|_| *is_quiet));
        }
        Shown {
            level: stats::median(levels),
            upper_quartile: stats::quantile(rows.iter().copied(), 0.75).unwrap_or(0.0),
            rows,
        }
    }
}

/// Whether nearly all of these rows are identical.
pub fn are_exact<'a>(errors: impl IntoIterator<Item = &'a f32>) -> bool {
    let are_identical = errors.into_iter().map(|&size| f32::from(size == 0.0));
    stats::mean(are_identical).is_some_and(|share| share >= EXACT_SHARE)
}

/// The median of the errors that are not 0, if there are enough of them.
pub fn level_of(errors: &[f32]) -> Option<f32> {
    let differences = || errors.iter().copied().filter(|&size| size > 0.0);
    stats::median(differences()).filter(|_| differences().count() >= FEWEST_NOISY_ROWS)
}

/// All of a request's errors, if none is gross.
pub fn before_a_gross_row(errors: &[f32], gross: f32) -> &[f32] {
    let first = errors.iter().position(|&size| size > gross);
    &errors[..first.unwrap_or(errors.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loudest_of(requests: &[&[f32]]) -> f32 {
        let request = |errors: &&[f32]| Request {
            errors: errors.to_vec(),
            is_quiet: true,
        };
        let shown = Controls(requests.iter().map(request).collect()).shown(1.2);
        stats::max(shown.rows).unwrap()
    }

    #[test]
    fn a_gross_row_is_no_noise_on_an_exact_server_whenever_it_came() {
        let (exact, gross): (&[f32], &[f32]) = (&[0.0; 14], &[0.0, 0.5, 3.9, 2.3, 1.4, 0.8]);
        assert_eq!(loudest_of(&[gross, exact, exact]), 0.5);
        assert_eq!(loudest_of(&[exact, exact, gross]), 0.5);
    }

    #[test]
    fn a_flip_of_experts_stays_noise() {
        let (exact, noisy): (&[f32], &[f32]) = (&[0.0; 14], &[0.0, 0.05, 0.07, 0.04, 0.06]);
        assert_eq!(loudest_of(&[noisy, noisy, &[0.0, 3.9, 0.2]]), 3.9);
        assert_eq!(loudest_of(&[exact, exact, &[0.0, 0.02, 0.03, 0.05, 0.04, 3.9]]), 3.9);
    }
}
