"""Mistakes in what attention sees, and in how it weighs it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ..._settings.keys import Role
from ..attention import AttentionCall, AttentionEdit, is_editable
from ..edits import ModelEdits
from ..mistakes import Entries, FreeParameter, KnownMistake, NotTried, Scope
from .settings import only_key

# The numbers of tokens in a block of a paged KV cache that are tried.
_CACHE_BLOCK_SIZES = (1, 8, 16, 32, 64, 128, 256)


def can_edit_attention(scope: Scope) -> bool:
    return any(is_editable(block.attention) for block in scope.blocks)


def _in_attention(scope: Scope, edit: AttentionEdit) -> Callable[[ModelEdits], None]:
    """The `edit_model` of a mistake that applies `edit` to each attention call in the scope."""
    blocks = [block for block in scope.blocks if is_editable(block.attention)]
    return partial(ModelEdits.edit_attention, blocks=blocks, edit=edit)


def scale(scope: Scope) -> Entries:
    if not can_edit_attention(scope):
        # This is said once for all the groups of this file.
        reason = "the model does not compute attention through transformers' interface"
        yield NotTried("the attention scale, masks, the cache and shared heads", reason)
        return

    parts = scope.parts
    head_size = parts.setting("head_dim") or parts.setting("hidden_size") // parts.heads
    first = next(block.attention for block in scope.blocks if is_editable(block.attention))
    correct_scale = getattr(first, "scaling", None) or head_size**-0.5
    usual_scales = (1.0, head_size**-0.5, 1 / head_size, parts.setting("hidden_size") ** -0.5)
    yield KnownMistake(
        "attention-scale",
        "multiplies the attention scores by a further {value}",
        "the attention scale: which size it comes from, and whether it is applied once. A scaled Q or K does the same",
        partial(_scale_scores_in, scope),
        FreeParameter(1.0, [usual / correct_scale for usual in usual_scales]),
        layer=scope.layer,
    )
    if scope.is_whole_model:
        look_at = "scale_attn_by_inverse_layer_idx, or Megatron's apply_query_key_layer_scaling"
        for verb, power in (("divides", -1), ("multiplies", 1)):
            does = f"{verb} the attention scores by the layer's number"
            yield KnownMistake("attention-scale", does, look_at, partial(_scale_scores_by_depth, power))
    # In the whole model, that is a setting.
    if parts.setting("attn_logit_softcapping") and not scope.is_whole_model:
        does, look_at = "does not cap the attention scores", "the kernel's soft cap"
        yield KnownMistake("attention-scale", does, look_at, _in_attention(scope, _drop_cap), layer=scope.layer)


def _scale_scores(factor: float, call: AttentionCall) -> None:
    call.scale *= factor


def _scale_scores_in(scope: Scope, edits: ModelEdits, factor: float) -> None:
    edit_model = _in_attention(scope, partial(_scale_scores, factor))
    edit_model(edits)


def _scale_scores_by_depth(power: int, edits: ModelEdits) -> None:
    for block in edits.parts.blocks:
        if is_editable(block.attention):
            edits.edit_attention([block], partial(_scale_scores, (block.layer + 1) ** power))


def _drop_cap(call: AttentionCall) -> None:
    call.options["softcap"] = None


def masks(scope: Scope) -> Entries:
    if not can_edit_attention(scope):
        return
    mask_edits = {"lets each token see the next one": _show_next_token, "has no causal mask": _show_later_tokens}
    if scope.layer is None:
        mask_edits["hides each token from itself"] = _hide_own_token
        mask_edits["hides the first token from the others"] = _hide_first_token
    for does, edit in mask_edits.items():
        yield KnownMistake("mask", does, "how the causal mask is built", _in_attention(scope, edit), layer=scope.layer)


def _show_next_token(call: AttentionCall) -> None:
    query, key = call.positions()
    call.show(key == query + 1)


def _show_later_tokens(call: AttentionCall) -> None:
    query, key = call.positions()
    call.show(key > query)


def _hide_own_token(call: AttentionCall) -> None:
    query, key = call.positions()
    call.hide((key == query) & (query > 0))


def _hide_first_token(call: AttentionCall) -> None:
    query, key = call.positions()
    call.hide((key == 0) & (query > 0))


def windows(scope: Scope) -> Entries:
    if not can_edit_attention(scope):
        return
    look_at = "the sliding window: its size, whether it counts the token itself, and which layers have it"
    correct_size = scope.parts.setting("sliding_window")
    model_has = f", and the model's is {correct_size}" if correct_size else ", and the model has none"
    about: dict[str, Any] = {"layer": scope.layer, "setting": only_key(scope, Role.WINDOW)}
    has_window = "has a window of {value} tokens" + model_has

    # A window that is too narrow first hides a token at the position that equals its size.
    for size in scope.onsets:
        narrowed = _in_attention(scope, partial(_narrow_window, size))
        yield KnownMistake("mask", has_window, look_at, narrowed, value=size, **about)
    # One that is too wide first shows one at the position that equals the model's size.
    if correct_size in scope.onsets:
        one_wider = _in_attention(scope, partial(_widen_window, correct_size + 1))
        yield KnownMistake("mask", has_window, look_at, one_wider, value=correct_size + 1, **about)
        unbounded = _in_attention(scope, partial(_widen_window, max(map(len, scope.sequences))))
        yield KnownMistake("mask", "has no sliding window" + model_has, look_at, unbounded, **about)


def _narrow_window(size: int, call: AttentionCall) -> None:
    query, key = call.positions()
    call.hide(query - key >= size)


def _widen_window(size: int, call: AttentionCall) -> None:
    query, key = call.positions()
    call.show((query >= key) & (query - key < size))


def lost_cache(scope: Scope) -> Entries:
    if not can_edit_attention(scope):
        return
    for onset in scope.onsets:
        yield KnownMistake(
            "cache",
            "forgets earlier keys and values every {value} tokens",
            "how the cache is passed from one prefill chunk to the next",
            _in_attention(scope, partial(_hide_earlier_chunks, onset)),
            value=onset,
            layer=scope.layer,
        )
        if scope.layer is not None:
            continue
        for start in sorted({max(onset - size, 0) for size in _CACHE_BLOCK_SIZES}):
            yield KnownMistake(
                "cache",
                f"finds zeros in the cache at positions {start} to {onset - 1}",
                "the block table, and where that block is written",
                _in_attention(scope, partial(_zero_cache_block, start, onset)),
            )


def _hide_earlier_chunks(size: int, call: AttentionCall) -> None:
    query, key = call.positions()
    call.hide(query // size != key // size)


def _zero_cache_block(start: int, end: int, call: AttentionCall) -> None:
    """Tokens from `end` on find zeros as the keys and values of `start` to `end`, and earlier ones the true values.

    One call cannot hold two values for a position. So zeros are appended as further keys and values, and the mask shows
    the later tokens those in place of the true ones.
    """
    query, key = call.positions()
    mask_of_zeros = call.mask[..., start:end].masked_fill(query < end, torch.finfo(call.mask.dtype).min)
    call.hide((query >= end) & (key >= start) & (key < end))
    call.mask = torch.cat([call.mask, mask_of_zeros], -1)
    call.key = torch.cat([call.key, torch.zeros_like(call.key[:, :, start:end])], 2)
    call.value = torch.cat([call.value, torch.zeros_like(call.value[:, :, start:end])], 2)


def shared_heads(scope: Scope) -> Entries:
    """Mistakes in grouped-query attention."""
    if not can_edit_attention(scope):
        return
    kv_heads = scope.parts.setting("num_key_value_heads") or scope.parts.heads
    if not 1 < kv_heads < scope.parts.heads:
        yield NotTried("how heads share keys and values", "the model has no groups of heads")
        return

    look_at = "how keys and values are repeated for the query heads: each in turn (repeat_interleave), not tiled"
    does = "gives the query heads their keys and values in rotation"
    yield KnownMistake("kv-heads", does, look_at, _in_attention(scope, _tile_kv_heads), layer=scope.layer)
    if scope.layer is None:
        does = "gives every query head the first keys and values"
        yield KnownMistake("kv-heads", does, look_at, _in_attention(scope, _keep_first_kv_head))


def _tile_kv_heads(call: AttentionCall) -> None:
    copies = call.query.shape[1] // call.key.shape[1]
    call.key, call.value = call.key.repeat(1, copies, 1, 1), call.value.repeat(1, copies, 1, 1)


def _keep_first_kv_head(call: AttentionCall) -> None:
    call.key, call.value = call.key[:, :1], call.value[:, :1]
