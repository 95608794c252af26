//! GGUF's keys, and the settings of config.json that they state.

use serde_json::Value;

pub struct Key {
    pub in_gguf: &'static str,
    /// The first of these that a config.json has is the one.
    in_config: &'static str,
    /// What llama.cpp takes where the key is absent, as JSON. It is empty for a size that the tensors show.
    when_absent: &'static str,
}

const fn key(in_gguf: &'static str, in_config: &'static str, when_absent: &'static str) -> Key {
    Key {
        in_gguf,
        in_config,
        when_absent,
    }
}

pub const EPSILONS: [&str; 2] = ["attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"];
const EPSILON: &str = "rms_norm_eps layer_norm_eps norm_eps norm_epsilon";

#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key("block_count", "num_hidden_layers", "null"),
    key("embedding_length", "hidden_size", "null"),
    key("embedding_length_per_layer_input", "hidden_size_per_layer_input", ""),
    key("feed_forward_length", "intermediate_size_mlp intermediate_size n_inner", ""),
    key(EPSILONS[0], EPSILON, ""),
    key(EPSILONS[1], EPSILON, ""),
    key("attention.head_count", "num_attention_heads", "null"),
    key("attention.head_count_kv", "num_key_value_heads", ""),
    key("attention.key_length", "global_head_dim head_dim", ""),
    key("attention.value_length", "global_head_dim v_head_dim head_dim", ""),
    key("attention.key_length_swa", "head_dim", ""),
    key("attention.value_length_swa", "head_dim", ""),
    key("attention.key_length_mla", "qk_head_dim", ""),
    key("attention.value_length_mla", "v_head_dim", ""),
    key("attention.q_lora_rank", "q_lora_rank", ""),
    key("attention.kv_lora_rank", "kv_lora_rank", ""),
    key("attention.shared_kv_layers", "num_kv_shared_layers", "0"),
    key("attention.scale", "attention_multiplier", "null"),
    key("attention.clamp_kqv", "clip_qkv", "null"),
    key("attention.temperature_scale", "rope_scaling.llama_4_scaling_beta", "0"),
    key("attention.indexer.head_count", "index_n_heads", "null"),
    key("attention.indexer.key_length", "index_head_dim", "null"),
    key("attention.indexer.top_k", "index_topk", "null"),
    key("attn_logit_softcapping", "attn_logit_softcapping", "null"),
    key("final_logit_softcapping", "final_logit_softcapping", "null"),
    key("embedding_scale", "embedding_multiplier", "1"),
    key("residual_scale", "residual_multiplier", "1"),
    key("logit_scale", "logits_scaling", "1"),
    key("use_parallel_residual", "use_parallel_residual", "true"),
    key("expert_count", "num_experts", "0"),
    key("expert_used_count", "num_experts_per_tok", "0"),
    key("expert_group_count", "n_group", "1"),
    key("expert_group_used_count", "topk_group", "1"),
    key("expert_weights_scale", "routed_scaling_factor", "1"),
    key("expert_weights_norm", "norm_topk_prob", "false"),
    key("expert_gating_func", "scoring_func", "\"softmax\""),
    key("expert_feed_forward_length", "moe_intermediate_size intermediate_size", ""),
    key("expert_shared_count", "n_shared_experts moe_num_shared_experts", ""),
    key("expert_shared_feed_forward_length",
        "shared_expert_intermediate_size shared_intermediate_size moe_shared_expert_intermediate_size", ""),
    key("leading_dense_block_count", "first_k_dense_replace num_dense_layers moe_layer_start_index", ""),
    key("interleave_moe_layer_step", "interleave_moe_layer_step moe_layer_interval", ""),
    key("ssm.conv_kernel", "conv_kernel mamba_d_conv linear_conv_kernel_dim", "null"),
    key("ssm.state_size", "state_size mamba_d_state ssm_state_size linear_key_head_dim", "null"),
    key("ssm.group_count", "n_groups mamba_n_groups linear_num_key_heads", "1"),
    key("ssm.time_step_rank",
        "mamba_n_heads mamba_num_heads num_heads linear_num_value_heads time_step_rank mamba_dt_rank", ""),
    key("ssm.inner_size", "", ""),
    key("ssm.dt_b_c_rms", "normalises_b_c_and_dt", "false"),
    key("shortconv.l_cache", "conv_L_cache", "null"),
    key("altup.active_idx", "altup_active_idx", "0"),
    key("altup.num_inputs", "altup_num_inputs", ""),
    key("activation_sparsity_scale", "activation_sparsity_pattern", ""),
    key("full_attention_interval", "", ""),
    // Text has the same position in every section, so they change nothing for it.
    key("rope.dimension_sections", "", ""),
];

impl Key {
    pub fn named(in_gguf: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.in_gguf == in_gguf)
    }

    /// Whether any key states this setting of config.json.
    pub fn states(setting: &str) -> bool {
        KEYS.iter().flat_map(Self::names_in_config).any(|name| name == setting)
    }

    pub fn names_in_config(&self) -> impl Iterator<Item = &'static str> + Clone {
        self.in_config.split_whitespace()
    }

    pub fn when_absent(&self) -> Option<Value> {
        serde_json::from_str(self.when_absent).ok()
    }
}
