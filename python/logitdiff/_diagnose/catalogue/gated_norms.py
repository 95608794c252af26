"""Mistakes in the norm at the end of a recurrent layer, which also multiplies by a gate.

Families differ in three choices, and a port often takes another family's. The model's own choices are read from what
its norm computes, so that no family has to be known.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import torch
from torch import Tensor, nn

from ..edits import DoesNotApplyError, ModelEdits
from ..mistakes import Entries, KnownMistake, Scope
from ..model_parts import epsilon_of, is_norm

# A form is the model's if it gives the norm's output to within this share, which allows for the rounding of bf16.
_SAME_OUTPUT = 0.02


@dataclass(frozen=True)
class _Form:
    is_grouped: bool
    gates_first: bool
    gates_by_silu: bool


# The choice, the value that the port has for it, and what the port then does.
_MISTAKES = [
    ("is_grouped", False, "normalises all groups together in its gated norms, and the model each group by itself"),
    ("is_grouped", True, "normalises each group by itself in its gated norms, and the model all groups together"),
    ("gates_first", False, "applies the gate after its gated norms, and the model before them"),
    ("gates_first", True, "applies the gate before its gated norms, and the model after them"),
    ("gates_by_silu", False, "has a sigmoid in its gated norms, and the model SiLU"),
    ("gates_by_silu", True, "has SiLU in its gated norms, and the model a sigmoid"),
]


def forms(scope: Scope) -> Entries:
    # Each norm, with the number of groups of its layer.
    norms: dict[nn.Module, int] = {}
    for mixer in scope.mixers:
        for module in mixer.children():
            if is_norm(module) and len(inspect.signature(module.forward).parameters) == 2:
                norms[module] = getattr(mixer, "n_groups", 1)
    if not norms:
        return
    look_at = "the norm before the recurrent layer's output projection: its groups, and its gate"
    for choice, wrong, does in _MISTAKES:
        if choice != "is_grouped" or max(norms.values()) > 1:
            yield KnownMistake("norm", does, look_at, partial(_choose, norms, choice, wrong))


def _choose(norms: dict[nn.Module, int], choice: str, wrong: bool, edits: ModelEdits) -> None:
    own_forms: dict[nn.Module, _Form] = {}

    def forward(norm: nn.Module, correct_forward: Callable[..., Tensor], states: Tensor, gate: Tensor) -> Tensor:
        correct = correct_forward(states, gate)
        compute = partial(_gated_norm, norm, norms[norm], states, gate)
        if norm not in own_forms:
            own_forms[norm] = _form_of(correct, compute)
        form = own_forms[norm]
        if getattr(form, choice) == wrong:
            raise DoesNotApplyError
        return compute(replace(form, **{choice: wrong})).to(correct.dtype)

    for norm in norms:
        edits.replace_forward(norm, partial(forward, norm, norm.forward))


def _form_of(output: Tensor, compute: Callable[[_Form], Tensor]) -> _Form:
    errors = {}
    for choices in product((False, True), repeat=3):
        form = _Form(*choices)
        errors[form] = float((compute(form) - output).detach().norm() / output.detach().float().norm())
    closest = min(errors, key=errors.__getitem__)
    if not errors[closest] < _SAME_OUTPUT:
        raise DoesNotApplyError
    return closest


def _gated_norm(norm: nn.Module, groups: int, states: Tensor, gate: Tensor, form: _Form) -> Tensor:
    factors = nn.functional.silu(gate.float()) if form.gates_by_silu else torch.sigmoid(gate.float())
    states = states.float() * factors if form.gates_first else states.float()
    by_group = states.unflatten(-1, (groups if form.is_grouped else 1, -1))
    normalised = by_group * torch.rsqrt(by_group.square().mean(-1, keepdim=True) + epsilon_of(norm))
    output = norm.weight * normalised.flatten(-2)
    return output if form.gates_first else output * factors
