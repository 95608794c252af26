//! GPTQ, AWQ and AutoRound: `qweight`, `qzeros` and `scales`. All store [in, out]. GPTQ packs the inputs, and AWQ the
//! outputs.

use serde_json::Value;

use super::codes::{Codes, Layout};
use super::grouped::Grouped;
use super::packed::{Packed, Parts, sides};
use crate::checkpoint::rounding::{Freedom, Quantiser};
use logitdiff_files::tensor::Tensor;

pub const PARTS: [&str; 4] = ["qweight", "qzeros", "scales", "g_idx"];

pub fn decode(parts: &Parts, config: &Value) -> Option<Packed> {
    let (codes, zeros, scales) = (parts.get("qweight")?, parts.get("qzeros")?, parts.get("scales")?);
    let ([stored_rows, stored_columns], [_, rows]) = (sides(codes)?, sides(scales)?);
    let bits = 32 * sides(zeros)?[1] / rows;
    let is_awq = stored_columns != rows;
    if bits == 0 || (is_awq && bits != 4) {
        return None;
    }
    let stores_zeros_less_one = stores_zeros_less_one(config)? && !is_awq;
    let (name, columns, code_layout, zero_layout) = if is_awq {
        ("AWQ", stored_rows, Layout::Awq, Layout::Awq)
    } else {
        ("GPTQ", stored_rows * 32 / bits, Layout::AlongRows, Layout::AlongColumns)
    };
    let codes = Codes::in_words(&flipped(codes), bits, code_layout)?;
    let grouped = Grouped {
        zeros: Some(Codes::in_words(&flipped(zeros), bits, zero_layout)?),
        common_zero: f32::from(stores_zeros_less_one),
        column_groups: parts.get("g_idx").and_then(as_row),
        ..Grouped::new(codes, [rows, columns], &flipped(scales))?
    };
    // A symmetric grid has zeros too, so this takes the coarser of the two.
    let quantiser = Quantiser::new(grouped.integer_grid(bits, true), Freedom::Calibrates);
    grouped.finish(format!("{name} int{bits}"), quantiser)
}

/// The first version of GPTQ's format does. None for a layout that is made for one kernel, such as Marlin's.
fn stores_zeros_less_one(config: &Value) -> Option<bool> {
    let keys = ["packing_format", "checkpoint_format", "version", "format"];
    let stated = keys.iter().find_map(|key| config[key].as_str());
    match stated.unwrap_or("gptq").to_lowercase().as_str() {
        "gptq" | "auto_gptq" | "auto_round:auto_gptq" | "auto_round:exllamav2" => Some(true),
        "gptq_v2" | "gemm" | "auto_awq" | "auto_round" | "auto_round:gptqmodel" | "auto_round:auto_awq" => Some(false),
        _ => None,
    }
}

fn flipped(matrix: &Tensor) -> Tensor {
    matrix.clone().swap_axes(0, 1)
}

pub fn as_row(vector: &Tensor) -> Option<Tensor> {
    (vector.shape().len() == 1).then(|| vector.clone().with_axis(0))
}
