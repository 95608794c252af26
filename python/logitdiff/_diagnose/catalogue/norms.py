"""Mistakes in normalisation."""

from __future__ import annotations

import inspect
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from ..._settings.keys import Role
from ..edits import ModelEdits, skip_modules
from ..mistakes import Entries, FreeParameter, KnownMistake, NotTried, Scope, format_number
from ..model_parts import EPSILON_ATTRIBUTES, is_norm
from .settings import key_of

_USUAL_EPSILONS = (1e-12, 1e-8, 1e-6, 1e-5, 1e-3)
_LOOK_AT_OFFSET = "whether the checkpoint stores the norms' weights as they are, or minus one"


def _norms(scope: Scope) -> list[nn.Module]:
    norms = []
    for block in scope.blocks:
        norms += block.norms
    return norms + scope.parts.outer_norms if scope.layer is None else norms


def _has_weight(norm: nn.Module) -> bool:
    return getattr(norm, "weight", None) is not None


def _adds_one(norm: nn.Module) -> bool:
    """As Gemma's do. It is read from the code, since a streamed model has no values at hand."""
    try:
        return re.search(r"\b1(\.0)? \+ self\.weight|self\.weight\S* \+ 1\b", inspect.getsource(type(norm))) is not None
    except (OSError, TypeError):
        return False


def epsilon(scope: Scope) -> Entries:
    attributes = _epsilons_of(_norms(scope))
    if not attributes:
        yield NotTried("the norms' epsilon", "no norm of the model has one")
        return
    yield replace(_wrong_epsilon(attributes, "its norms", scope), setting=_key_of_all(attributes, scope))


def _epsilons_of(norms: list[nn.Module]) -> list[tuple[nn.Module, str]]:
    return [(norm, name) for norm in norms for name in EPSILON_ATTRIBUTES if hasattr(norm, name)]


def _wrong_epsilon(attributes: list[tuple[nn.Module, str]], where: str, scope: Scope) -> KnownMistake:
    # torch's own RMSNorm takes None to mean the epsilon of the dtype.
    correct = list(dict.fromkeys(getattr(*attribute) or torch.finfo(torch.float32).eps for attribute in attributes))
    usual = [*_USUAL_EPSILONS, 10 * correct[0]] if scope.layer is None else []
    return KnownMistake(
        "norm",
        f"uses an epsilon of {{value}} in {where}, and the model's is " + " and ".join(map(format_number, correct)),
        "where the port gets the epsilon of those norms from",
        partial(_set_epsilons, attributes),
        FreeParameter(correct[0] if len(correct) == 1 else None, usual, step_factor=2),
        layer=scope.layer,
    )


def _key_of_all(attributes: list[tuple[nn.Module, str]], scope: Scope) -> str | None:
    """The key that every one of these epsilons comes from, if there is one."""
    if not (scope.configuration and scope.is_whole_model and (place := scope.configuration.only_key(Role.EPSILON))):
        return None
    set_by_it = {(own.module, own.name) for own in scope.configuration.differences(place, "0.5") or () if not own.owner}
    return key_of(place) if set_by_it == {(scope.parts.name(norm), name) for norm, name in attributes} else None


def of_one_kind(scope: Scope) -> Entries:
    """A port often builds the norms inside attention, or a gated one, apart from the others."""
    everywhere = _norms(scope)
    for where, norms in _kinds_of_norms(scope).items():
        if len(norms) < len(everywhere):
            if attributes := _epsilons_of(norms):
                yield _wrong_epsilon(attributes, where, scope)
            yield from _offsets(list(filter(_has_weight, norms)), f"the weights of {where}")
            if all(len(inspect.signature(norm.forward).parameters) == 1 for norm in norms):
                yield KnownMistake(
                    "norm", f"leaves out {where}", "whether those norms are built", partial(skip_modules, norms)
                )


def _kinds_of_norms(scope: Scope) -> dict[str, list[nn.Module]]:
    """By their own name, by the module that holds them, and by class. The keys are what a report calls them."""
    by_role: dict[str, list[nn.Module]] = defaultdict(list)
    for block in scope.blocks:
        for role, module in block.module.named_modules():
            if is_norm(module):
                by_role[role].append(module)
    kinds = dict(by_role)
    for holder in dict.fromkeys(role.rpartition(".")[0] for role in by_role):
        roles = [role for role in by_role if role.rpartition(".")[0] == holder]
        kinds[" and ".join(roles)] = [norm for role in roles for norm in by_role[role]]
    in_blocks = [norm for norms in by_role.values() for norm in norms]
    for kind in dict.fromkeys(map(type, in_blocks)):
        kinds[f"every {kind.__name__} in its blocks"] = [norm for norm in in_blocks if type(norm) is kind]
        kinds[f"every {kind.__name__}"] = [norm for norm in _norms(scope) if type(norm) is kind]
    # The first name for the same norms is the plainest.
    names: dict[frozenset[nn.Module], str] = {}
    for name, norms in kinds.items():
        names.setdefault(frozenset(norms), name)
    return {name: kinds[name] for name in names.values()}


def _offsets(norms: list[nn.Module], weights: str) -> Entries:
    if len(ways := set(map(_adds_one, norms))) == 1:
        words = ("adds one twice to", "does not add one to") if ways == {True} else ("adds one to", "takes one from")
        for verb, offset in zip(words, (1, -1), strict=True):
            yield KnownMistake("norm", f"{verb} {weights}", _LOOK_AT_OFFSET, partial(_add_to_weights, norms, offset))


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
    yield from _offsets(norms, "the norms' weights")

    look_at = "whether the model has LayerNorm or RMSNorm"
    if all(isinstance(norm, nn.LayerNorm) for norm in norms):
        yield KnownMistake("norm", "does not subtract the mean in its norms", look_at, partial(_as_rms_norms, norms))
    elif all("RMS" in type(norm).__name__ for norm in norms):
        yield KnownMistake("norm", "subtracts the mean in its norms", look_at, partial(_as_layer_norms, norms))


def final_norm(scope: Scope) -> Entries:
    look_at = "the norms outside the blocks"
    for norm in scope.parts.outer_norms:
        name = scope.parts.name(norm)
        yield KnownMistake("norm", f"leaves out {name}", look_at, partial(skip_modules, [norm]), tensor=name)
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
    initial = 0 if _adds_one(norm) else 1
    edits.change_weight(norm.weight, lambda weight: torch.full_like(weight, initial))


def _add_to_weights(norms: list[nn.Module], offset: int, edits: ModelEdits) -> None:
    for norm in norms:
        edits.change_weight(norm.weight, lambda weight: weight + offset)


def _as_layer_norms(rms_norms: list[nn.Module], edits: ModelEdits) -> None:
    for norm in rms_norms:
        edits.change_input(norm, lambda x: x - x.mean(-1, keepdim=True))


def _as_rms_norms(layer_norms: list[nn.Module], edits: ModelEdits) -> None:
    for norm in layer_norms:
        edits.replace_forward(norm, partial(_rms_norm, norm))


def _rms_norm(layer_norm: nn.Module, x: Tensor) -> Tensor:
    scaled = nn.functional.rms_norm(x, layer_norm.normalized_shape, layer_norm.weight, layer_norm.eps)
    return scaled if layer_norm.bias is None else scaled + layer_norm.bias
