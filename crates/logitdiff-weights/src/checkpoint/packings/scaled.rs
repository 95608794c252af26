//! Codes with a tensor of scales beside them: FP8, int8, FP4 and packed integers, as compressed-tensors, ModelOpt,
//! transformers and DeepSeek write them.

use serde_json::Value;

use super::codes::{Codes, Layout};
use super::gptq::as_row;
use super::grouped::Grouped;
use super::packed::{MXFP4_GRID, NVFP4_GRID, Packed, Parts, sides, single_number};
use crate::checkpoint::rounding::{Freedom, Quantiser};
use logitdiff_files::tensor::{Element, Tensor};

const SCALES: [&str; 3] = ["weight_scale", "weight_scale_inv", "scale"];
pub const PARTS: [&str; 10] = [
    "weight",
    "weight_packed",
    "weight_scale",
    "weight_scale_inv",
    "scale",
    "weight_shape",
    "weight_g_idx",
    "weight_zero_point",
    "weight_global_scale",
    "weight_scale_2",
];

pub fn decode(parts: &Parts, config: &Value) -> Option<Packed> {
    let codes = parts.get("weight_packed").or(parts.get("weight"))?;
    let scales = SCALES.iter().find_map(|&name| parts.get(name))?;
    let has_byte_scales = scales.element().size() == 1;
    match codes.element() {
        Element::Fp8 { .. } => fp8_with_scales(codes, scales, config),
        Element::Uint(1) | Element::Int(1) if has_byte_scales => fp4(codes, scales, outer_factor(parts)?),
        Element::Int(1) => int8(codes, scales, parts, config),
        Element::Int(4) => packed_integers(codes, scales, parts),
        _ => None,
    }
}

/// NVFP4's scale of scales. ModelOpt stores it, and compressed-tensors its inverse.
fn outer_factor(parts: &Parts) -> Option<f32> {
    match (parts.get("weight_scale_2"), parts.get("weight_global_scale")) {
        (Some(scale), _) => single_number(scale),
        (_, Some(inverse)) => single_number(inverse).map(f32::recip),
        _ => Some(1.0),
    }
}

pub fn fp8_with_scales(codes: &Tensor, scales: &Tensor, config: &Value) -> Option<Packed> {
    let Element::Fp8 { is_wide } = codes.element() else {
        return None;
    };
    let grouped = in_blocks(codes, scales, config)?;
    let is_microscaled = grouped.has_exponents_for_scales() && (grouped.group_rows, grouped.group_columns) == (1, 32);
    let format = if is_microscaled { "MXFP8" } else { "float8" };
    grouped.finish(format.to_owned(), Quantiser::fp8(is_wide))
}

fn int8(codes: &Tensor, scales: &Tensor, parts: &Parts, config: &Value) -> Option<Packed> {
    let mut grouped = in_blocks(codes, scales, config)?;
    if let Some(zeros) = parts.get("weight_zero_point") {
        grouped.zeros = Some(Codes::Plain(zeros.reshaped(grouped.scales.shape()).ok()?));
    }
    let quantiser = Quantiser::new(grouped.integer_grid(8, true), Freedom::Calibrates);
    grouped.finish("int8".to_owned(), quantiser)
}

/// The shapes do not tell the size of a block where the last one is short, so the settings have the first word.
fn in_blocks(codes: &Tensor, scales: &Tensor, config: &Value) -> Option<Grouped> {
    let mut grouped = Grouped::new(Codes::Plain(codes.clone()), sides(codes)?, scales)?;
    let stated = [
        &config["weight_block_size"],
        &config["config_groups"]["group_0"]["weights"]["block_structure"],
    ];
    for size in stated {
        if let Ok([rows @ (1..), columns @ (1..)]) = serde_json::from_value::<[usize; 2]>(size.clone())
            && sides(&grouped.scales) == Some([grouped.rows.div_ceil(rows), grouped.columns.div_ceil(columns)])
        {
            (grouped.group_rows, grouped.group_columns) = (rows, columns);
        }
    }
    Some(grouped)
}

/// NVFP4 has an E4M3 scale for 16 values, and MXFP4 an exponent for 32.
pub fn fp4(words: &Tensor, scales: &Tensor, factor: f32) -> Option<Packed> {
    let [rows, stored_columns] = sides(words)?;
    let columns = 2 * stored_columns * words.element().size();
    let grouped = Grouped {
        is_fp4: true,
        factor,
        ..Grouped::new(Codes::in_words(words, 4, Layout::AlongRows)?, [rows, columns], scales)?
    };
    let (format, grid) = match (
        grouped.has_exponents_for_scales(),
        grouped.group_rows,
        grouped.group_columns,
    ) {
        (true, 1, 32) => ("MXFP4", MXFP4_GRID),
        (false, 1, 16) => ("NVFP4", NVFP4_GRID),
        _ => return None,
    };
    grouped.finish(format.to_owned(), Quantiser::new(grid, Freedom::MayCalibrate))
}

/// compressed-tensors packs signed codes, lifted by half their range. Its packed zeros are lifted too.
fn packed_integers(words: &Tensor, scales: &Tensor, parts: &Parts) -> Option<Packed> {
    let &[rows, columns] = parts.get("weight_shape")?.values().ok()?.as_slice() else {
        return None;
    };
    let (rows, columns) = (rows as usize, columns as usize);
    let bits = (32 * sides(words)?[1]).checked_div(columns)?;
    let mut grouped = Grouped::new(
        Codes::in_words(words, bits, Layout::AlongRows)?,
        [rows, columns],
        scales,
    )?;
    grouped.column_groups = parts.get("weight_g_idx").and_then(as_row);
    match parts.get("weight_zero_point") {
        Some(zeros) if zeros.element().size() == 4 => {
            grouped.zeros = Some(Codes::in_words(zeros, bits, Layout::AlongColumns)?);
        }
        zeros => {
            grouped.zeros = zeros.cloned().map(Codes::Plain);
            grouped.common_zero = (1 << (bits - 1)) as f32;
        }
    }
    let quantiser = Quantiser::new(grouped.integer_grid(bits, grouped.zeros.is_none()), Freedom::Calibrates);
    grouped.finish(format!("packed int{bits}"), quantiser)
}
