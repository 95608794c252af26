//! The order in which a model computes its activations.

use std::cmp::Ordering;

use logitdiff_files::names::natural_key;

/// Words in the names of modules, from the earliest that a transformer runs to the latest. A part of a name has the
/// rank of the longest word that it holds.
const STAGES: &[&[&str]] = &[
    &["vision", "visual", "audio", "feature_extractor", "conv", "stem"],
    &["projector", "feature_projection"],
    &["embed", "wte", "wpe", "shared", "rotary"],
    &[
        "input_layernorm",
        "ln_1",
        "attention_norm",
        "attn_norm",
        "self_attn_layer_norm",
        "layernorm_before",
    ],
    &["q_proj", "k_proj", "v_proj", "query", "key", "value", "c_attn"],
    &["attention", "attn", "self", "mixer"],
    &["encoder_attn", "cross"],
    &["post_attention", "ln_2", "ffn_norm", "layernorm_after"],
    &["gate", "up_proj", "router", "c_fc", "fc1", "intermediate"],
    &["mlp", "ffn", "feed_forward", "experts", "act"],
    &["encoder", "layers", "layer", "block", "model", "transformer", "dense"],
    &["decoder", "o_proj", "out_proj", "down_proj", "c_proj", "fc2", "output"],
    &["norm", "ln_f", "layernorm", "layer_norm", "final"],
    &["last_hidden_state", "encoder_last_hidden_state"],
    &["pool", "sentence_embedding", "head", "classifier"],
];
/// That of a part with none of these words, which is most likely a stack of blocks.
const USUAL_STAGE: usize = 10;

/// Judges by two names alone, for runs that do not show the order. A module ends after all that lies in it.
pub fn by_names(left: &str, right: &str) -> Ordering {
    for (left, right) in left.split('.').zip(right.split('.')) {
        if left != right {
            return (stage(left), natural_key(left)).cmp(&(stage(right), natural_key(right)));
        }
    }
    // One module lies in the other, and the inner one has the longer name.
    right.len().cmp(&left.len())
}

/// The index in [`STAGES`] of the longest word that one part of a name holds. Of equally long ones, the latest counts.
fn stage(part: &str) -> usize {
    let part = part.to_lowercase();
    let (mut found, mut longest) = (USUAL_STAGE, 0);
    for (stage, words) in STAGES.iter().enumerate() {
        for word in *words {
            if word.len() >= longest && part.contains(word) {
                (found, longest) = (stage, word.len());
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_names_of_llama_and_bert_come_in_order() {
        let llama = "model.embed_tokens model.layers.2.input_layernorm model.layers.2.self_attn.q_proj \
            model.layers.2.self_attn.o_proj model.layers.2.self_attn model.layers.2.post_attention_layernorm \
            model.layers.2.mlp.up_proj model.layers.2.mlp.down_proj model.layers.2 model.layers.10 model.norm lm_head";
        let bert = "embeddings encoder.layer.0.attention.self encoder.layer.0.attention.output \
            encoder.layer.0.intermediate encoder.layer.0.output encoder.layer.1 pooler";
        for names in [llama, bert] {
            let mut sorted: Vec<&str> = names.split(' ').rev().collect();
            sorted.sort_by(|left, right| super::by_names(left, right));
            assert_eq!(sorted.join(" "), names);
        }
    }
}
