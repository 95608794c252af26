//! The activations of one call of a model, as they were stored.

use logitdiff_files::tensor::Tensor;

/// Nothing is assumed about its tensors' names or axes.
#[derive(Clone, Default)]
pub struct Dump {
    /// The scores come last.
    pub tensors: Vec<(String, Tensor)>,
    /// Whether that is the order in which they were computed. Some libraries sort the names as they save.
    pub is_in_order: bool,
    /// The call's tokens were `batch` rows of `length` columns, with their padding.
    pub batch: usize,
    pub length: usize,
    /// Where each of the call's sequences lies among them.
    pub spans: Vec<Span>,
}

#[derive(Clone)]
pub struct Span {
    pub row: usize,
    pub columns: Vec<usize>,
}

/// The first number that a name gives as a layer's, as `blocks.3.ln1`, `Qcur-3`, `layers_3/attn` and `cache_k_l3` do.
/// Other numbers after an underscore count ops, as in `node_57` and `Mul_1`.
pub fn layer_in_name(name: &str) -> Option<usize> {
    const LEADS: [&str; 9] = [".", "-", "/", "[", "_l", "layer", "layer_", "layers_", "block_"];
    let mut rest = name;
    while let Some(start) = rest.find(|letter: char| letter.is_ascii_digit()) {
        let after = rest[start..].trim_start_matches(|letter: char| letter.is_ascii_digit());
        let stands_apart = !after.starts_with(|letter: char| letter.is_ascii_alphabetic());
        if stands_apart && LEADS.iter().any(|lead| rest[..start].ends_with(lead)) {
            return rest[start..rest.len() - after.len()].parse().ok();
        }
        rest = after;
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn layers_are_read_from_the_names_of_several_engines() {
        let names = [
            "Qcur-3 (view)",
            "blocks.3.ln1",
            "/model/layers.3/mlp/Mul_1",
            "0017_ffn_up-3",
            "h.3.ln_1",
            "cache_k_l3",
            "layers_3/attn",
        ];
        assert!(names.iter().all(|name| super::layer_in_name(name) == Some(3)));
        assert_eq!(["node_57", "/model/Cast_1:2"].map(super::layer_in_name), [None, None]);
    }
}
