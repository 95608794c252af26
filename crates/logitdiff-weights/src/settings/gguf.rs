//! GGUF's metadata as llama.cpp understands it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::classes::Values;
use super::outcome::{as_count, is_off};
use super::rope::{FULL, Rope, Ropes, SLIDING, Yarn, mscale};
use crate::architectures::{Architecture, Quirk};
use logitdiff_files::json::as_float;

const FACTORS: &str = "rope_freqs.weight";
const SHORT_FACTORS: &str = "rope_factors_short.weight";
const LONG_FACTORS: &str = "rope_factors_long.weight";
/// These tensors are settings: each frequency of RoPE is divided by a factor in them.
pub const ROPE_TENSORS: [&str; 3] = [FACTORS, SHORT_FACTORS, LONG_FACTORS];
const USUAL_BASE: f64 = 10_000.0;

pub type RopeTensors = BTreeMap<&'static str, Vec<f64>>;

pub struct Metadata {
    pub name: String,
    /// None for one that is not in the table.
    pub architecture: Option<&'static Architecture>,
    /// The architecture's own keys, without its name before them and without RoPE's.
    pub values: Values,
    pub ropes: Ropes,
}

impl Metadata {
    /// None for a file that is only a container of tensors.
    pub fn new(metadata: &BTreeMap<String, Value>, tensors: &RopeTensors) -> Option<Self> {
        let name = metadata.get("general.architecture")?.as_str()?;
        let mut values = Values::new();
        for (key, value) in metadata {
            if let Some(own) = key.strip_prefix(&format!("{name}.")) {
                values.insert(own.to_owned(), value.clone());
            }
        }
        if values.is_empty() {
            return None;
        }
        let mut own = Self {
            name: name.to_owned(),
            architecture: Architecture::named(name),
            values,
            ropes: Ropes::new(),
        };
        own.derive_sizes();
        own.take_ropes(tensors);
        own.restate();
        Some(own)
    }

    pub fn get(&self, key: &str) -> &Value {
        self.values.get(key).unwrap_or(&Value::Null)
    }

    pub fn count(&self, key: &str) -> Option<usize> {
        as_count(first_used(self.get(key)))
    }

    fn has(&self, quirk: Quirk) -> bool {
        self.architecture.is_some_and(|own| own.has(quirk))
    }

    fn take(&mut self, key: &str) -> Option<f64> {
        let number = self.get(key).as_f64()?;
        self.values.remove(key);
        Some(number)
    }

    fn derive_sizes(&mut self) {
        // The layers that predict further tokens are counted among the others.
        if let (Some(further), Some(all)) = (self.take("nextn_predict_layers"), self.count("block_count")) {
            self.values
                .insert("block_count".to_owned(), all.saturating_sub(further as usize).into());
        }
        self.values.remove("vocab_size");
        let Some(heads) = self.count("attention.head_count") else {
            return;
        };
        self.values.entry("attention.head_count_kv").or_insert(heads.into());
        let head = self.count("embedding_length").unwrap_or(0) / heads;
        for key in ["attention.key_length", "attention.value_length"] {
            self.values.entry(key).or_insert(head.into());
        }
    }

    /// Puts some keys into the terms of config.json.
    fn restate(&mut self) {
        // Latent attention is stored as one wide head, whose sizes follow from the others.
        if self.values.contains_key("attention.kv_lora_rank") {
            self.values.remove("attention.head_count_kv");
            for key in ["attention.key_length", "attention.value_length"] {
                if let Some(length) = self.values.remove(key) {
                    self.values.entry(format!("{key}_mla")).or_insert(length);
                }
            }
        }
        if let Some(function) = self.values.get_mut("expert_gating_func") {
            match function.as_u64() {
                Some(1) => *function = "softmax".into(),
                Some(2) => *function = "sigmoid".into(),
                _ => {}
            }
        }
        // Gemma 3n's share of zeros is stored as that quantile of the normal distribution.
        if let Some(Value::Array(quantiles)) = self.values.get_mut("activation_sparsity_scale") {
            for quantile in quantiles {
                let deviations = as_float(quantile).unwrap_or(f64::NAN);
                *quantile = (libm::erfc(-deviations / std::f64::consts::SQRT_2) / 2.0).into();
            }
        }
    }

