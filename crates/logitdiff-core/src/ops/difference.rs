//! Measures one tensor against another of its shape.
//!
//! A few channels and positions hold huge values, so each difference counts against its own value or a typical one:
//!
//!   squared error = difference² / (value² + its row's mean of value² * its column's / the mean of all)
//!
//! It is capped at 1. The tensor's error is the RMS in its worst row or column, so that one wrong head counts in full.

use crate::run::Dump;

use crate::limits::SHORTEST_LINE;

/// Attention's scores are masked with the lowest number of their type, which in fp16 is -65,504.
pub fn is_masked(value: f32) -> bool {
    value <= -6e4
}

pub struct Difference {
    pub error: f32,
    /// Over the whole tensor, the RMS of the differences over that of the values. None where there is a new NaN.
    pub overall: Option<f32>,
    /// The mean squared errors.
    pub by_row: Vec<f32>,
    pub by_column: Vec<f32>,
    pub axes: Axes,
    /// The RMS error without the padding. It says whether the two are the same thing, and `error` whether one is wrong.
    pub mean_error: f32,
}

/// A tensor as [outer, row, inner]. A column is one outer and one inner index.
#[derive(Clone, Copy)]
pub struct Axes {
    batch: usize,
    outer: usize,
    length: usize,
    inner: usize,
    /// Whether the rows are the call's tokens, padding included.
    pub has_positions: bool,
    pub head_size: Option<usize>,
}

impl Axes {
    pub fn of(shape: &[usize], dump: &Dump) -> Self {
        let is_batched = dump.batch > 1 && shape.len() > 2 && shape[0] == dump.batch;
        let (batch, shape) = if is_batched {
            (dump.batch, &shape[1..])
        } else {
            (1, shape)
        };
        let tokens = dump.batch * dump.length / batch;
        let before_last = shape.len().saturating_sub(2);
        let found = match shape[before_last] == tokens {
            true => Some(before_last),
            false => shape.iter().position(|&size| size == tokens),
        };
        let axis = found.unwrap_or(before_last);
        let others: Vec<usize> = (0..shape.len())
            .filter(|&own| own != axis && shape[own] > 1)
            .map(|own| shape[own])
            .collect();
        Self {
            batch,
            outer: shape[..axis].iter().product(),
            length: shape[axis],
            inner: shape[axis + 1..].iter().product(),
            has_positions: found.is_some(),
            head_size: others.last().copied().filter(|_| others.len() > 1),
        }
    }

    fn rows(self) -> usize {
        self.batch * self.length
    }

    fn columns(self) -> usize {
        self.outer * self.inner
    }

    /// Calls `visit` with the row, the first column and the first element of each run of `inner` values.
    fn for_each_run(self, mut visit: impl FnMut(usize, usize, usize)) {
        for run in 0..self.batch * self.outer * self.length {
            let (group, position) = (run / self.length, run % self.length);
            let row = group / self.outer * self.length + position;
            visit(row, group % self.outer * self.inner, run * self.inner);
        }
    }
}

impl Difference {
    pub fn new(good: &[f32], bad: &[f32], shape: &[usize], dump: &Dump) -> Self {
        let axes = Axes::of(shape, dump);
        let mut counts = vec![!axes.has_positions; axes.rows()];
        for span in dump.spans.iter().filter(|_| axes.has_positions) {
            span.columns
                .iter()
                .for_each(|column| counts[span.row * dump.length + column] = true);
        }
        let square = |value: f32| {
            if value.is_finite() && !is_masked(value) {
                f64::from(value).powi(2)
            } else {
                0.0
            }
        };

        let (mut row_sizes, mut column_sizes) = (vec![0.0; axes.rows()], vec![0.0; axes.columns()]);
        axes.for_each_run(|row, column, start| {
            for (offset, &value) in good[start..][..axes.inner].iter().enumerate().filter(|_| counts[row]) {
                row_sizes[row] += square(value);
                column_sizes[column + offset] += square(value);
            }
        });
        let total = row_sizes.iter().sum::<f64>().max(f64::MIN_POSITIVE);

        let (mut by_row, mut by_column, mut overall) = (vec![0.0; axes.rows()], vec![0.0; axes.columns()], 0.0);
        let counted_rows = counts.iter().filter(|&&counts| counts).count().max(1);
        let filled = good.iter().zip(bad).filter(|pair| *pair != (&0.0, &0.0)).count().max(1);
        // A line of few values says little of its size, so the mean line is mixed in.
        let share = |size: f64, values: usize, lines: usize| {
            let (values, prior) = (values as f64, SHORTEST_LINE as f64);
            (values * size / total + prior / lines as f64) / (values + prior)
        };
        axes.for_each_run(|row, column, start| {
            for offset in (0..axes.inner).filter(|_| counts[row]) {
                let (good, bad) = (good[start + offset], bad[start + offset]);
                if good == bad || (good.is_nan() && bad.is_nan()) || (is_masked(good) && is_masked(bad)) {
                    continue;
                }
                let squared = (f64::from(bad) - f64::from(good)).powi(2);
                let of_row = share(row_sizes[row], axes.columns(), counted_rows);
                let of_column = share(column_sizes[column + offset], counted_rows, axes.columns());
                let scale = square(good) + total * of_row * of_column;
                // `min` also takes 1 for a NaN.
                let error = (squared / scale).min(1.0) as f32;
                by_row[row] += error / axes.columns() as f32;
                by_column[column + offset] += error / counted_rows as f32;
                overall += squared;
            }
        });
        // A column of a few values, or a row of one, is too noisy to stand for the tensor.
        let worst = |errors: &[f32], size: usize| {
            errors
                .iter()
                .copied()
                .filter(|_| size >= SHORTEST_LINE)
                .fold(0.0, f32::max)
        };
        let mean = by_row.iter().sum::<f32>() / counted_rows as f32;
        Self {
            error: worst(&by_row, axes.columns())
                .max(worst(&by_column, counted_rows))
                .max(mean)
                .sqrt(),
            overall: Some((overall / total).sqrt() as f32).filter(|overall| overall.is_finite()),
            mean_error: (by_row.iter().sum::<f32>() * axes.columns() as f32 / filled as f32).sqrt(),
            by_row,
            by_column,
            axes,
        }
    }
}
