//! Recognises the tensors that together make one quantised matrix, by the names that their tools give them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::grouped::{Codes, Grouped};
use logitdiff_files::tensor::{Element, Tensor};

type Tensors = BTreeMap<String, Tensor>;

const PARTS: [&str; 13] = [
    "weight",
    "qweight",
    "qzeros",
    "scales",
    "g_idx",
    "weight_packed",
    "weight_shape",
    "weight_g_idx",
    "weight_scale",
    "weight_scale_inv",
    "weight_zero_point",
    "weight_global_scale",
    "input_global_scale",
];

/// Takes those tensors out. Each matrix comes with its name, and is the name of its format where it cannot be decoded.
pub fn take(tensors: &mut Tensors, config: &Value) -> Vec<(String, Result<Grouped, String>)> {
    let stem_of = |name: &String| {
        let (stem, part) = name.rsplit_once('.')?;
        ["qweight", "weight_scale", "weight_scale_inv"]
            .contains(&part)
            .then(|| stem.to_owned())
    };
    let stems: Vec<String> = tensors.keys().filter_map(stem_of).collect();
    let mut matrices = Vec::new();
    for stem in stems {
        let parts: Tensors = PARTS
            .iter()
            .filter_map(|&part| Some((part.to_owned(), tensors.remove(&format!("{stem}.{part}"))?)))
            .collect();
        let decoded = if parts.contains_key("qweight") {
            gptq_or_awq(&parts, config)
        } else if parts.contains_key("weight_packed") {
            packed(&parts)
        } else {
            unpacked(&parts, config)
        };
        let format = || {
            let stated = [&config["format"], &config["quant_method"]]
                .into_iter()
                .find_map(Value::as_str);
            format!(
                "{} with {:?}",
                stated.unwrap_or("a packing"),
                parts.keys().collect::<Vec<_>>()
            )
        };
        matrices.push((format!("{stem}.weight"), decoded.filter(is_whole).ok_or_else(format)));
    }
    matrices
}

fn sides(tensor: &Tensor) -> Option<[usize; 2]> {
    <[usize; 2]>::try_from(tensor.shape())
        .ok()
        .filter(|sides| !sides.contains(&0))
}

fn words(tensor: &Tensor, bits: usize, axis: usize, is_awq: bool) -> Option<Codes> {
    let fits = matches!(tensor.element(), Element::Int(4) | Element::Uint(4)) && (2..=8).contains(&bits);
    fits.then(|| Codes::Packed {
        words: tensor.clone(),
        bits,
        axis,
        is_awq,
    })
}

fn column_groups(parts: &Tensors, name: &str) -> Option<Tensor> {
    parts
        .get(name)
        .filter(|groups| groups.shape().len() == 1)
        .map(|groups| groups.clone().with_axis(0))
}

/// Both store [in, out]. GPTQ packs the inputs, and AWQ the outputs.
fn gptq_or_awq(parts: &Tensors, config: &Value) -> Option<Grouped> {
    let (codes, zeros, scales) = (&parts["qweight"], parts.get("qzeros")?, parts.get("scales")?);
    let ([stored_rows, stored_columns], [groups, rows]) = (sides(codes)?, sides(scales)?);
    let bits = (32 * sides(zeros)?[1]).checked_div(rows).filter(|&bits| bits > 0)?;
    let is_awq = stored_columns != rows;
    let layout = [&config["checkpoint_format"], &config["version"], &config["format"]]
        .into_iter()
        .find_map(Value::as_str);
    let layout = layout.unwrap_or_default().to_lowercase();
    if !["", "gptq", "gptq_v2", "gemm"].contains(&layout.as_str()) || (is_awq && bits != 4) {
        return None;
    }
    let columns = if is_awq { stored_rows } else { stored_rows * 32 / bits };
    let flipped = |tensor: &Tensor| tensor.clone().swap_axes(0, 1);
    Some(Grouped {
        format: format!("{} int{bits}", if is_awq { "AWQ" } else { "GPTQ" }),
        rows,
        columns,
        codes: words(&flipped(codes), bits, usize::from(!is_awq), is_awq)?,
        zeros: Some(words(&flipped(zeros), bits, 0, is_awq)?),
        // The first version of GPTQ's format stores each zero less one.
        bias: f32::from(!is_awq && layout != "gptq_v2"),
        scales: flipped(scales),
        group_rows: 1,
        group_columns: group_size(columns, groups),
        column_groups: column_groups(parts, "g_idx"),
    })
}

