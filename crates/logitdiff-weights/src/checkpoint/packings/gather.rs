//! Finds the tensors that together make one quantised matrix, or one stack of them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::packed::{Packed, Parts};
use super::{bitsandbytes, gptq, mlx, scaled};
use logitdiff_files::tensor::{Element, Tensor};

type Tensors = BTreeMap<String, Tensor>;

pub struct Quantised {
    /// The name that the matrix has when it is not quantised.
    pub name: String,
    /// Or the name of its format, where it cannot be decoded.
    pub matrices: Result<Vec<Packed>, String>,
    pub is_stack: bool,
    /// Whether the tensor of that name would hold the transposes of these matrices.
    pub is_flipped: bool,
}

/// Takes those tensors out. `config` is the checkpoint's `quantization_config`.
pub fn take(tensors: &mut Tensors, config: &Value) -> Vec<Quantised> {
    let names: Vec<String> = tensors.keys().cloned().collect();
    let mut found = Vec::new();
    for name in names {
        if !tensors.contains_key(&name) {
            continue;
        }
        if let Some(module) = module_of_codes(&name, tensors) {
            let parts = take_parts(tensors, &format!("{module}."), "");
            found.push(decode(format!("{module}.weight"), module, &parts, config));
        } else if let Some(stack) = name.strip_suffix("_blocks") {
            found.extend(take_gpt_oss_experts(tensors, stack, config));
        } else if is_stack_with_scales(&name, tensors) {
            // A stack of experts is a parameter of no module of its own, so `down_proj` has `down_proj_scale_inv`.
            let mut parts = take_parts(tensors, &format!("{name}_scale"), "weight_scale");
            parts.extend(take_parts(tensors, &format!("{name}_weight_scale"), "weight_scale"));
            parts.extend(tensors.remove(&name).map(|codes| ("weight".to_owned(), codes)));
            found.push(decode(name.clone(), &name, &parts, config));
        }
    }
    found
}

pub fn fp8_in_gguf(name: String, codes: Tensor, scales: Tensor) -> Quantised {
    let parts = Parts::from([("weight".to_owned(), codes), ("scale".to_owned(), scales)]);
    decode(name, "", &parts, &Value::Null)
}

/// The module whose codes this tensor holds, if it does.
fn module_of_codes<'a>(name: &'a str, tensors: &Tensors) -> Option<&'a str> {
    let (module, part) = name.rsplit_once('.')?;
    let is_float = matches!(tensors[name].element(), Element::Float(_));
    let holds_codes = match part {
        "qweight" | "weight_packed" => true,
        "weight" if is_float => has_others(tensors, &format!("{name}.")),
        "weight" => names_from(tensors, &format!("{module}."))
            .iter()
            .any(|other| other != name),
        _ => false,
    };
    holds_codes.then_some(module)
}

fn is_stack_with_scales(name: &str, tensors: &Tensors) -> bool {
    let has_scales =
        has_others(tensors, &format!("{name}_scale")) || has_others(tensors, &format!("{name}_weight_scale"));
    has_scales && !matches!(tensors[name].element(), Element::Float(_))
}

fn has_others(tensors: &Tensors, start: &str) -> bool {
    !names_from(tensors, start).is_empty()
}

/// A bias is a weight of its own.
fn names_from(tensors: &Tensors, start: &str) -> Vec<String> {
    let mut names = Vec::new();
    for (name, _) in tensors.range(start.to_owned()..) {
        match name.strip_prefix(start) {
            Some("bias") => {}
            Some(_) => names.push(name.clone()),
            None => break,
        }
    }
    names
}

/// Takes all whose names have this start, and gives them the new start.
fn take_parts(tensors: &mut Tensors, start: &str, new_start: &str) -> Parts {
    let mut parts = Parts::new();
    for name in names_from(tensors, start) {
        if let Some(tensor) = tensors.remove(&name) {
            parts.insert(name.replacen(start, new_start, 1), tensor);
        }
    }
    parts
}

/// They are MXFP4 in [expert, out, group, byte], while the same experts in floats are [expert, in, out].
fn take_gpt_oss_experts(tensors: &mut Tensors, stack: &str, config: &Value) -> Option<Quantised> {
    let (codes_name, scales_name) = (format!("{stack}_blocks"), format!("{stack}_scales"));
    let &[experts, rows, groups, bytes] = tensors[&codes_name].shape() else {
        return None;
    };
    let codes = tensors[&codes_name].reshaped(&[experts, rows, groups * bytes]).ok()?;
    let parts = Parts::from([
        ("weight".to_owned(), codes),
        ("scale".to_owned(), tensors.remove(&scales_name)?),
    ]);
    tensors.remove(&codes_name);
    Some(Quantised {
        is_flipped: true,
        ..decode(stack.to_owned(), stack, &parts, config)
    })
}

fn decode(name: String, module: &str, parts: &Parts, config: &Value) -> Quantised {
    let stack = stack_size(parts);
    let matrices = match stack {
        Some(size) => (0..size)
            .map(|place| decode_one(module, &of_place(parts, place, size), config))
            .collect(),
        None => decode_one(module, parts, config).map(|matrix| vec![matrix]),
    };
    Quantised {
        name,
        matrices: matrices.ok_or_else(|| name_of_format(parts, config)),
        is_stack: stack.is_some(),
        is_flipped: false,
    }
}

fn stack_size(parts: &Parts) -> Option<usize> {
    let codes = ["weight", "weight_packed", "qweight"]
        .iter()
        .find_map(|&name| parts.get(name))?;
    match *codes.shape() {
        [size, _, _] if codes.count() > 0 && codes.element().size() > 0 => Some(size),
        _ => None,
    }
}

/// The parts of one matrix of a stack. Some, such as a single scale, are shared by all.
fn of_place(parts: &Parts, place: usize, size: usize) -> Parts {
    let mut own = parts.clone();
    for tensor in own.values_mut() {
        if tensor.shape().first() == Some(&size) {
            *tensor = tensor.select(place);
        }
    }
    own
}

/// A part that a packing does not have may change the values in any way, so nothing is decoded then.
fn decode_one(module: &str, parts: &Parts, config: &Value) -> Option<Packed> {
    let has_only = |known: &[&str]| parts.keys().all(|part| known.contains(&part.as_str()));
    if has_only(&gptq::PARTS) {
        gptq::decode(parts, config)
    } else if has_only(&mlx::PARTS) {
        mlx::decode(module, parts, config)
    } else if has_only(&bitsandbytes::INT8_PARTS) {
        bitsandbytes::decode_int8(parts)
    } else if has_only(&bitsandbytes::FOUR_BIT_PARTS) {
        bitsandbytes::decode_four_bits(parts)
    } else if has_only(&scaled::PARTS) {
        scaled::decode(parts, config)
    } else {
        None
    }
}

fn name_of_format(parts: &Parts, config: &Value) -> String {
    let stated = ["format", "packing_format", "checkpoint_format", "quant_method"];
    let name = stated
        .iter()
        .find_map(|key| config[key].as_str())
        .unwrap_or("a packing");
    format!(
        "{name} with {}",
        Vec::from_iter(parts.keys().map(String::as_str)).join(", ")
    )
}
