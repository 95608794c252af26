"""A tiny random model of any family of transformers, and a correct and a damaged run of it."""

from __future__ import annotations

import inspect

import torch
import transformers
from transformers import AutoModelForCausalLM

import logitdiff
from logitdiff._hooks import find_blocks

VOCABULARY, BLOCKS, HIDDEN, HEADS, EXPERTS = 320, 4, 64, 4, 8
DAMAGED_BLOCK = 1
MOST_WEIGHTS = 20_000_000
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}

# Each size, and what the families call it.
SIZES = [
    (VOCABULARY, "vocab_size vocab_size_per_layer_input"),
    (BLOCKS, "num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers num_blocks depth"),
    (HIDDEN, "hidden_size n_embd d_model dim emb_dim embedding_size embedding_dim word_embed_proj_dim lru_width"),
    (HIDDEN, "attention_hidden_size embed_dim out_hidden_size"),
    (HEADS, "num_attention_heads n_head n_heads num_heads decoder_attention_heads encoder_attention_heads"),
    (HEADS, "num_key_value_heads linear_num_key_heads linear_num_value_heads index_n_heads"),
    (16, "head_dim v_head_dim linear_key_head_dim linear_value_head_dim global_head_dim d_head kv_channels"),
    (96, "intermediate_size n_inner ffn_dim d_ff dff d_inner decoder_ffn_dim encoder_ffn_dim ffn_hidden_size"),
    (96, "intermediate_size_mlp dense_intermediate_size"),
    (32, "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size expert_ffn_hidden_size"),
    (32, "kv_lora_rank q_lora_rank moe_shared_expert_intermediate_size"),
    (8, "qk_rope_head_dim qk_nope_head_dim rotary_dim hidden_size_per_layer_input laurel_rank"),
    (EXPERTS, "num_experts num_local_experts n_routed_experts moe_num_experts"),
    (2, "num_experts_per_tok moe_k moe_topk top_k_experts n_group"),
    (1, "topk_group n_shared_experts first_k_dense_replace mamba_n_groups n_groups"),
    (8, "mamba_n_heads mamba_num_heads"),
    (16, "mamba_d_head mamba_head_dim mamba_d_state ssm_state_size state_size mamba_chunk_size chunk_size"),
    (2 * HIDDEN, "mamba_d_ssm"),
    (16, "sliding_window attention_window_size"),
    (0, "pad_token_id num_kv_shared_layers"),
    (1, "bos_token_id eos_token_id decoder_start_token_id"),
]
NEVER_DERIVED = {"head_dim", "num_key_value_heads", "n_routed_experts", "n_shared_experts", "num_experts_per_tok"}
# What a family needs beyond that, to be valid or to have all of its kinds of block.
SETTINGS = {
    "bamba": {"attn_layer_indices": [1, 3]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2, "num_dense_layers": 1},
    "zaya": {"num_experts_per_tok": 1},
    "gemma4_text": {"enable_moe_block": True, "num_experts": EXPERTS, "top_k_experts": 2, "moe_intermediate_size": 32},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "mamba2": {"num_heads": 8},
    "nemotron_h": {"hybrid_override_pattern": "ME*E", "use_mamba_kernels": False},
}


def tiny_config(kind, **more):
    return _shrunk(transformers.CONFIG_MAPPING[kind](), **more)


def _shrunk(config, **more):
    kind, known = type(config), inspect.signature(type(config).__init__).parameters
    settings = {name: size for size, names in SIZES for name in names.split() if name in known}
    is_derived = {name for name in settings if known[name].default is None and name not in NEVER_DERIVED}
    settings = {name: size for name, size in settings.items() if name not in is_derived}
    if "qk_rope_head_dim" in settings:
        settings.pop("head_dim", None)
    if "is_decoder" in known:
        settings["is_decoder"] = True
    for name in config.sub_configs:
        if getattr(config, name, None) is not None:
            settings[name] = _shrunk(getattr(config, name)).to_dict()
    if "num_key_value_heads" not in known:
        more.pop("num_key_value_heads", None)
    return kind(**settings | SETTINGS.get(config.model_type, {}) | more)


def save_tiny(config, folder, loader=AutoModelForCausalLM):
    with torch.device("meta"):
        weights = sum(weight.numel() for weight in loader.from_config(config).parameters())
    assert weights < MOST_WEIGHTS, f"it has {weights} weights"
    torch.manual_seed(0)
    model = loader.from_config(config)
    # The usual start of training leaves every block close to doing nothing, and every router without a bias.
    for name, tensor in model.state_dict().items():
        if "correction_bias" in name or "expert_bias" in name:
            tensor.normal_(0, 0.1)
        elif (
            tensor.is_floating_point() and tensor.ndim > 1 and min(tensor.shape[-2:]) >= EXPERTS and "A_log" not in name
        ):
            tensor.normal_(0, 0.7 / HIDDEN**0.5)
    model.save_pretrained(folder)


def load(folder, precision, loader=AutoModelForCausalLM):
    """As a user does, which gives the fused attention where a model has it. That leaves out a cap on the scores."""
    has_cap = getattr(transformers.AutoConfig.from_pretrained(folder).get_text_config(), "attn_logit_softcapping", None)
    return loader.from_pretrained(
        folder, dtype=DTYPES[precision], attn_implementation="eager" if has_cap else None
    ).eval()


def tokens():
    return torch.randint(3, VOCABULARY - 20, (3, 48), generator=torch.Generator().manual_seed(1))


@torch.inference_mode()
def run_of(model, **inputs):
    with logitdiff.capture(model) as run:
        model(**(inputs or {"input_ids": tokens(), "use_cache": False}))
    return run


@torch.inference_mode()
def damage(model, logits_of=lambda model: model(input_ids=tokens(), use_cache=False).logits):
    """Moves the columns of one matrix by one: the one of a block that matters most, so that there is a bug to find."""
    before = logits_of(model).float()

    def effect(matrix):
        matrix.copy_(matrix.roll(1, -1))
        change = (logits_of(model).float() - before).norm()
        matrix.copy_(matrix.roll(-1, -1))
        return change

    matrices = [weight for weight in find_blocks(model)[DAMAGED_BLOCK].parameters() if weight.ndim > 1]
    matrix = max(matrices, key=effect)
    matrix.copy_(matrix.roll(1, -1))
    return model
