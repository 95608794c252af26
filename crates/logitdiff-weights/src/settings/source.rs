//! A checkpoint's settings, of either kind, and the sizes that say how its tensors are laid out.

use std::collections::BTreeMap;

use serde_json::Value;

use super::config::Config;
use super::gguf::{Metadata, RopeTensors};
use super::names::TIED_HEAD;
use super::rope::FULL;
use crate::architectures::Architecture;

pub enum Settings {
    /// It is only a file of tensors.
    Absent,
    Config(Config),
    Gguf(Metadata),
}

#[derive(Clone, Copy, Default)]
pub struct Sizes {
    pub head: Option<usize>,
    /// How many query heads share a key.
    pub heads_in_a_group: Option<usize>,
    /// In latent attention: the part of a key's head that is not rotated, and a value's head.
    pub latent_heads: Option<(usize, usize)>,
    pub linear: Option<LinearAttention>,
}

#[derive(Clone, Copy)]
pub struct LinearAttention {
    pub key_heads: usize,
    pub key_size: usize,
    pub value_heads: usize,
    pub value_size: usize,
}

impl Settings {
    pub fn of_config(config: &Value) -> Self {
        config
            .as_object()
            .map_or(Self::Absent, |file| Self::Config(Config::new(file)))
    }

    pub fn of_gguf(metadata: &BTreeMap<String, Value>, tensors: &RopeTensors) -> Self {
        Metadata::new(metadata, tensors).map_or(Self::Absent, Self::Gguf)
    }

    /// Its `model_type`, or its architecture in GGUF.
    pub fn kind_of_model(&self) -> Option<&str> {
        match self {
            Self::Absent => None,
            Self::Config(config) => Some(config.model_type.as_str()).filter(|name| !name.is_empty()),
            Self::Gguf(metadata) => Some(&metadata.name),
        }
    }

    pub fn architecture(&self) -> Option<&'static Architecture> {
        match self {
            Self::Absent => None,
            Self::Config(config) => Architecture::of_model_type(&config.model_type),
            Self::Gguf(metadata) => metadata.architecture,
        }
    }

    pub fn is_gguf(&self) -> bool {
        matches!(self, Self::Gguf(_))
    }

    /// Whether one side is GGUF, the other is not, and the table does not say what the converter does between them.
    pub fn is_unknown_conversion(&self, other: &Self) -> bool {
        let (gguf, original) = match (self.is_gguf(), other.is_gguf()) {
            (true, false) => (self, other),
            (false, true) => (other, self),
            _ => return false,
        };
        match (gguf.architecture(), original.kind_of_model()) {
            (None, _) => true,
            (Some(architecture), Some(model_type)) => !architecture.converts(model_type),
            (Some(_), None) => false,
        }
    }

    /// Without the layers that predict further tokens.
    pub fn layers(&self) -> Option<usize> {
        match self {
            Self::Absent => None,
            Self::Config(config) => config.count("num_hidden_layers"),
            Self::Gguf(metadata) => metadata.count("block_count"),
        }
    }

    /// None where the tensors alone decide, as in llama.cpp.
    pub fn ties_head(&self) -> Option<bool> {
        match self {
            Self::Config(config) => config.get(TIED_HEAD).as_bool(),
            _ => None,
        }
    }

    pub fn sizes(&self) -> Option<Sizes> {
        match self {
            Self::Absent => None,
            Self::Config(config) => Some(sizes_in_config(config)),
            Self::Gguf(metadata) => Some(sizes_in_gguf(metadata)),
        }
    }
}

fn sizes_in_config(config: &Config) -> Sizes {
    let linear = || {
        Some(LinearAttention {
            key_heads: config.count("linear_num_key_heads")?,
            key_size: config.count("linear_key_head_dim")?,
            value_heads: config.count("linear_num_value_heads")?,
            value_size: config.count("linear_value_head_dim")?,
        })
    };
    Sizes {
        head: config.count("head_dim"),
        heads_in_a_group: quotient(config.count("num_attention_heads"), config.count("num_key_value_heads")),
        latent_heads: config.count("qk_nope_head_dim").zip(config.count("v_head_dim")),
        linear: linear(),
    }
}

fn sizes_in_gguf(metadata: &Metadata) -> Sizes {
    let linear = || {
        Some(LinearAttention {
            key_heads: metadata.count("ssm.group_count")?,
            key_size: metadata.count("ssm.state_size")?,
            value_heads: metadata.count("ssm.time_step_rank")?,
            value_size: quotient(metadata.count("ssm.inner_size"), metadata.count("ssm.time_step_rank"))?,
        })
    };
    let latent_heads = || {
        let rotated = 2 * metadata.ropes.get(FULL)?.frequencies.len();
        let plain = metadata.count("attention.key_length_mla")?.checked_sub(rotated)?;
        Some((plain, metadata.count("attention.value_length_mla")?))
    };
    Sizes {
        head: metadata.count("attention.key_length"),
        heads_in_a_group: quotient(
            metadata.count("attention.head_count"),
            metadata.count("attention.head_count_kv"),
        ),
        latent_heads: latent_heads(),
        linear: linear().filter(|_| metadata.name.starts_with("qwen")),
    }
}

fn quotient(count: Option<usize>, by: Option<usize>) -> Option<usize> {
    Some(count? / by?).filter(|&quotient| quotient > 0)
}
