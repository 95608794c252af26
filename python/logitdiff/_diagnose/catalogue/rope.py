"""Mistakes in rotary position embeddings."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..attention import AttentionCall
from ..recipes import NotTried, Number, Recipe, Recipes, Scene, show
from ..replay import Replay
from .attention import can_edit

_USUAL_BASES = (1e4, 1e5, 5e5, 1e6)


def frequencies(scene: Scene) -> Recipes:
    rotaries = [rotary for rotary in scene.anatomy.rotaries if _settings(getattr(rotary, "config", None))]
    if not rotaries:
        yield NotTried("RoPE", "the model has no rotary embedding of transformers")
        return

    def rebuilt(replay: Replay, **changes: Any) -> None:
        for rotary in rotaries:
            config = copy.deepcopy(rotary.config)
            for settings in _settings(config):
                settings.update(changes)
            replay.instead(rotary, type(rotary)(config).to(next(rotary.buffers()).device).forward)

    settings = _settings(rotaries[0].config)
    bases = sorted({float(each["rope_theta"]) for each in settings})
    yield Recipe(
        "rope",
        "uses a RoPE base of {value}, and the model's is " + " and ".join(map(show, bases)),
        "where the port reads rope_theta from the configuration",
        lambda replay, base: rebuilt(replay, rope_theta=base),
        Number(bases[0] if len(bases) == 1 else None, [*_USUAL_BASES, *bases], nudge=1.2),
    )
    if any(each.get("rope_type", "default") != "default" for each in settings):
        yield Recipe(
            "rope",
            "ignores the model's RoPE scaling",
            "where the port reads rope_scaling",
            partial(rebuilt, rope_type="default"),
        )
    yield Recipe(
        "rope",
        "scales RoPE linearly by {value}, dividing every position by that",
        "rope_scaling and its factor",
        lambda replay, factor: _change_frequencies(replay, lambda frequencies: frequencies / factor),
        Number(1.0, (2, 4, 8), nudge=1.02),
    )
    own_share = min(each.get("partial_rotary_factor", 1.0) for each in settings)
    for share in sorted({0.25, 0.5, 1.0} - {own_share}) if own_share < 1 else ():
        yield Recipe(
            "rope",
            f"rotates {share:.0%} of each head, and the model {own_share:.0%}",
            "partial_rotary_factor or rotary_pct",
            partial(rebuilt, partial_rotary_factor=share),
            value=share,
        )


def _settings(config: Any) -> list[dict[str, Any]]:
    """The dicts that hold a base: one, or one for each kind of layer."""
    parameters = getattr(config, "rope_parameters", None) or {}
    return [each for each in (parameters, *parameters.values()) if isinstance(each, dict) and "rope_theta" in each]


def _change_frequencies(replay: Replay, change: Callable[[Tensor], Tensor]) -> None:
    for rotary in replay.anatomy.rotaries:
        # Another mistake may have put a new module's `forward` in its place.
        for name, buffer in rotary.forward.__self__.named_buffers():
            if name.endswith("inv_freq"):
                replay.weight(buffer, change(buffer.data))


def angles(scene: Scene) -> Recipes:
    rotaries = [rotary for rotary in scene.anatomy.rotaries if hasattr(rotary, "inv_freq")]
    if not rotaries:
        return

    def rounded_angles(dtype: torch.dtype, replay: Replay) -> None:
        def hook(rotary: nn.Module, given: tuple[Tensor, ...], named: dict[str, Tensor], output: Any) -> Any:
            positions = named["position_ids"] if "position_ids" in named else given[1]
            halves = (positions[..., None].float() * rotary.inv_freq.float()).to(dtype).float()
            whole = halves.repeat(1, 1, output[0].shape[-1] // halves.shape[-1])
            size = getattr(rotary, "attention_scaling", 1.0)
            return (whole.cos() * size).to(output[0].dtype), (whole.sin() * size).to(output[0].dtype)

        for rotary in rotaries:
            replay.enter_context(rotary.register_forward_hook(hook, with_kwargs=True))

    def rounded_frequencies(dtype: torch.dtype, replay: Replay) -> None:
        _change_frequencies(replay, lambda frequencies: frequencies.to(dtype).to(frequencies.dtype))

    def both(dtype: torch.dtype, replay: Replay) -> None:
        rounded_frequencies(dtype, replay)
        rounded_angles(dtype, replay)

    for name, dtype in (("bf16", torch.bfloat16), ("fp16", torch.float16)):
        look_at = "RoPE's frequencies and angles, which must stay in fp32 when the model is cast"
        yield Recipe("rope", f"rounds RoPE's angles to {name}", look_at, partial(rounded_angles, dtype))
        yield Recipe("rope", f"rounds RoPE's frequencies to {name}", look_at, partial(rounded_frequencies, dtype))
        yield Recipe("rope", f"computes RoPE's frequencies and angles in {name}", look_at, partial(both, dtype))


def layouts(scene: Scene) -> Recipes:
    if not scene.anatomy.rotaries or not can_edit(scene):
        return
    pairing = "whether RoPE pairs neighbours or halves, and whether Q and K were permuted for it in conversion"
    layouts: dict[str, tuple[Callable[[Tensor, Tensor, Tensor], Tensor], str]] = {
        "rotates neighbouring channels together, and the model does not": (_neighbours, pairing),
        "does not apply RoPE": (lambda x, _cos, _sin: x, "where RoPE is applied to Q and K"),
    }
    if scene.layer is None:
        layouts["rotates the two halves of each head together, and the model does not"] = (_halves, pairing)
        layouts["permutes Q and K for RoPE once too often"] = (_permuted_again, pairing)
        layouts["rotates the wrong way"] = (lambda x, cos, sin: _halves(x, cos, -sin), "the sign in rotate_half")
    for does, (rotate, look_at) in layouts.items():
        yield Recipe("rope", does, look_at, partial(_own_rotation, scene, rotate), layer=scene.layer)


def _own_rotation(scene: Scene, rotate: Callable[[Tensor, Tensor, Tensor], Tensor], replay: Replay) -> None:
    """Gives the model a rotation by zero, and rotates the queries and keys that come of it."""
    tables: list[Tensor] = []

    def withhold(_module: nn.Module, given: Any, named: dict[str, Any]) -> Any:
        cos, sin = tables[:] = named["position_embeddings"]
        return given, named | {"position_embeddings": (torch.ones_like(cos), torch.zeros_like(sin))}

    def edit(call: AttentionCall) -> None:
        width = tables[0].shape[-1]
        cos, sin = (table[:, None, :, : width // 2] for table in tables)
        call.query, call.key = (
            torch.cat([rotate(x[..., :width], cos, sin), x[..., width:]], -1) for x in (call.query, call.key)
        )

    blocks = [block for block in scene.anatomy.scope(scene.layer) if block.attention is not None]
    for attention in (block.attention for block in blocks if block.attention is not None):
        replay.enter_context(attention.register_forward_pre_hook(withhold, with_kwargs=True))
    replay.attention(blocks, edit)


def _rotated(first: Tensor, second: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The order of the channels that come out does not matter, as long as queries and keys share it."""
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def _halves(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return _rotated(first, second, cos, sin)


def _neighbours(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return _rotated(x[..., 0::2], x[..., 1::2], cos, sin)


def _permuted_again(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return _halves(torch.stack(x.chunk(2, -1), -1).flatten(-2), cos, sin)
