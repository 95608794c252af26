//! What the names in a dump say. Each engine names its tensors in its own way, so these are only hints.

use std::ops::Range;

/// What stands before a layer's number. Other numbers after an underscore count ops, as in `node_57` and `Mul_1`.
const BEFORE_A_LAYER: [&str; 9] = [".", "-", "/", "[", "_l", "layer", "layer_", "layers_", "block_"];
/// Parts of the names of ops that only move values.
const COPIES: [&str; 9] = [
    "cast",
    "view",
    "reshape",
    "permute",
    "transpose",
    "contiguous",
    "cache",
    "copy",
    "set_rows",
];

/// The first number that a name gives as a layer's, as `blocks.3.ln1`, `Qcur-3`, `layers_3/attn` and `cache_k_l3` do.
pub fn layer_in_name(name: &str) -> Option<usize> {
    name[place_of_the_layer(name)?].parse().ok()
}

/// What the tensor's name shares with that of the same op in other layers: `Qcur-*` for `0017_Qcur-3`.
pub fn name_in_any_layer(name: &str) -> String {
    // Some people count their tensors, to keep them in order.
    let after_digits = name.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let mut name = match after_digits.strip_prefix(['_', ':', '-', ' ']) {
        Some(rest) if after_digits.len() < name.len() => rest.to_owned(),
        _ => name.to_owned(),
    };
    if let Some(place) = place_of_the_layer(&name) {
        name.replace_range(place, "*");
    }
    name
}

/// Whether the name is that of an op that only moves values.
pub fn is_named_as_a_copy(name: &str) -> bool {
    let name = name.to_lowercase();
    // ggml's `cont` must be a whole word, since attention's `context` is computed.
    words_of(&name).contains(&"cont") || COPIES.iter().any(|part| name.contains(part))
}

/// Whether the name is that of a module's input. The op that computed it may be in the dump too, or not.
pub fn is_named_as_an_input(name: &str) -> bool {
    matches!(
        words_of(&name.to_lowercase())[..],
        [_, .., "in" | "ins" | "input" | "inputs"]
    )
}

fn words_of(name: &str) -> Vec<&str> {
    name.split(|letter: char| !letter.is_ascii_alphanumeric()).collect()
}

fn place_of_the_layer(name: &str) -> Option<Range<usize>> {
    let mut end = 0;
    while let Some(distance) = name[end..].find(|letter: char| letter.is_ascii_digit()) {
        let start = end + distance;
        let after = name[start..].trim_start_matches(|letter: char| letter.is_ascii_digit());
        end = name.len() - after.len();
        let stands_apart = !after.starts_with(|letter: char| letter.is_ascii_alphabetic());
        if stands_apart && BEFORE_A_LAYER.iter().any(|lead| name[..start].ends_with(lead)) {
            return Some(start..end);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_are_read_from_the_names_of_several_engines() {
        let names = [
            ("Qcur-3 (view)", "Qcur-* (view)"),
            ("blocks.3.ln1", "blocks.*.ln1"),
            ("/model/layers.3/mlp/Mul_3", "/model/layers.*/mlp/Mul_3"),
            ("0017_ffn_up-3", "ffn_up-*"),
            ("h.3.ln_1", "h.*.ln_1"),
            ("cache_k_l3", "cache_k_l*"),
            ("node_3/layers_3/attn", "node_3/layers_*/attn"),
        ];
        for (name, in_any_layer) in names {
            assert_eq!(
                (layer_in_name(name), &*name_in_any_layer(name)),
                (Some(3), in_any_layer)
            );
        }
        assert_eq!(["node_57", "/model/Cast_1:2"].map(layer_in_name), [None, None]);
    }

    #[test]
    fn only_ops_that_move_values_are_named_as_copies() {
        let (copies, inputs) = (
            ["kqv_out-1/cont", "/attn/Transpose_2"],
            ["mlp/input", "blocks.0.hook_in"],
        );
        assert!(copies.into_iter().all(is_named_as_a_copy) && !inputs.into_iter().any(is_named_as_a_copy));
        assert!(inputs.into_iter().all(is_named_as_an_input));
        for computed in ["attn.context", "input_layernorm/mul", "rotary_emb/sin", "input"] {
            assert!(!is_named_as_a_copy(computed) && !is_named_as_an_input(computed));
        }
    }
}