    fn take_ropes(&mut self, tensors: &RopeTensors) {
        let is_switched_off = self.values.remove("rope.scaling.finetuned") == Some(false.into());
        let dimensions = self.values.remove("rope.dimension_count").as_ref().and_then(as_count);
        let dimensions = dimensions.or(self.count("attention.key_length")).unwrap_or(0);
        let sliding_dimensions = self
            .values
            .remove("rope.dimension_count_swa")
            .as_ref()
            .and_then(as_count);
        let sliding_dimensions = sliding_dimensions
            .or(self.count("attention.key_length_swa"))
            .unwrap_or(dimensions);
        let base = self.take("rope.freq_base").unwrap_or(USUAL_BASE);
        let usual_sliding_base = if self.has(Quirk::OwnSlidingBase) {
            USUAL_BASE
        } else {
            base
        };
        let sliding_base = self.take("rope.freq_base_swa").unwrap_or(usual_sliding_base);
        let scaling = self.take_scaling();
        if self.has(Quirk::NoRope) || (is_switched_off && self.has(Quirk::RopeSwitch)) {
            return;
        }
        let (mut full, mut sliding) = (
            Rope::plain(base, dimensions),
            Rope::plain(sliding_base, sliding_dimensions),
        );
        scaling.apply(&mut full, tensors);
        if !self.has(Quirk::UnscaledSlidingRope) {
            scaling.apply(&mut sliding, tensors);
        }
        self.ropes = Ropes::from([(FULL.to_owned(), full), (SLIDING.to_owned(), sliding)]);
    }

    fn take_scaling(&mut self) -> Scaling {
        let stated_kind = self.values.remove("rope.scaling.type").unwrap_or_default();
        let kind = stated_kind.as_str().unwrap_or("linear");
        let stated_factor = self.take("rope.scaling.factor").or(self.take("rope.scale_linear"));
        let factor = stated_factor
            .filter(|&factor| factor != 0.0 && kind != "none")
            .unwrap_or(1.0);
        let context = self.get("context_length").as_f64().unwrap_or(f64::NAN);
        let yarn = Yarn {
            factor,
            original_context: self.take("rope.scaling.original_context_length").unwrap_or(context),
            beta_fast: self.take("rope.scaling.yarn_beta_fast").unwrap_or(32.0),
            beta_slow: self.take("rope.scaling.yarn_beta_slow").unwrap_or(1.0),
            truncates: self.values.remove("rope.scaling.yarn_truncate") != Some(false.into()),
            extrapolation: self
                .take("rope.scaling.yarn_ext_factor")
                .unwrap_or(f64::from(kind == "yarn")),
        };
        let multiplier = self.take("rope.scaling.yarn_log_multiplier").unwrap_or(0.0);
        let is_a_tenth = self.has(Quirk::TenthOfMscale);
        let mscale_all_dim = if is_a_tenth { 10.0 * multiplier } else { multiplier };
        let by_yarn = match mscale_all_dim {
            _ if yarn.extrapolation == 0.0 => 1.0,
            0.0 => mscale(factor, 1.0),
            _ if is_a_tenth => 1.0,
            weight => mscale(factor, 1.0) / mscale(factor, weight),
        };
        let attention_factor = self.take("rope.scaling.yarn_attn_factor").unwrap_or(by_yarn);
        Scaling {
            kind: if factor == 1.0 { "default" } else { kind }.to_owned(),
            yarn,
            mscale_all_dim,
            attention_factor: attention_factor * self.take("rope.scaling.attn_factor").unwrap_or(1.0),
        }
    }
}

/// llama.cpp has one formula. Linear scaling is YaRN in which no pair keeps its frequency.
struct Scaling {
    kind: String,
    yarn: Yarn,
    mscale_all_dim: f64,
    attention_factor: f64,
}

impl Scaling {
    fn apply(&self, rope: &mut Rope, tensors: &RopeTensors) {
        if self.yarn.extrapolation == 0.0 {
            rope.scale_linearly(self.yarn.factor);
        } else {
            rope.scale_by_yarn(&self.yarn);
        }
        (rope.attention_factor, rope.mscale_all_dim) = (self.attention_factor, self.mscale_all_dim);
        rope.kind = tensors.is_empty().then(|| self.kind.clone());
        if let Some(factors) = tensors.get(LONG_FACTORS) {
            rope.long = Some((rope.divided_by(factors), self.yarn.original_context));
        }
        if let Some(factors) = tensors.get(FACTORS).or(tensors.get(SHORT_FACTORS)) {
            rope.frequencies = rope.divided_by(factors);
        }
    }
}

/// A size may be listed for each layer, with 0 for those that have no such part.
pub fn first_used(value: &Value) -> &Value {
    match value.as_array() {
        Some(sizes) => sizes.iter().find(|size| !is_off(size)).unwrap_or(&Value::Null),
        None => value,
    }
}