/// compressed-tensors packs signed codes, lifted by half their range. Its zeros are lifted too.
fn packed(parts: &Tensors) -> Option<Grouped> {
    let (codes, scales) = (&parts["weight_packed"], parts.get("weight_scale")?);
    let &[rows, columns] = parts.get("weight_shape")?.values().ok()?.as_slice() else {
        return None;
    };
    let (rows, columns) = (rows as usize, columns as usize);
    let bits = (32 * sides(codes)?[1]).checked_div(columns)?;
    let zeros = match parts.get("weight_zero_point") {
        Some(zeros) if zeros.element().size() == 4 => Some(words(zeros, bits, 0, false)?),
        other => other.cloned().map(Codes::Plain),
    };
    let codes = words(codes, bits, 1, false)?;
    Some(Grouped {
        format: format!("packed int{bits}"),
        bias: if matches!(zeros, Some(Codes::Packed { .. })) {
            0.0
        } else {
            (1 << (bits - 1)) as f32
        },
        zeros,
        column_groups: column_groups(parts, "weight_g_idx"),
        ..scaled(codes, [rows, columns], scales)?
    })
}

fn unpacked(parts: &Tensors, config: &Value) -> Option<Grouped> {
    let codes = parts
        .get("weight")
        .filter(|codes| matches!(codes.element(), Element::Fp8 { .. } | Element::Int(1)))?;
    let scales = parts.get("weight_scale").or(parts.get("weight_scale_inv"))?;
    let mut grouped = scaled(Codes::Plain(codes.clone()), sides(codes)?, scales)?;
    grouped.format = codes.element().to_string();
    if let Some(zeros) = parts.get("weight_zero_point") {
        grouped.zeros = Some(Codes::Plain(zeros.reshaped(grouped.scales.shape()).ok()?));
    }
    if let Ok([rows, columns]) = serde_json::from_value::<[usize; 2]>(config["weight_block_size"].clone()) {
        (grouped.group_rows, grouped.group_columns) = (rows.max(1), columns.max(1));
    }
    Some(grouped)
}

/// The scales are one for the matrix, one for each row, or one for each group or block.
fn scaled(codes: Codes, [rows, columns]: [usize; 2], scales: &Tensor) -> Option<Grouped> {
    let scales = if scales.shape().len() < 2 {
        scales.reshaped(&[scales.count(), 1]).ok()?
    } else {
        scales.clone()
    };
    let [row_groups, groups] = sides(&scales)?;
    Some(Grouped {
        format: String::new(),
        rows,
        columns,
        codes,
        zeros: None,
        bias: 0.0,
        scales,
        group_rows: group_size(rows, row_groups),
        group_columns: group_size(columns, groups),
        column_groups: None,
    })
}

/// Where the last group is short, the size is a power of two.
fn group_size(length: usize, groups: usize) -> usize {
    if length.is_multiple_of(groups) {
        (length / groups).max(1)
    } else {
        length.div_ceil(groups).next_power_of_two()
    }
}

/// Whether every code, scale and zero that reading will ask for is there.
fn is_whole(grouped: &Grouped) -> bool {
    let covers = |codes: &Codes, wanted: [usize; 2]| {
        let held = match codes {
            Codes::Plain(tensor) => sides(tensor),
            Codes::Packed { words, bits, axis, .. } => sides(words).map(|mut sides| {
                sides[*axis] = sides[*axis] * 32 / bits;
                sides
            }),
        };
        held.is_some_and(|held| held[0] >= wanted[0] && held[1] >= wanted[1])
    };
    let groups = [
        grouped.rows.div_ceil(grouped.group_rows),
        grouped.columns.div_ceil(grouped.group_columns),
    ];
    matches!(grouped.scales.element(), Element::Float(_))
        && sides(&grouped.scales) == Some(groups)
        && covers(&grouped.codes, [grouped.rows, grouped.columns])
        && grouped.zeros.as_ref().is_none_or(|zeros| covers(zeros, groups))
        && grouped
            .column_groups
            .as_ref()
            .is_none_or(|groups| groups.count() == grouped.columns)
}
