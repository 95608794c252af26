//! MLX: `weight` in 32-bit words, `scales`, and `biases` in its affine mode.

use serde_json::Value;

use super::codes::{Codes, Layout};
use super::grouped::Grouped;
use super::packed::{Packed, Parts, sides};
use super::scaled::{fp4, fp8_with_scales};
use crate::checkpoint::rounding::{Freedom, Quantiser};
use logitdiff_files::tensor::Element;

pub const PARTS: [&str; 3] = ["weight", "scales", "biases"];

/// The shapes give only the product of the bits and the group's size, so this needs the settings. A module may have
/// its own there.
pub fn decode(module: &str, parts: &Parts, config: &Value) -> Option<Packed> {
    let settings = if config[module].is_object() {
        &config[module]
    } else {
        config
    };
    let (words, scales) = (parts.get("weight")?, parts.get("scales")?);
    let ([rows, stored_columns], [_, groups]) = (sides(words)?, sides(scales)?);
    if words.element() != Element::Uint(4) {
        return None;
    }
    let e4m3 = Element::Fp8 { is_wide: false };
    let Some(offsets) = parts.get("biases") else {
        return match settings["mode"].as_str()? {
            "mxfp4" => fp4(words, scales, 1.0),
            "nvfp4" => fp4(words, &scales.reinterpreted(e4m3, 0, scales.shape()).ok()?, 1.0),
            "mxfp8" => fp8_with_scales(
                &words.reinterpreted(e4m3, 0, &[rows, 4 * stored_columns]).ok()?,
                scales,
                config,
            ),
            _ => None,
        };
    };
    let columns = groups.checked_mul(settings["group_size"].as_u64()? as usize)?;
    let bits = (32 * stored_columns).checked_div(columns)?;
    if bits * columns != 32 * stored_columns {
        return None;
    }
    let grouped = Grouped {
        offsets: Some(offsets.clone()),
        ..Grouped::new(
            Codes::in_words(words, bits, Layout::AlongRows)?,
            [rows, columns],
            scales,
        )?
    };
    let quantiser = Quantiser::new(grouped.integer_grid(bits, false), Freedom::MayCalibrate);
    grouped.finish(format!("MLX int{bits}"), quantiser)
}
