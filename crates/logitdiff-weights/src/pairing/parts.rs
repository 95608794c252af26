//! What a tensor of a known name holds, and in which form.
//!
//! Both sides are taken apart into the same smallest parts. For example, transformers' `gate_up_proj` of a layer holds
//! a gate and an up projection for each expert, and so do GGUF's `ffn_gate_exps` and `ffn_up_exps` together.

use std::collections::{HashMap, HashSet};

use super::link::{Change, Lines, Order};
use super::roles::Identity;
use super::sheets::Sheet;
use crate::architectures::{Architecture, Quirk};
use crate::checkpoint::Checkpoint;
use crate::settings::{LinearAttention, Sizes};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    layer: Option<usize>,
    /// The expert, or the head.
    member: usize,
    role: &'static str,
    is_bias: bool,
}

#[derive(Clone, Copy)]
pub struct Part {
    pub key: Key,
    pub lines: Lines,
    pub count: usize,
}

/// One side, and the rules by which it stores its tensors.
pub struct Layout<'a> {
    sheets: &'a [Sheet],
    architecture: Option<&'static Architecture>,
    is_gguf: bool,
    is_mlx: bool,
    sizes: Sizes,
    recurrent_layers: HashSet<usize>,
    has_experts: bool,
}

/// A sheet as one part, which is then cut or reordered.
#[derive(Clone, Copy)]
struct Whole(Part);

impl Whole {
    /// `count` of its lines from `first` on.
    fn piece(self, role: &'static str, first: usize, count: usize) -> Part {
        Part {
            key: Key { role, ..self.0.key },
            lines: Lines { first, ..self.0.lines },
            count,
        }
    }

