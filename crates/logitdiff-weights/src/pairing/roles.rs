//! The names that transformers, MLX and GGUF give to tensors. A tensor's role is its name in GGUF.

use std::collections::HashMap;
use std::sync::LazyLock;

/// What checkpoints put before a name, as the model is wrapped in one class or another.
const PREFIXES: [&str; 7] = [
    "model.",
    "language_model.",
    "transformer.",
    "backbone.",
    "gpt_neox.",
    "_orig_mod.",
    "module.",
];
/// Other names of one module, and the name that the tables use.
const MODULES: [(&str, &str); 7] = [
    ("feed_forward.", "mlp."),
    ("block_sparse_moe.", "mlp."),
    ("mlp.switch_mlp.", "mlp.experts."),
    ("mlp.shared_expert.", "mlp.shared_experts."),
    ("shared_mlp.", "mlp.shared_experts."),
    ("mamba.", "mixer."),
    ("linear_attn.", "mixer."),
];

/// Each line is a role, and then its names in transformers, without `.weight` or a bias's ending.
const OUTSIDE_THE_LAYERS: &str = "
    token_embd embed_tokens embeddings embedding wte
    token_embd_norm embedding_norm
    position_embd wpe
    output lm_head
    output_norm norm norm_f ln_f final_layernorm
    per_layer_token_embd embed_tokens_per_layer
    per_layer_model_proj per_layer_model_projection
    per_layer_proj_norm per_layer_projection_norm
    altup_proj altup_projections
    altup_unembd_proj altup_unembed_projections";
const IN_A_LAYER: &str = "
    attn_norm input_layernorm operator_norm norm ln_1
    ffn_norm ffn_norm ln_2 pre_feedforward_layernorm pre_ff_layernorm
    post_attention_layernorm post_attention_layernorm
    post_attention_norm post_self_attn_layernorm
    post_ffw_norm post_feedforward_layernorm post_mlp_layernorm
    post_ffw_norm_1 post_feedforward_layernorm_1
    post_ffw_norm_2 post_feedforward_layernorm_2
    pre_ffw_norm_2 pre_feedforward_layernorm_2
    attn_q self_attn.q_proj mixer.q_proj
    attn_k self_attn.k_proj mixer.k_proj
    attn_v self_attn.v_proj mixer.v_proj
    attn_qkv self_attn.qkv_proj attn.c_attn mixer.in_proj_qkv
    attn_output self_attn.o_proj self_attn.out_proj self_attn.dense attn.c_proj mixer.o_proj
    attn_q_norm self_attn.q_norm self_attn.q_layernorm self_attn.query_layernorm
    attn_k_norm self_attn.k_norm self_attn.k_layernorm self_attn.key_layernorm
    attn_sinks self_attn.sinks
    attn_q_a self_attn.q_a_proj
    attn_q_a_norm self_attn.q_a_layernorm
    attn_q_b self_attn.q_b_proj
    attn_kv_a_mqa self_attn.kv_a_proj_with_mqa
    attn_kv_a_norm self_attn.kv_a_layernorm
    attn_kv_b self_attn.kv_b_proj
    attn_k_b self_attn.embed_q
    attn_v_b self_attn.unembed_out
    indexer.attn_q_b self_attn.indexer.wq_b
    indexer.attn_k self_attn.indexer.wk
    indexer.k_norm self_attn.indexer.k_norm
    indexer.proj self_attn.indexer.weights_proj
    ffn_gate mlp.gate_proj mlp.w1
    ffn_up mlp.up_proj mlp.w3 mlp.c_fc mlp.fc1 mixer.up_proj
    ffn_down mlp.down_proj mlp.w2 mlp.c_proj mlp.fc2 mixer.down_proj
    ffn_gate_up mlp.gate_up_proj
    ffn_gate_inp mlp.gate mlp.router mlp.router.layer router.proj mixer.gate
    ffn_gate_inp.scale router.scale
    exp_probs_b mlp.gate.e_score_correction mlp.e_score_correction mlp.moe_statics.e_score_correction mlp.expert
    exp_probs_b mixer.gate.e_score_correction
    ffn_gate_exps mlp.experts.gate_proj mlp.experts.w1
    ffn_up_exps mlp.experts.up_proj mlp.experts.w3 mixer.experts.up_proj
    ffn_down_exps mlp.experts.down_proj mlp.experts.w2 mlp.output_linear experts.down_proj mixer.experts.down_proj
    ffn_down_exps.scale router.per_expert_scale
    ffn_gate_up_exps mlp.experts.gate_up_proj mlp.input_linear experts.gate_up_proj
    ffn_gate_shexp mlp.shared_experts.gate_proj
    ffn_up_shexp mlp.shared_experts.up_proj mixer.shared_experts.up_proj
    ffn_down_shexp mlp.shared_experts.down_proj mlp.shared_experts.output_linear mixer.shared_experts.down_proj
    ffn_gate_up_shexp mlp.shared_experts.input_linear
    ffn_gate_inp_shexp mlp.shared_expert_gate
    ffn_latent_down mixer.fc1_latent_proj
    ffn_latent_up mixer.fc2_latent_proj
    ssm_in mixer.in_proj mixer.in_proj_qkvz
    ssm_conv1d mixer.conv1d
    ssm_x mixer.x_proj
    ssm_dt mixer.dt mixer.dt_proj
    ssm_a mixer.A_log
    ssm_d mixer.D
    ssm_norm mixer.norm
    ssm_b_norm mixer.b_layernorm
    ssm_c_norm mixer.c_layernorm
    ssm_dt_norm mixer.dt_layernorm
    ssm_out mixer.out_proj
    ssm_ba mixer.in_proj_ba
    ssm_beta mixer.in_proj_b
    ssm_alpha mixer.in_proj_a
    ssm_beta_alpha
    attn_gate mixer.in_proj_z
    attn_qkv_gate
    shortconv.conv conv.conv
    shortconv.in_proj conv.in_proj
    shortconv.out_proj conv.out_proj
    inp_gate per_layer_input_gate
    proj per_layer_projection
    post_norm post_per_layer_input_norm
    layer_output_scale layer_scalar
    altup_correct_coef altup.correction_coefs
    altup_correct_scale altup.correct_output_scale
    altup_predict_coef altup.prediction_coefs
    altup_router altup.modality_router
    altup_router_norm altup.router_norm
    laurel_l laurel.linear_left
    laurel_r laurel.linear_right
    laurel_post_norm laurel.post_laurel_norm
    nextn.eh_proj eh_proj
    nextn.embed_tokens embed_tokens
    nextn.enorm enorm
    nextn.hnorm hnorm
    nextn.shared_head_head shared_head.head
    nextn.shared_head_norm shared_head.norm";

