"""Mistakes in what attention sees, and in how it weighs it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..attention import AttentionCall, AttentionEdit, is_editable
from ..recipes import NotTried, Number, Recipe, Recipes, Scene
from ..replay import Replay

NOT_EDITABLE = "the model does not compute attention through transformers' interface"
_CACHE_BLOCKS = (1, 8, 16, 32, 64, 128, 256)


def can_edit(scene: Scene) -> bool:
    return any(is_editable(block.attention) for block in scene.anatomy.scope(scene.layer))


def editing(scene: Scene, edit: AttentionEdit) -> Callable[[Replay], None]:
    blocks = [block for block in scene.anatomy.scope(scene.layer) if is_editable(block.attention)]
    return lambda replay: replay.attention(blocks, edit)


def scale(scene: Scene) -> Recipes:
    if not can_edit(scene):
        yield NotTried("the attention scale, masks, the cache and shared heads", NOT_EDITABLE)
        return

    def commit(replay: Replay, factor: float) -> None:
        editing(scene, lambda call: setattr(call, "scale", call.scale * factor))(replay)

    anatomy = scene.anatomy
    head_size = anatomy.setting("head_dim") or anatomy.setting("hidden_size") // anatomy.heads
    own = getattr(anatomy.blocks[scene.layer or 0].attention, "scaling", None) or head_size**-0.5
    usual = (1.0, head_size**-0.5, 1 / head_size, anatomy.setting("hidden_size") ** -0.5)
    yield Recipe(
        "attention-scale",
        "multiplies the attention scores by a further {value}",
        "the attention scale: which size it comes from, and whether it is applied once. A scaled Q or K does the same",
        commit,
        Number(1.0, [other / own for other in usual]),
        layer=scene.layer,
    )
    if scene.layer is None:
        look_at = "scale_attn_by_inverse_layer_idx, or Megatron's apply_query_key_layer_scaling"
        for verb, power in (("divides", -1), ("multiplies", 1)):
            does = f"{verb} the attention scores by the layer's number"
            yield Recipe("attention-scale", does, look_at, partial(_scaled_by_depth, power))
    if anatomy.setting("attn_logit_softcapping"):
        uncapped = editing(scene, lambda call: call.options.update(softcap=None))
        yield Recipe(
            "attention-scale", "does not cap the attention scores", "the kernel's soft cap", uncapped, layer=scene.layer
        )


def _scaled_by_depth(power: int, replay: Replay) -> None:
    def rescale(factor: float, call: AttentionCall) -> None:
        call.scale *= factor

    for block in replay.anatomy.blocks:
        if is_editable(block.attention):
            replay.attention([block], partial(rescale, (block.number + 1) ** power))


def masks(scene: Scene) -> Recipes:
    if not can_edit(scene):
        return

    def showing(where: Callable[[Tensor, Tensor], Tensor]) -> AttentionEdit:
        return lambda call: call.show(where(*call.positions()))

    def hiding(where: Callable[[Tensor, Tensor], Tensor]) -> AttentionEdit:
        return lambda call: call.hide(where(*call.positions()))

    edits = {
        "lets each token see the next one": showing(lambda query, key: key == query + 1),
        "has no causal mask": showing(lambda query, key: key > query),
    }
    if scene.layer is None:
        edits["hides each token from itself"] = hiding(lambda query, key: (key == query) & (query > 0))
        edits["hides the first token from the others"] = hiding(lambda query, key: (key == 0) & (query > 0))
    for does, edit in edits.items():
        yield Recipe("mask", does, "how the causal mask is built", editing(scene, edit), layer=scene.layer)


def windows(scene: Scene) -> Recipes:
    if not can_edit(scene):
        return

    def window(size: int, call: AttentionCall) -> None:
        query, key = call.positions()
        call.hide(query - key >= size)

    def widened(size: int, call: AttentionCall) -> None:
        query, key = call.positions()
        call.show((query >= key) & (query - key < size))

    look_at = "the sliding window: its size, whether it counts the token itself, and which layers have it"
    own = scene.anatomy.setting("sliding_window")
    model_has = f", and the model's is {own}" if own else ", and the model has none"
    for size in scene.onsets:
        commit = editing(scene, partial(window, size))
        yield Recipe(
            "mask", "has a window of {value} tokens" + model_has, look_at, commit, value=size, layer=scene.layer
        )
    if own in scene.onsets:
        commit = editing(scene, partial(widened, own + 1))
        yield Recipe(
            "mask", "has a window of {value} tokens" + model_has, look_at, commit, value=own + 1, layer=scene.layer
        )
        commit = editing(scene, partial(widened, max(map(len, scene.sequences))))
        yield Recipe("mask", "has no sliding window" + model_has, look_at, commit, layer=scene.layer)


def lost_cache(scene: Scene) -> Recipes:
    if not can_edit(scene):
        return

    def chunked(size: int, call: AttentionCall) -> None:
        query, key = call.positions()
        call.hide(query // size != key // size)

    def zeroed(start: int, end: int, call: AttentionCall) -> None:
        """Later tokens see a further copy of those slots that holds zeros, and not the slots themselves."""
        query, key = call.positions()
        copy_mask = call.mask[..., start:end].masked_fill(query < end, torch.finfo(call.mask.dtype).min)
        call.hide((query >= end) & (key >= start) & (key < end))
        call.mask = torch.cat([call.mask, copy_mask], -1)
        call.key = torch.cat([call.key, torch.zeros_like(call.key[:, :, start:end])], 2)
        call.value = torch.cat([call.value, torch.zeros_like(call.value[:, :, start:end])], 2)

    for end in scene.onsets:
        look_at = "how the cache is passed from one prefill chunk to the next"
        commit = editing(scene, partial(chunked, end))
        yield Recipe(
            "cache",
            "forgets earlier keys and values every {value} tokens",
            look_at,
            commit,
            value=end,
            layer=scene.layer,
        )
        for start in sorted({max(end - size, 0) for size in _CACHE_BLOCKS}) if scene.layer is None else ():
            does = f"finds zeros in the cache at positions {start} to {end - 1}"
            yield Recipe(
                "cache",
                does,
                "the block table, and where that block is written",
                editing(scene, partial(zeroed, start, end)),
            )


def shared_heads(scene: Scene) -> Recipes:
    if not can_edit(scene):
        return
    shared = scene.anatomy.setting("num_key_value_heads") or scene.anatomy.heads
    if not 1 < shared < scene.anatomy.heads:
        yield NotTried("how heads share keys and values", "the model has no groups of heads")
        return

    def tiled(call: AttentionCall) -> None:
        copies = call.query.shape[1] // call.key.shape[1]
        call.key, call.value = call.key.repeat(1, copies, 1, 1), call.value.repeat(1, copies, 1, 1)

    def first_only(call: AttentionCall) -> None:
        call.key, call.value = call.key[:, :1], call.value[:, :1]

    look_at = "how keys and values are repeated for the query heads: each in turn (repeat_interleave), not tiled"
    yield Recipe(
        "kv-heads",
        "gives the query heads their keys and values in rotation",
        look_at,
        editing(scene, tiled),
        layer=scene.layer,
    )
    if scene.layer is None:
        yield Recipe(
            "kv-heads", "gives every query head the first keys and values", look_at, editing(scene, first_only)
        )