    /// Pieces of these sizes, one after the other.
    fn in_turn(self, pieces: &[(&'static str, usize)]) -> Vec<Part> {
        let (mut parts, mut first) = (Vec::new(), 0);
        for &(role, count) in pieces {
            parts.push(self.piece(role, first, count));
            first += count;
        }
        parts
    }

    /// The same, so many times over. Each role's pieces together make its part.
    fn in_rounds(self, pieces: &[(&'static str, usize)], rounds: usize) -> Vec<Part> {
        let round = pieces.iter().map(|(_, count)| count).sum();
        let mut parts = self.in_turn(pieces);
        for part in &mut parts {
            part.lines.spacing = Some((part.count, round));
            part.count *= rounds;
        }
        parts
    }

    fn halves(self, first: &'static str, second: &'static str) -> Vec<Part> {
        self.in_turn(&[(first, self.0.count / 2), (second, self.0.count / 2)])
    }
}

impl<'a> Layout<'a> {
    pub fn new(
        checkpoint: &Checkpoint,
        sheets: &'a [Sheet],
        architecture: Option<&'static Architecture>,
        sizes: Sizes,
    ) -> Self {
        let (mut recurrent_layers, mut has_experts) = (HashSet::new(), false);
        for identity in sheets.iter().filter_map(|sheet| sheet.identity) {
            has_experts |= identity.role.ends_with("_exps");
            if identity.role == "ssm_conv1d" {
                recurrent_layers.extend(identity.layer);
            }
        }
        Self {
            sheets,
            architecture,
            is_gguf: checkpoint.settings.is_gguf(),
            is_mlx: checkpoint.is_from_mlx,
            sizes,
            recurrent_layers,
            has_experts,
        }
    }

    fn has(&self, quirk: Quirk) -> bool {
        self.architecture.is_some_and(|own| own.has(quirk))
    }

    /// What this side stores in place of the values that transformers stores.
    pub fn change_of(&self, sheet: usize) -> Change {
        let adds_one =
            (self.is_gguf && self.has(Quirk::NormsPlusOne)) || (self.is_mlx && self.has(Quirk::NormsPlusOneInMlx));
        match self.sheets[sheet].identity {
            Some(known) if known.role == "ssm_a" && self.is_gguf => Change::MinusExponential,
            Some(known) if adds_one && known.is_norm_weight() && known.role != "ssm_norm" => Change::PlusOne,
            _ => Change::None,
        }
    }

    /// The lines of each sheet that is not taken apart. They give the sizes of a fused tensor's parts on the other side.
    pub fn counts(&self) -> HashMap<Key, usize> {
        let wholes = (0..self.sheets.len()).filter_map(|sheet| self.whole(sheet));
        wholes.map(|Whole(part)| (part.key, part.count)).collect()
    }

    /// It has none if its name is not known.
    pub fn parts_of(&self, sheet: usize, other_counts: &HashMap<Key, usize>) -> Vec<Part> {
        let Some(whole) = self.whole(sheet) else {
            return Vec::new();
        };
        let is_recurrent = whole
            .0
            .key
            .layer
            .is_some_and(|layer| self.recurrent_layers.contains(&layer));
        if let (Some(sizes), true) = (self.sizes.linear, is_recurrent)
            && let Some(parts) = self.of_linear_attention(whole, sizes)
        {
            return parts;
        }
        let mut parts = match whole.0.key.role {
            "attn_qkv" => of_fused_qkv(whole, other_counts),
            "attn_kv_b" => self.of_latent_attention(whole),
            "ffn_gate_up" => whole.halves("ffn_gate", "ffn_up"),
            "ffn_gate_up_shexp" => whole.halves("ffn_gate_shexp", "ffn_up_shexp"),
            "ffn_gate_up_exps" if !self.is_gguf && self.has(Quirk::InterleavedExperts) => {
                whole.in_rounds(&[("ffn_gate_exps", 1), ("ffn_up_exps", 1)], whole.0.count / 2)
            }
            "ffn_gate_up_exps" => whole.halves("ffn_gate_exps", "ffn_up_exps"),
            _ => vec![whole.0],
        };
        if let (Some(head), true) = (self.sizes.head, self.is_gguf && self.has(Quirk::PairsNeighbours)) {
            for part in parts
                .iter_mut()
                .filter(|part| ["attn_q", "attn_k"].contains(&part.key.role))
            {
                part.lines.order = Order::ToNeighbours(head);
            }
        }
        parts
    }

    fn whole(&self, index: usize) -> Option<Whole> {
        let sheet = &self.sheets[index];
        let identity = sheet.identity?;
        let key = Key {
            layer: identity.layer,
            member: identity.member.or(sheet.place_in_stack).unwrap_or(0),
            role: self.role_of(identity),
            is_bias: identity.is_bias,
        };
        let are_columns = !sheet.is_vector() && self.is_transposed(identity) != sheet.is_flipped;
        Some(Whole(Part {
            key,
            lines: Lines::new(index, are_columns, 0),
            count: sheet.lines(are_columns),
        }))
    }

    fn role_of(&self, identity: Identity) -> &'static str {
        match identity.role {
            "post_attention_layernorm" if self.has(Quirk::PostAttentionNorm) => "post_attention_norm",
            "post_attention_layernorm" => "ffn_norm",
            "ffn_up" if self.is_gguf && self.has(Quirk::GateInUp) => "ffn_gate_up",
            // Granite calls its MLP shared even where it has no other experts.
            role if !self.has_experts => role.trim_end_matches("_shexp"),
            role => role,
        }
    }

    /// Whether it is stored [in, out].
    fn is_transposed(&self, identity: Identity) -> bool {
        let is_bare_stack = identity.role.ends_with("_exps") && !identity.is_of_a_module;
        let in_transformers = (self.has(Quirk::TransposedMatrices) && identity.layer.is_some())
            || (self.has(Quirk::TransposedExperts) && is_bare_stack);
        identity.role == "attn_k_b" || (in_transformers && !self.is_gguf)
    }

    /// `kv_b` has each head's key and then its value.
    fn of_latent_attention(&self, whole: Whole) -> Vec<Part> {
        let Some((key, value)) = self.sizes.latent_heads else {
            return vec![whole.0];
        };
        let mut parts = Vec::new();
        for head in 0..whole.0.count / (key + value) {
            let first = head * (key + value);
            for mut part in [
                whole.piece("attn_k_b", first, key),
                whole.piece("attn_v_b", first + key, value),
            ] {
                part.key.member = head;
                parts.push(part);
            }
        }
        parts
    }

    /// Of Qwen3-Next and Qwen3.5. None for a tensor that has nothing to do with the heads.
    fn of_linear_attention(&self, mut whole: Whole, sizes: LinearAttention) -> Option<Vec<Part>> {
        let (groups, heads) = (sizes.key_heads, sizes.value_heads);
        let (keys, values) = (groups * sizes.key_size, heads * sizes.value_size);
        let all = [
            ("queries", keys),
            ("keys", keys),
            ("values", values),
            ("attn_gate", values),
        ];
        let mut parts = match whole.0.key.role {
            "ssm_in" => whole.in_rounds(&all.map(|(role, count)| (role, count / groups)), groups),
            "attn_qkv_gate" => whole.in_turn(&all),
            "attn_qkv" => whole.in_turn(&all[..3]),
            "ssm_conv1d" => whole.in_turn(&[("convolved keys", 2 * keys), ("convolved values", values)]),
            "ssm_beta_alpha" => whole.halves("ssm_beta", "ssm_alpha"),
            "attn_gate" | "ssm_beta" | "ssm_alpha" | "ssm_a" | "ssm_dt" => vec![whole.0],
            "ssm_out" => {
                // The heads lie along its inputs.
                whole.0.lines.are_columns = true;
                vec![Part {
                    count: self.sheets[whole.0.lines.sheet].lines(true),
                    ..whole.0
                }]
            }
            _ => return None,
        };
        if self.is_gguf && self.has(Quirk::TiledValueHeads) {
            for part in parts
                .iter_mut()
                .filter(|part| !["queries", "keys", "convolved keys"].contains(&part.key.role))
            {
                part.lines.order = Order::Tiled {
                    groups,
                    head: (part.count / heads).max(1),
                };
            }
        }
        Some(parts)
    }
}

/// It stays whole where the other side has it fused too.
fn of_fused_qkv(whole: Whole, other_counts: &HashMap<Key, usize>) -> Vec<Part> {
    let mut pieces = Vec::new();
    for role in ["attn_q", "attn_k", "attn_v"] {
        match other_counts.get(&Key { role, ..whole.0.key }) {
            Some(&count) => pieces.push((role, count)),
            None => return vec![whole.0],
        }
    }
    whole.in_turn(&pieces)
}
