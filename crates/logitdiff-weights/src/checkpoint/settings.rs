//! The hyperparameters that change what a model computes, under config.json's names and under GGUF's.

use std::collections::BTreeMap;

use serde_json::Value;

struct Names {
    /// The first is the one that reports use.
    in_config: &'static [&'static str],
    /// After the architecture's name.
    in_gguf: &'static [&'static str],
}

const fn names(in_config: &'static [&'static str], in_gguf: &'static [&'static str]) -> Names {
    Names { in_config, in_gguf }
}

const ROPE_BASE: &str = "rope_theta";
const ROPE_FACTOR: &str = "rope_scaling.factor";
const ROPE_TYPE: &str = "rope_scaling.rope_type";

const KNOWN: [Names; 22] = [
    names(&["num_hidden_layers", "n_layer"], &["block_count"]),
    names(&["hidden_size", "n_embd"], &["embedding_length"]),
    names(&["num_attention_heads", "n_head"], &["attention.head_count"]),
    names(&["num_key_value_heads"], &["attention.head_count_kv"]),
    names(&["head_dim"], &["attention.key_length"]),
    names(&["rms_norm_eps"], &["attention.layer_norm_rms_epsilon"]),
    names(
        &["layer_norm_eps", "layer_norm_epsilon"],
        &["attention.layer_norm_epsilon"],
    ),
    names(
        &[ROPE_BASE, "rope_parameters.rope_theta", "rotary_emb_base"],
        &["rope.freq_base"],
    ),
    names(&[ROPE_FACTOR, "rope_parameters.factor"], &["rope.scaling.factor"]),
    names(&[ROPE_TYPE, "rope_scaling.type", "rope_parameters.rope_type"], &[]),
    names(
        &[
            "partial_rotary_factor",
            "rope_parameters.partial_rotary_factor",
            "rotary_pct",
        ],
        &[],
    ),
    names(&["sliding_window"], &["attention.sliding_window"]),
    names(&["num_experts_per_tok"], &["expert_used_count"]),
    names(&["norm_topk_prob"], &["expert_weights_norm"]),
    names(&["routed_scaling_factor"], &["expert_weights_scale"]),
    names(&["attn_logit_softcapping"], &["attn_logit_softcapping"]),
    names(&["final_logit_softcapping"], &["final_logit_softcapping"]),
    names(&["embedding_multiplier"], &["embedding_scale"]),
    names(&["residual_multiplier"], &["residual_scale"]),
    names(&["attention_multiplier"], &["attention.scale"]),
    names(&["logits_scaling", "logit_scale"], &["logit_scale"]),
    names(&["hidden_activation", "hidden_act", "activation_function"], &[]),
];

/// GGUF holds its numbers in fp32.
const SAME_NUMBER: f64 = 1e-6;

/// Empty where a checkpoint has no settings.
#[derive(Default)]
pub struct Settings {
    values: BTreeMap<&'static str, Value>,
    is_gguf: bool,
}

/// One that two checkpoints both state.
pub struct Setting {
    pub name: &'static str,
    pub reference: Value,
    pub candidate: Value,
}

impl Setting {
    pub fn agrees(&self) -> bool {
        match (self.reference.as_f64(), self.candidate.as_f64()) {
            (Some(ours), Some(theirs)) => (ours - theirs).abs() <= SAME_NUMBER * ours.abs(),
            _ => self.reference == self.candidate,
        }
    }
}

impl Settings {
    pub fn of_config(config: &Value) -> Self {
        let config = config.get("text_config").unwrap_or(config);
        let find = |name: &&str| config.pointer(&format!("/{}", name.replace('.', "/"))).cloned();
        let mut values: BTreeMap<_, _> = KNOWN
            .iter()
            .filter_map(|names| Some((names.in_config[0], names.in_config.iter().find_map(find)?)))
            .collect();
        if values.contains_key(ROPE_BASE) {
            values.entry(ROPE_FACTOR).or_insert(1.into());
            values.entry(ROPE_TYPE).or_insert("default".into());
        }
        if config["use_sliding_window"] == false {
            values.insert("sliding_window", Value::Null);
        }
        // A size that is left for the others to give is no setting.
        values.retain(|&name, value| !value.is_null() || !["head_dim", "num_key_value_heads"].contains(&name));
        Self { values, is_gguf: false }
    }

    pub fn of_gguf(metadata: &BTreeMap<String, String>) -> Self {
        let architecture = metadata.get("general.architecture").map_or("", String::as_str);
        let find = |name: &&str| serde_json::from_str(metadata.get(&format!("{architecture}.{name}"))?).ok();
        let mut values: BTreeMap<_, Value> = KNOWN
            .iter()
            .filter_map(|names| Some((names.in_config[0], names.in_gguf.iter().find_map(find)?)))
            .collect();
        // These are what llama.cpp takes where a converter has forgotten them.
        values.entry(ROPE_BASE).or_insert(10_000.into());
        values.entry(ROPE_FACTOR).or_insert(1.into());
        values.retain(|&name, value| name != "sliding_window" || value != 0);
        // Layers that predict further tokens are counted in, and latent attention is stored as one wide head.
        if find(&"nextn_predict_layers").is_some() {
            values.remove("num_hidden_layers");
        }
        if find(&"attention.kv_lora_rank").is_some() {
            values.retain(|name, _| !["head_dim", "num_key_value_heads"].contains(name));
        }
        Self { values, is_gguf: true }
    }

    pub fn shared_with(&self, candidate: &Self) -> Vec<Setting> {
        // GGUF has a factor only for these kinds of scaling. For others it has a tensor.
        let has_factor = |settings: &Self| {
            settings
                .values
                .get(ROPE_TYPE)
                .is_none_or(|kind| ["default", "linear", "yarn"].iter().any(|own| kind == own))
        };
        let skips_factor = self.is_gguf != candidate.is_gguf && !(has_factor(self) && has_factor(candidate));
        let shared = self
            .values
            .iter()
            .filter(|&(&name, _)| !(skips_factor && name == ROPE_FACTOR));
        shared
            .filter_map(|(&name, own)| {
                Some(Setting {
                    name,
                    reference: own.clone(),
                    candidate: candidate.values.get(name)?.clone(),
                })
            })
            .collect()
    }

    pub fn head_size(&self) -> Option<usize> {
        self.count("head_dim")
            .or_else(|| Some(self.count("hidden_size")? / self.count("num_attention_heads")?))
            .filter(|&size| size > 0)
    }

    /// How many query heads share a key.
    pub fn heads_in_a_group(&self) -> Option<usize> {
        Some(self.count("num_attention_heads")? / self.count("num_key_value_heads")?)
    }

    fn count(&self, name: &str) -> Option<usize> {
        self.values
            .get(name)?
            .as_u64()
            .filter(|count| (1..1 << 24).contains(count))
            .map(|count| count as usize)
    }
}
