"""Mistakes in normalisation."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor, nn

from ..edits import ModelEdits
from ..mistakes import Entries, FreeParameter, KnownMistake, NotTried, Scope, format_number

_EPSILON_ATTRIBUTES = ("variance_epsilon", "eps", "epsilon")
_USUAL_EPSILONS = (1e-12, 1e-8, 1e-6, 1e-5, 1e-3)
_LOOK_AT_OFFSET = "whether the checkpoint stores the norms' weights as they are, or minus one"


def _norms(scope: Scope) -> list[nn.Module]:
    norms = []
    for block in scope.blocks:
        norms += block.norms
    return norms + scope.parts.outer_norms if scope.layer is None else norms


def _has_weight(norm: nn.Module) -> bool:
    return getattr(norm, "weight", None) is not None


def epsilon(scope: Scope) -> Entries:
    attributes = []
    for norm in _norms(scope):
        attributes += [(norm, name) for name in _EPSILON_ATTRIBUTES if hasattr(norm, name)]
    if not attributes:
        yield NotTried("the norms' epsilon", "no norm of the model has one")
        return

    # torch's own RMSNorm takes None to mean the epsilon of the dtype.
    correct = getattr(*attributes[0]) or torch.finfo(torch.float32).eps
    yield KnownMistake(
        "norm",
        "uses an epsilon of {value} in its norms, and the model's is " + format_number(correct),
        "where the port reads the norms' epsilon from the configuration",
        partial(_set_epsilons, attributes),
        FreeParameter(correct, _USUAL_EPSILONS if scope.layer is None else (), step_factor=2),
        layer=scope.layer,
    )


def _set_epsilons(attributes: list[tuple[nn.Module, str]], edits: ModelEdits, value: float) -> None:
    for norm, name in attributes:
        edits.set_attribute(norm, name, value)


def forms(scope: Scope) -> Entries:
    """The port computes another kind of norm, or has a norm's weight wrong."""
    norms = [norm for norm in _norms(scope) if _has_weight(norm)]
    if scope.layer is not None:
        for norm in norms:
            tensor = scope.parts.name(norm.weight)
            add_one = partial(_add_to_weights, [norm], 1)
            does = f"adds one to {tensor}"
            yield KnownMistake("norm", does, _LOOK_AT_OFFSET, add_one, layer=scope.layer, tensor=tensor)
            yield _weight_not_loaded(scope, norm)
    elif norms:
        yield from _forms_of_all_norms(scope, norms)


def _forms_of_all_norms(scope: Scope, norms: list[nn.Module]) -> Entries:
    for does, offset in (("adds one to the norms' weights", 1), ("does not add one to the norms' weights", -1)):
        yield KnownMistake("norm", does, _LOOK_AT_OFFSET, partial(_add_to_weights, norms, offset))

    look_at = "whether the model has LayerNorm or RMSNorm"
    if isinstance(norms[0], nn.LayerNorm):
        yield KnownMistake("norm", "does not subtract the mean in its norms", look_at, partial(_as_rms_norms, norms))
    else:
        yield KnownMistake("norm", "subtracts the mean in its norms", look_at, partial(_as_layer_norms, norms))

    in_attention = []
    for block in scope.blocks:
        if block.attention is not None:
            in_attention += [module for module in block.attention.modules() if module in norms]
    if in_attention:
        does = "does not normalise queries and keys"
        yield KnownMistake("norm", does, "q_norm and k_norm", partial(_skip, in_attention))


def final_norm(scope: Scope) -> Entries:
    look_at = "the norms outside the blocks"
    for norm in scope.parts.outer_norms:
        name = scope.parts.name(norm)
        yield KnownMistake("norm", f"leaves out {name}", look_at, partial(_skip, [norm]), tensor=name)
        if _has_weight(norm):
            yield _weight_not_loaded(scope, norm)


def _weight_not_loaded(scope: Scope, norm: nn.Module) -> KnownMistake:
    tensor = scope.parts.name(norm.weight)
    return KnownMistake(
        "weights",
        f"has not loaded {tensor}",
        "the names of the norms' weights in conversion",
        partial(_reset_weight, norm),
        layer=scope.layer,
        tensor=tensor,
    )


def _reset_weight(norm: nn.Module, edits: ModelEdits) -> None:
    # Gemma's norms add one to their weight, so there a weight that was never loaded is zero.
    initial = 0 if "Gemma" in type(norm).__name__ else 1
    edits.change_weight(norm.weight, lambda weight: torch.full_like(weight, initial))


def _add_to_weights(norms: list[nn.Module], offset: int, edits: ModelEdits) -> None:
    for norm in norms:
        edits.change_weight(norm.weight, lambda weight: weight + offset)


def _skip(norms: list[nn.Module], edits: ModelEdits) -> None:
    for norm in norms:
        edits.replace_forward(norm, lambda x: x)


def _as_layer_norms(rms_norms: list[nn.Module], edits: ModelEdits) -> None:
    for norm in rms_norms:
        edits.change_input(norm, lambda x: x - x.mean(-1, keepdim=True))


def _as_rms_norms(layer_norms: list[nn.Module], edits: ModelEdits) -> None:
    for norm in layer_norms:
        edits.replace_forward(norm, partial(_rms_norm, norm))


def _rms_norm(layer_norm: nn.Module, x: Tensor) -> Tensor:
    scaled = nn.functional.rms_norm(x, layer_norm.normalized_shape, layer_norm.weight, layer_norm.eps)
    return scaled if layer_norm.bias is None else scaled + layer_norm.bias
