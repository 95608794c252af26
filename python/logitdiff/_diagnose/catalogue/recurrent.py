"""Mistakes in a recurrent or linear-attention layer, such as Mamba's or a gated delta net."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..edits import ModelEdits, change_weights
from ..exchange import Replacement, exchange_functions
from ..mistakes import Entries, FreeParameter, KnownMistake, Scope, format_number
from ..model_parts import is_norm

# transformers has this number in its code for every delta net, and no key of the configuration sets it.
_L2_EPSILON = 1e-6


def _exchange_in_mixers(scope: Scope, replacements: dict[str, Replacement], edits: ModelEdits) -> None:
    """A mixer's norms call the same functions as its own steps do, and are left alone."""
    mixers = scope.mixers
    norms = [module for mixer in mixers for module in mixer.children() if is_norm(module)]
    exchange_functions(mixers, replacements, edits, spared=norms)


def steps(scope: Scope) -> Entries:
    if not scope.mixers:
        return
    yield KnownMistake(
        "kv-heads",
        "gives the value heads of its recurrent layers their keys in rotation",
        "how heads or groups are repeated: each in turn (repeat_interleave), not tiled",
        partial(_exchange_in_mixers, scope, {"repeat_interleave": _tiled}),
        layer=scope.layer,
    )
    yield KnownMistake(
        "state",
        "leaves out the softplus on its time step",
        "how the decay is made",
        partial(_exchange_in_mixers, scope, {"softplus": _unchanged}),
        layer=scope.layer,
    )


def _tiled(values: Tensor, repeats: int, dim: int, **_: Any) -> Tensor:
    counts = [1] * values.ndim
    counts[dim] = repeats
    return values.repeat(counts)


def _unchanged(values: Tensor, *_: Any, **_named: Any) -> Tensor:
    return values


def convolution(scope: Scope) -> Entries:
    convolutions = [own for mixer in scope.mixers for own in mixer.children() if isinstance(own, nn.Conv1d)]
    if not convolutions:
        return
    yield KnownMistake(
        "state",
        "has the taps of its short convolution in reverse",
        "which end of the convolution's weight meets the newest token",
        partial(change_weights, [own.weight for own in convolutions], lambda taps: taps.flip(-1)),
    )
    does = "leaves out the SiLU after its short convolution"
    yield KnownMistake("state", does, "the convolution's activation", partial(_lose_silu_after_convolution, scope))


def _lose_silu_after_convolution(scope: Scope, edits: ModelEdits) -> None:
    # A layer has other SiLUs too, as on its gate.
    has_just_convolved = False

    def note_convolution(*_: Any, **_named: Any) -> None:
        nonlocal has_just_convolved
        has_just_convolved = True

    def silu(values: Tensor, *_: Any, **_named: Any) -> Tensor | None:
        nonlocal has_just_convolved
        is_skipped, has_just_convolved = has_just_convolved, False
        return values if is_skipped else None

    exchange_functions(scope.mixers, {"conv1d": note_convolution, "silu": silu}, edits)


def l2_norms(scope: Scope) -> Entries:
    """A delta net brings its queries and keys to a length of one, in a step that is no module."""
    if not scope.mixers:
        return
    look_at = "the L2 norm of Q and K. An RMSNorm in its place has an epsilon that is larger by the head's size"
    yield KnownMistake(
        "norm",
        "leaves out the L2 norm of Q and K in its recurrent layers",
        look_at,
        partial(_exchange_in_mixers, scope, {"rsqrt": torch.ones_like, "sqrt": torch.ones_like}),
    )
    head_size = scope.parts.setting("linear_key_head_dim") or getattr(scope.mixers[0], "head_dim", 1)
    yield KnownMistake(
        "norm",
        f"uses an epsilon of {{value}} in the L2 norm of Q and K, and the model's is {format_number(_L2_EPSILON)}",
        look_at,
        partial(_set_l2_epsilon, scope),
        FreeParameter(_L2_EPSILON, (1e-12, 1e-5, head_size * _L2_EPSILON), step_factor=2),
    )


def _set_l2_epsilon(scope: Scope, edits: ModelEdits, epsilon: float) -> None:
    def add(sums: Tensor, other: Any, **_: Any) -> Tensor | None:
        return sums + epsilon if isinstance(other, float) and other == _L2_EPSILON else None

    _exchange_in_mixers(scope, {"add": add}, edits)
