//! Which tensor is the first wrong one between two dumps. Errors are relative, and are those of the worst row or column.

use crate::precision::Precision;

/// The relative RMS error of rounding once. In fp32 a long sum or an approximate function is many roundings.
pub fn op_rounding(precision: Precision) -> f32 {
    match precision {
        Precision::Fp32 => 2_f32.powi(-18),
        Precision::Tf32 | Precision::Fp16 => 2_f32.powi(-12),
        Precision::Bf16 => 2_f32.powi(-9),
        _ => 2_f32.powi(-6),
    }
}

/// Two sound kernels for one op differ by up to this many roundings. Fused attention has several in a row.
pub const ROUNDINGS_OF_A_KERNEL: f32 = 16.0;

/// Where the logits have not failed, only an error this many times larger still is a fault.
pub const ROOM_BESIDE_A_PASS: f32 = 2.0;

/// An error is a jump if it is this many times all before it. Most sound ops at most double an error.
pub const JUMP: f32 = 5.0;

/// An error of this many roundings that is this many times all before it could be a small fault. A jump soon after it
/// may then be a softmax that has magnified it.
pub const SUSPICIOUS_ROUNDINGS: f32 = 4.0;
pub const SUSPICIOUS_JUMP: f32 = 2.5;

/// A fault has lasted if this share of the tensors up to a layer later are at twice the errors before it,
pub const LASTING_SHARE: f32 = 0.5;
/// and keep at least one part in so many of its own. The residual stream is far larger than what an op adds to it.
pub const DILUTION: f32 = 100.0;
/// Where the logits have not failed, a tensor that is simply another thing is likelier, and noise must not pass for its
/// effect.
pub const DILUTION_BESIDE_A_PASS: f32 = 15.0;

/// Where the graphs differ, a namesake this close is the partner without a look at the others.
pub const CLOSE_NAMESAKE: f32 = 0.05;

/// Tensors that differ by more may be different things.
pub const UNRELATED_ERROR: f32 = 0.5;

/// Two tensors may hold the same values in another layout if their sums of sizes and of squares are this close.
pub const SAME_MOMENTS: f64 = 0.02;

/// Some rows or channels stand out if their squared errors are this many times all others'.
pub const CLEAR_GAP: f32 = 16.0;

/// A dump is not in the order of execution if the layers in its names fall at more than this share of its steps.
pub const FALLING_SHARE: f32 = 0.1;

/// A row or a column of fewer values is too noisy to stand for its tensor.
pub const SHORTEST_LINE: usize = 4;
