//! The axes of every plot: where a value lies in the plotting area, and which round values get a label.

use askama::Template;

/// The plotting area, in the units of the templates' view boxes.
pub const WIDTH: f32 = 900.0;
pub const HEIGHT: f32 = 200.0;
/// An axis has about this many steps between its labels, or fewer.
const STEPS: f32 = 5.0;
const POSITION_STEPS: f32 = 8.0;
/// A guard for ranges that are as small as an f32's rounding.
const MOST_TICKS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Linear,
    Logarithmic,
    /// Linear, and labelled at multiples of a power of two, where cache blocks and prefill chunks end.
    Positions,
}

pub struct Axis {
    scale: Scale,
    /// On a logarithmic scale, the ends are exponents of ten.
    low: f32,
    high: f32,
}

impl Axis {
    /// An axis that holds both values. A logarithmic one is widened to whole powers of ten.
    pub fn new(scale: Scale, smallest: f32, largest: f32) -> Self {
        let (low, high) = match scale {
            Scale::Logarithmic => (smallest.log10().floor(), largest.log10().ceil()),
            Scale::Linear | Scale::Positions => (smallest, largest),
        };
        let high = if high > low { high } else { low + 1.0 };
        Self { scale, low, high }
    }

    /// From 0 at the low end to 1 at the high one. A value beyond an end is drawn at that end.
    fn share(&self, value: f32) -> f32 {
        let value = match self.scale {
            Scale::Logarithmic => value.log10(),
            Scale::Linear | Scale::Positions => value,
        };
        ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// Round values, with their labels.
    fn ticks(&self) -> Vec<(f32, String)> {
        let span = self.high - self.low;
        let step = match self.scale {
            Scale::Linear => round_step(span / STEPS),
            Scale::Logarithmic => round_step((span / STEPS).max(1.0)),
            Scale::Positions => ((span / POSITION_STEPS) as u32).next_power_of_two() as f32,
        };
        let (first, last) = ((self.low / step).ceil() as i64, (self.high / step).floor() as i64);
        let mut ticks = Vec::new();
        for multiple in (first..=last).take(MOST_TICKS) {
            let at = multiple as f32 * step;
            ticks.push(match self.scale {
                Scale::Logarithmic => (10_f32.powf(at), power_of_ten(at as i32)),
                Scale::Linear | Scale::Positions => (at, to_the_step(at, step)),
            });
        }
        ticks
    }
}

/// The smallest of 1, 2 and 5 times a power of ten that is at least `least`.
fn round_step(least: f32) -> f32 {
    let power = 10_f32.powf(least.log10().floor());
    for digit in [1.0, 2.0, 5.0] {
        if digit * power >= least {
            return digit * power;
        }
    }
    10.0 * power
}

fn power_of_ten(exponent: i32) -> String {
    if exponent.abs() <= 3 {
        10_f64.powi(exponent).to_string()
    } else {
        format!("1e{exponent}")
    }
}

/// `value` with as many decimals as `step` has.
fn to_the_step(value: f32, step: f32) -> String {
    // The logarithm of a step of 0.1 may be a hair past -1, which must not add a decimal.
    let decimals = (-step.log10() - 0.01).ceil().max(0.0) as usize;
    if decimals > 4 {
        format!("{value:.0e}")
    } else {
        format!("{value:.decimals$}")
    }
}

/// It renders as the grid lines and the labels, inside an `<svg>`.
#[derive(Template)]
#[template(path = "axes.html")]
pub struct Axes {
    pub across: Axis,
    pub up: Axis,
}

impl Axes {
    pub fn x(&self, value: f32) -> f32 {
        WIDTH * self.across.share(value)
    }

    pub fn y(&self, value: f32) -> f32 {
        HEIGHT * (1.0 - self.up.share(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: Scale, smallest: f32, largest: f32) -> String {
        let ticks = Axis::new(scale, smallest, largest).ticks();
        let labels: Vec<String> = ticks.into_iter().map(|(_, label)| label).collect();
        labels.join(" ")
    }

    #[test]
    fn labels_are_round() {
        assert_eq!(labels(Scale::Linear, -0.23, 0.22), "-0.2 -0.1 0.0 0.1 0.2");
        assert_eq!(labels(Scale::Logarithmic, 3e-4, 4.0), "1e-4 0.001 0.01 0.1 1 10");
        assert_eq!(labels(Scale::Positions, -0.5, 95.5), "0 16 32 48 64 80");
        assert_eq!(labels(Scale::Positions, 6.5, 7.5), "7");
    }
}
