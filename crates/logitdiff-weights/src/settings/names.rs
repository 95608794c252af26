//! What is known of settings by their names in config.json.

use serde_json::Value;

use crate::architectures::lists;

pub const TIED_HEAD: &str = "tie_word_embeddings";
pub const CONTEXT: &str = "max_position_embeddings";
pub const WINDOW: &str = "sliding_window";
pub const LAYER_TYPES: &str = "layer_types";

/// Each line is one setting, and starts with the name that reports use.
const SYNONYMS: [&str; 12] = [
    "num_hidden_layers n_layer",
    "hidden_size n_embd",
    "num_attention_heads n_head",
    "max_position_embeddings n_positions",
    "layer_norm_eps layer_norm_epsilon",
    "hidden_activation hidden_act activation_function",
    "num_experts num_local_experts n_routed_experts moe_num_experts",
    "num_experts_per_tok top_k_experts moe_k experts_per_token",
    "num_nextn_predict_layers num_mtp_layers mtp_num_hidden_layers",
    "logits_scaling logit_scale",
    "sliding_window_pattern _sliding_window_pattern",
    "tie_word_embeddings tie_embedding",
];

/// These say how a model is trained, loaded, run or sampled from, and not what it computes. The vocabulary's size and
/// the layers that predict further tokens are checked as tensors.
const HARMLESS: &str = "architectures auto_map transformers_version torch_dtype dtype use_cache cache_implementation
    quantization quantization_config compression_config transformers.js_config transformers_weights name_or_path
    base_model_tp_plan attn_implementation return_dict output_attentions output_hidden_states output_router_logits
    gradient_checkpointing chunk_size_feed_forward is_llama_config pretraining_tp ep_size num_logits_to_keep
    initializer_range init_std rescale_prenorm_residual time_step_init_scheme time_step_floor time_step_scale
    z_loss_coefficient aux_loss_alpha seq_aux router_jitter_noise input_jitter_noise
    use_mamba_kernels use_mambapy use_associative_scan chunk_size mamba_chunk_size residual_in_fp32
    mamba_ssm_cache_dtype mamba_ssm_dtype reorder_and_upcast_attn moe_shared_expert_overlap
    tokenizer_class task_specific_params id2label label2id problem_type n_ctx
    max_length min_length do_sample temperature top_k top_p num_beams repetition_penalty
    vocab_size vocab_size_per_layer_input num_nextn_predict_layers";
const HARMLESS_STARTS: [&str; 4] = ["_", "unsloth_", "summary_", "mtp_"];
const HARMLESS_ENDS: [&str; 7] = [
    "_token_id",
    "_token_index",
    "dropout",
    "dropout_prob",
    "_pdrop",
    "layerdrop",
    "_loss_coef",
];

/// These decide which tensors there are, and their shapes. Where one side lacks such a setting, the tensors tell.
const SHOWN_BY_TENSORS: &str = "attention_bias attention_out_bias mlp_bias qkv_bias use_qkv_bias use_bias lm_head_bias
    conv_bias use_conv_bias mamba_conv_bias mamba_proj_bias use_expert_bias use_qk_norm qk_layernorm tie_word_embeddings
    intermediate_size intermediate_size_mlp n_inner moe_intermediate_size shared_intermediate_size moe_latent_size
    shared_expert_intermediate_size n_shared_experts use_double_wide_mlp enable_moe_block attention_k_eq_v laurel_rank
    block_auto_adjust_ff_dim block_ffn_dim_multiplier block_multiple_of q_lora_rank
    head_dim global_head_dim num_global_key_value_heads qk_nope_head_dim qk_rope_head_dim linear_value_head_dim
    expand mamba_expand mamba_d_head mamba_head_dim time_step_rank mamba_dt_rank
    mlp_layer_types mlp_only_layers moe_layers decoder_sparse_step first_k_dense_replace moe_layer_end_index
    layers_block_type hybrid_override_pattern full_attn_idxs attn_layer_indices attn_layer_offset attn_layer_period
    expert_layer_offset expert_layer_period";

/// A model whose class lacks one of these computes as if it had this value.
const NEUTRAL: [(&str, &str); 6] = [
    ("embedding_multiplier", "1"),
    ("residual_multiplier", "1"),
    ("logits_scaling", "1"),
    ("routed_scaling_factor", "1"),
    ("n_group", "1"),
    ("topk_group", "1"),
];

/// What transformers' code does for these types of model, without a setting that says so.
const IMPLIED: [(&str, &str, &str); 3] = [
    (
        "scoring_func",
        "\"sigmoid\"",
        "deepseek_v3 deepseek_v32 dots1 glm4_moe glm4_moe_lite glm_moe_dsa lfm2_moe minimax_m2 nemotron_h",
    ),
    ("layer_norm_eps", "1e-5", "olmo"),
    ("normalises_b_c_and_dt", "true", "falcon_mamba"),
];

pub fn synonyms() -> impl Iterator<Item = Vec<&'static str>> {
    SYNONYMS.iter().map(|line| line.split(' ').collect())
}

pub fn is_harmless(name: &str) -> bool {
    lists(HARMLESS, name)
        || HARMLESS_STARTS.iter().any(|start| name.starts_with(start))
        || HARMLESS_ENDS.iter().any(|end| name.ends_with(end))
}

pub fn is_shown_by_tensors(name: &str) -> bool {
    lists(SHOWN_BY_TENSORS, name)
}

pub fn neutral_value(name: &str) -> Option<Value> {
    let (_, value) = NEUTRAL.iter().find(|(own, _)| *own == name)?;
    serde_json::from_str(value).ok()
}

pub fn implied_value(name: &str, model_type: &str) -> Option<Value> {
    let (_, value, _) = IMPLIED
        .iter()
        .find(|(own, _, types)| *own == name && lists(types, model_type))?;
    serde_json::from_str(value).ok()
}

/// One word for each function.
pub fn activation(name: &str) -> &str {
    match name {
        "swish" => "silu",
        "gelu_new" | "gelu_fast" | "gelu_python_tanh" => "gelu_pytorch_tanh",
        "gelu_python" => "gelu",
        other => other,
    }
}

/// The word that transformers uses today for a type of layer.
pub fn layer_type(name: &str) -> &str {
    match name {
        "mamba" | "conv" => "linear_attention",
        "attention" => "full_attention",
        other => other,
    }
}
