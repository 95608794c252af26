"""What a setting of `config.json` is, by its name. Families spell settings differently, but with the same few words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum
from functools import cache
from typing import Any, TypeGuard

# The contents of a `config.json`, or of a dict in it.
Settings = dict[str, Any]
# The keys that lead to a setting, from the top.
Place = tuple[str, ...]


class Role(Enum):
    """Each value is a pattern for whole names. A name has the first role that matches."""

    TOKEN_ID = r".*token_(id|ids|index)|(bos|eos|pad|unk|mask)_index|.*suppress_tokens"
    VOCABULARY = r"(?!ngram|make_).*vocab_size(_per_layer_input)?"
    # transformers builds none of the layers that predict further tokens.
    DRAFT_LAYERS = r"num_nextn_predict_layers|num_mtp_(layers|modules)|mtp_num_(hidden_)?layers"
    DEPTH = r"(.*_)?num_hidden_layers|(n|num)_(layers?|blocks)|(num_)?(en|de)coder_layers|depth"
    LAST_LAYERS = r"num_kv_shared_layers"
    FIRST_LAYERS = r"first_k_.*|max_window_layers|(n|num)_dense_(layers|blocks)|.*layer_(start_index|index_start)"
    LAST_LAYER_INDEX = r".*layer_(end_index|index_end)"

    ORIGINAL_CONTEXT = r"original_max_position_embeddings|initial_context_length"
    CONTEXT = r"max_position_embeddings|n_positions|n_ctx|max_seq_len(gth)?|(model_max|context|seq|max_sequence)_length"
    WINDOW = r"(.*_)?(sliding_window|window_size|window_len)(_size)?|local_attention|.*_local_tokens"
    # Lengths past which attention changes: its chunks, or where a scale sets in.
    SPAN = r"attention_chunk_size|floor_scale|.*_n_floor|rel_extent"
    # Sparse attention picks some keys for each query, one by one or in blocks.
    SPARSE_KEYS = r"index_topk|indexer_budget"
    SPARSE_POOL = r"index_pool_size"
    SPARSE_BLOCK = r"index_block_size"
    SPARSE_BLOCKS = r"index_topk_blocks"
    # A recurrence gives the same result in chunks of any size.
    SCAN_CHUNK = r"(mamba_)?chunk_size|block_size"

    EXPERTS_PER_TOKEN = r"(num_)?experts_per_tok(en)?|top_k_experts|moe_(k|topk|top_k)|num_selected_experts"
    EXPERTS = r"(num|n)_(local_|routed_)?experts|moe_num_experts"
    IDLE_EXPERTS = r"zero_expert_num"
    EXPERT_GROUPS = r"n_group|num_expert_groups?"
    CHOSEN_GROUPS = r"topk_groups?"

    SCAN_HEADS = r"mamba_(n|num)_heads|n_mamba_heads"
    SCAN_HEAD_SIZE = r"mamba_(d_head|head_?dim)"
    SCAN_GROUPS = r"(mamba_)?n_groups|o_groups"
    SCAN_STATE = r"(mamba_d|ssm)_state(_size)?|state_size"
    INDEX_HEADS = r"index(er)?_(n|num)_heads"
    KEY_HEADS = r".*(key_value_heads|kv_heads?|key_heads|kv_n_heads)|num_query_groups|multi_query_group_num"
    HEADS = r"(.*_)?((n|num)_(value_)?heads?|attention_heads)(_per_layer)?"
    HEAD_SIZE = r".*head_?(dim|size)|d_head|dim_head|kv_channels|query_pre_attn_scalar"
    ROTARY_SIZE = r"rotary_dim|attn_rotary_emb"
    ROTARY_SHARE = r"partial_rotary_factor|rotary_pct|rope_pct"

    HIDDEN_SIZE = r"hidden_size|n_embe?d|d_model|emb_dim"
    MLP_SIZE = r".*intermediate_size.*|.*(ffn?|mlp)_(hidden_)?(dim|size)|(n|d)_inner|d_?ff|dim_ff|feed_forward_size"
    # Attention kernels for a latent cache are written for the one size that is in use.
    LATENT_SIZE = r".*kv_lora_rank"
    WIDTH = r".*((hidden|embed|embedding|latent|proj|block|conv|out|output|input)_(size|dims?)|_width|rank|_d_ssm)"

    EPSILON = r"(.*_)?eps(ilon)?(_.*)?"
    ROPE_BASE = r".*rope_theta|rotary_emb_base|rope_local_base_freq"
    SOFT_CAP = r".*soft_?cap(ping)?"
    LIMIT = r".*(_limit(_list)?|clip.*)"
    ACTIVATION = r"(.*_)?(act|activation|activation_function|afn)"
    OTHER = r".*"


@cache
def role_of(key: str) -> Role:
    return next(role for role in Role if re.fullmatch(role.value, key))


def is_count(value: Any) -> TypeGuard[int]:
    """Whether it is a positive integer. Zero, None and -1 all mean that a feature is off."""
    return type(value) is int and value > 0


def first_count(settings: Settings, role: Role) -> int | None:
    """Where several keys have the role, the one with the plainest name, such as `head_dim` before `swa_head_dim`."""
    keys = [key for key, value in settings.items() if role_of(key) is role and is_count(value)]
    return settings[min(keys, key=len)] if keys else None


def is_tower(value: Any) -> bool:
    """Whether a nested dict is a stack of layers of its own, and not just a group of its parent's settings."""
    return isinstance(value, dict) and first_count(value, Role.DEPTH) is not None


def groups_in(settings: Settings, place: Place = ()) -> Iterator[tuple[Place, Settings]]:
    """The settings themselves and each dict within them, such as `rope_scaling`, but no tower."""
    yield place, settings
    for key, value in list(settings.items()):
        if isinstance(value, dict) and not is_tower(value):
            yield from groups_in(value, (*place, key))


def towers_in(settings: Settings) -> Iterator[Settings]:
    """The settings themselves and each tower within them, at any depth."""
    yield settings
    for _, group in groups_in(settings):
        for value in filter(is_tower, group.values()):
            yield from towers_in(value)


def at(settings: Settings, place: Place) -> Any:
    for key in place:
        settings = settings[key]
    return settings