/// Whose names a checkpoint uses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Naming {
    Transformers,
    Gguf,
    /// A port's own, which may mean anything.
    Own,
}

/// What a known name says.
#[derive(Clone, Copy)]
pub struct Identity {
    pub role: &'static str,
    pub layer: Option<usize>,
    /// Its number among experts or the like, where each has a tensor of its own.
    pub member: Option<usize>,
    pub is_bias: bool,
    /// Whether its name ends in `.weight`, as that of a linear layer does.
    pub is_of_a_module: bool,
}

/// The roles, by the naming, whether the tensor is in a layer, and the name.
type Roles = HashMap<(Naming, bool, &'static str), &'static str>;

static ROLES: LazyLock<Roles> = LazyLock::new(|| {
    let mut roles = Roles::new();
    for (is_in_a_layer, table) in [(false, OUTSIDE_THE_LAYERS), (true, IN_A_LAYER)] {
        for line in table.lines() {
            let mut words = line.split_whitespace();
            let Some(role) = words.next() else { continue };
            roles.insert((Naming::Gguf, is_in_a_layer, role), role);
            roles.extend(words.map(|name| ((Naming::Transformers, is_in_a_layer, name), role)));
        }
    }
    roles
});

pub fn without_prefixes(mut name: &str) -> &str {
    while let Some(rest) = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)) {
        name = rest;
    }
    name
}

impl Identity {
    pub fn of(name: &str, naming: Naming) -> Option<Self> {
        let name = without_prefixes(name);
        let in_a_layer = ["layers.", "h.", "blk."]
            .iter()
            .find_map(|start| name.strip_prefix(start)?.split_once('.'));
        let (layer, rest) = match in_a_layer {
            Some((number, rest)) => (Some(number.parse().ok()?), rest),
            None => (None, name),
        };
        let of_bias = rest.strip_suffix(".bias").or(rest.strip_suffix("_bias"));
        let of_weight = rest.strip_suffix(".weight");
        let (mut words, mut member) = (Vec::new(), None);
        for word in of_bias.or(of_weight).unwrap_or(rest).split('.') {
            match word.parse() {
                Ok(number) if member.is_none() => member = Some(number),
                _ => words.push(word),
            }
        }
        let mut path = words.join(".");
        for (other, usual) in MODULES {
            if let Some(rest) = path.strip_prefix(other) {
                path = format!("{usual}{rest}");
            }
        }
        let roles: &HashMap<(Naming, bool, &str), &'static str> = &ROLES;
        let role = *roles.get(&(naming, layer.is_some(), path.as_str()))?;
        let identity = Self {
            role,
            layer,
            member,
            is_bias: of_bias.is_some(),
            is_of_a_module: of_weight.is_some(),
        };
        (member.is_none() || identity.has_members()).then_some(identity)
    }

    /// Whether a layer has several of this role, which may be stacked.
    pub fn has_members(&self) -> bool {
        self.role.ends_with("_exps") || ["attn_k_b", "attn_v_b", "altup_proj", "altup_unembd_proj"].contains(&self.role)
    }

    pub fn is_norm_weight(&self) -> bool {
        self.role.contains("norm") && !self.is_bias
    }
}
