"""Mistakes in rotary position embeddings."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._settings.keys import Role
from ..attention import AttentionCall, is_editable
from ..edits import Change, DoesNotApplyError, ModelEdits
from ..mistakes import Entries, FreeParameter, KnownMistake, NotTried, Scope, format_number
from .attention import can_edit_attention
from .settings import only_key

_USUAL_BASES = (1e4, 1e5, 5e5, 1e6)

# Takes queries or keys, and the cosine and sine of each pair of channels. Gives them rotated.
Rotation = Callable[[Tensor, Tensor, Tensor], Tensor]


def frequencies(scope: Scope) -> Entries:
    rotaries = [rotary for rotary in scope.parts.rotaries if _rope_settings(getattr(rotary, "config", None))]
    if not rotaries:
        yield NotTried("RoPE", "the model has no rotary embedding of transformers")
        return
    all_settings = _rope_settings(rotaries[0].config)

    bases = sorted({float(settings["rope_theta"]) for settings in all_settings})
    yield KnownMistake(
        "rope",
        "uses a RoPE base of {value}, and the model's is " + " and ".join(map(format_number, bases)),
        "where the port reads rope_theta from the configuration",
        partial(_set_setting, rotaries, "rope_theta"),
        FreeParameter(bases[0] if len(bases) == 1 else None, [*_USUAL_BASES, *bases], step_factor=1.2),
        setting=only_key(scope, Role.ROPE_BASE) if len(bases) == 1 else None,
    )
    if any(settings.get("rope_type", "default") != "default" for settings in all_settings):
        unscaled = partial(_set_setting, rotaries, "rope_type", value="default")
        yield KnownMistake("rope", "ignores the model's RoPE scaling", "where the port reads rope_scaling", unscaled)
    yield KnownMistake(
        "rope",
        "scales RoPE linearly by {value}, dividing every position by that",
        "rope_scaling and its factor",
        _divide_frequencies,
        FreeParameter(1.0, (2, 4, 8, 0.5), step_factor=1.02),
    )

    correct_share = min(settings.get("partial_rotary_factor", 1.0) for settings in all_settings)
    if correct_share < 1:
        for share in sorted({0.25, 0.5, 1.0} - {correct_share}):
            yield KnownMistake(
                "rope",
                f"rotates {share:.0%} of each head, and the model {correct_share:.0%}",
                "partial_rotary_factor or rotary_pct",
                partial(_set_setting, rotaries, "partial_rotary_factor", value=share),
                value=share,
            )


def _rope_settings(config: Any) -> list[dict[str, Any]]:
    """The dicts of a configuration that hold a base: one, or one for each kind of layer."""
    parameters = getattr(config, "rope_parameters", None) or {}
    return [each for each in (parameters, *parameters.values()) if isinstance(each, dict) and "rope_theta" in each]


def _set_setting(rotaries: list[nn.Module], name: str, edits: ModelEdits, value: Any) -> None:
    """A rotary embedding reads its settings only when it is built, so a new one is built to stand in for it."""
    for rotary in rotaries:
        config = copy.deepcopy(rotary.config)
        for settings in _rope_settings(config):
            settings[name] = value
        rebuilt = type(rotary)(config).to(next(rotary.buffers()).device)
        edits.replace_forward(rotary, rebuilt.forward)


def _change_frequencies(edits: ModelEdits, change: Change) -> None:
    for rotary in edits.parts.rotaries:
        # Another mistake may have put a rebuilt module in its place.
        in_use = rotary.forward.__self__
        for name, buffer in in_use.named_buffers():
            if name.endswith("inv_freq"):
                edits.change_weight(buffer, change)


def _divide_frequencies(edits: ModelEdits, factor: float) -> None:
    _change_frequencies(edits, lambda frequencies: frequencies / factor)


def angles(scope: Scope) -> Entries:
    """The port holds in 16 bits what must stay in fp32."""
    rotaries = [rotary for rotary in scope.parts.rotaries if hasattr(rotary, "inv_freq")]
    if not rotaries:
        return
    look_at = "RoPE's frequencies and angles, which must stay in fp32 when the model is cast"
    for name, dtype in (("bf16", torch.bfloat16), ("fp16", torch.float16)):
        yield KnownMistake("rope", f"rounds RoPE's angles to {name}", look_at, partial(_round_angles, rotaries, dtype))
        yield KnownMistake("rope", f"rounds RoPE's frequencies to {name}", look_at, partial(_round_frequencies, dtype))
        does = f"computes RoPE's frequencies and angles in {name}"
        yield KnownMistake("rope", does, look_at, partial(_round_frequencies_and_angles, rotaries, dtype))


def _round_angles(rotaries: list[nn.Module], dtype: torch.dtype, edits: ModelEdits) -> None:
    def recompute(rotary: nn.Module, arguments: tuple[Tensor, ...], named: dict[str, Tensor], output: Any) -> Any:
        if not isinstance(output, tuple):
            raise DoesNotApplyError
        correct_cos = output[0]
        positions = named["position_ids"] if "position_ids" in named else arguments[1]
        # Text has the same position on each axis that a picture would have.
        positions = positions[-1] if positions.ndim > 2 else positions
        exact = positions[..., None].float() * rotary.inv_freq.float()
        copies, scale = correct_cos.shape[-1] // exact.shape[-1], getattr(rotary, "attention_scaling", 1.0)
        # A table holds each angle in both halves, or for two neighbours.
        for spread in (
            partial(Tensor.repeat, repeats=(1, 1, copies)),
            partial(torch.repeat_interleave, repeats=copies, dim=-1),
        ):
            angles = spread(exact)
            if angles.shape == correct_cos.shape and torch.allclose(
                angles.cos() * scale, correct_cos.float(), atol=0.02
            ):
                rounded = angles.to(dtype).float()
                return (rounded.cos() * scale).to(correct_cos.dtype), (rounded.sin() * scale).to(correct_cos.dtype)
        raise DoesNotApplyError

    for rotary in rotaries:
        edits.enter_context(rotary.register_forward_hook(recompute, with_kwargs=True))


def _round_frequencies(dtype: torch.dtype, edits: ModelEdits) -> None:
    _change_frequencies(edits, lambda frequencies: frequencies.to(dtype).to(frequencies.dtype))


def _round_frequencies_and_angles(rotaries: list[nn.Module], dtype: torch.dtype, edits: ModelEdits) -> None:
    _round_frequencies(dtype, edits)
    _round_angles(rotaries, dtype, edits)


def layouts(scope: Scope) -> Entries:
    """The port rotates other pairs of channels, or none."""
    # Latent attention rotates the end of each head, in a layout that is a setting.
    if not scope.parts.rotaries or not can_edit_attention(scope) or scope.parts.setting("qk_rope_head_dim"):
        return
    pairing = "whether RoPE pairs neighbours or halves, and whether Q and K were permuted for it in conversion"
    rotations: list[tuple[str, str, Rotation]] = [
        ("rotates neighbouring channels together, and the model does not", pairing, _rotate_neighbours),
        ("does not apply RoPE", "where RoPE is applied to Q and K", _do_not_rotate),
    ]
    if scope.layer is None:
        rotations += [
            ("rotates the two halves of each head together, and the model does not", pairing, _rotate_halves),
            ("permutes Q and K for RoPE once too often", pairing, _permute_and_rotate_halves),
            ("rotates the wrong way", "the sign in rotate_half", _rotate_halves_backwards),
        ]
    for does, look_at, rotate in rotations:
        yield KnownMistake("rope", does, look_at, partial(_replace_rotation, scope, rotate), layer=scope.layer)


def _replace_rotation(scope: Scope, rotate: Rotation, edits: ModelEdits) -> None:
    """The model's own rotation is out of a hook's reach. So it gets angles of zero, and ours is applied after it."""
    # Those of the attention module that is running.
    cos_and_sin: list[Tensor] = []

    def keep_and_zero_angles(_module: nn.Module, arguments: Any, named: dict[str, Any]) -> Any:
        if not isinstance(named.get("position_embeddings"), tuple):
            raise DoesNotApplyError
        cos, sin = named["position_embeddings"]
        cos_and_sin[:] = [cos, sin]
        return arguments, named | {"position_embeddings": (torch.ones_like(cos), torch.zeros_like(sin))}

    def rotate_queries_and_keys(call: AttentionCall) -> None:
        call.query = _rotate_leading_channels(rotate, call.query, *cos_and_sin)
        call.key = _rotate_leading_channels(rotate, call.key, *cos_and_sin)

    for block in scope.blocks:
        if block.attention is not None and is_editable(block.attention):
            edits.enter_context(block.attention.register_forward_pre_hook(keep_and_zero_angles, with_kwargs=True))
            edits.edit_attention([block], rotate_queries_and_keys)


def _rotate_leading_channels(rotate: Rotation, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The tables may cover only a part of each head. They hold each angle twice, so their first half is enough."""
    width = cos.shape[-1]
    rotated = rotate(x[..., :width], cos[:, None, :, : width // 2], sin[:, None, :, : width // 2])
    return torch.cat([rotated, x[..., width:]], -1)


def _rotate_pairs(first: Tensor, second: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The order of the channels that come out does not matter, as long as queries and keys share it."""
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def _rotate_halves(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return _rotate_pairs(first, second, cos, sin)


def _rotate_halves_backwards(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return _rotate_halves(x, cos, -sin)


def _rotate_neighbours(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return _rotate_pairs(x[..., 0::2], x[..., 1::2], cos, sin)


def _permute_and_rotate_halves(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    interleaved = torch.stack(x.chunk(2, -1), -1).flatten(-2)
    return _rotate_halves(interleaved, cos, sin)


def _do_not_rotate(x: Tensor, _cos: Tensor, _sin: Tensor) -> Tensor:
    return x
