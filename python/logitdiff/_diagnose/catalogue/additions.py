"""Mistakes in what newer families add to a plain block: gates, shared experts, norms of Q and K, or their own GLU.

A port that starts from an older family's code lacks these, or has them in the older form.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ..._hooks import child
from ..attention import AttentionCall, is_editable
from ..edits import DoesNotApplyError, ModelEdits, scale_outputs, skip_modules
from ..exchange import exchange_functions
from ..mistakes import Entries, KnownMistake, Scope
from ..model_parts import Block

_SHARED_EXPERT = re.compile(r"shared_(experts?|mlp)$")
_QUERY_NORMS = ("q_norm", "q_layernorm", "query_layernorm")
_KEY_NORMS = ("k_norm", "k_layernorm", "key_layernorm")

# Takes the gate's and the up projection's outputs.
Glu = Callable[[Tensor, Tensor], Tensor]


def attention_gate(scope: Scope) -> Entries:
    attentions = [block.attention for block in scope.blocks if is_editable(block.attention)]
    # Sinks may be computed as such a gate, and losing them is a mistake of its own.
    if attentions and all(getattr(own, "sinks", None) is None for own in attentions):
        yield KnownMistake(
            "activation",
            "leaves out the sigmoid gate on attention's output",
            "the gate before attention's output projection, whose weights may be a part of Q's",
            partial(exchange_functions, attentions, {"sigmoid": torch.ones_like}),
        )


def shared_experts(scope: Scope) -> Entries:
    shared, holders = [], []
    for block in scope.blocks:
        for role, module in block.module.named_modules():
            if block.experts is not None and _SHARED_EXPERT.search(role):
                shared.append(module)
                holders.append(block.module.get_submodule(role.rpartition(".")[0]))
    if not shared:
        return
    look_at = "how the shared expert's output joins that of the routed ones"
    lose = partial(scale_outputs, shared, factor=0.0)
    yield KnownMistake("routing", "gets nothing from the shared experts", look_at, lose)

    def open_gate(gate: Tensor) -> Tensor | None:
        # A router's sigmoid has a value for each expert.
        return torch.ones_like(gate) if gate.shape[-1] == 1 else None

    without_gate = partial(exchange_functions, holders, {"sigmoid": open_gate})
    yield KnownMistake("routing", "leaves out the sigmoid gate on the shared expert", look_at, without_gate)


def late_norms(scope: Scope) -> Entries:
    blocks = [block for block in scope.blocks if is_editable(block.attention) and all(_norms_of_q_and_k(block))]
    if blocks:
        yield KnownMistake(
            "norm",
            "normalises Q and K after RoPE, and the model before it",
            "the order of the norms of Q and K, and RoPE",
            partial(_normalise_after_rope, blocks),
        )


def _norms_of_q_and_k(block: Block) -> tuple[nn.Module | None, nn.Module | None]:
    return child(block.attention, _QUERY_NORMS), child(block.attention, _KEY_NORMS)


def _normalise_after_rope(blocks: list[Block], edits: ModelEdits) -> None:
    def normalise(
        head_size: int, of_query: Callable[..., Tensor], of_key: Callable[..., Tensor], call: AttentionCall
    ) -> None:
        # Some families normalise all heads as one vector.
        if call.query.shape[-1] != head_size:
            raise DoesNotApplyError
        call.query, call.key = of_query(call.query), of_key(call.key)

    for block in blocks:
        query_norm, key_norm = _norms_of_q_and_k(block)
        # Without a weight the order makes no difference, since RoPE keeps a head's length.
        if query_norm is None or key_norm is None or getattr(query_norm, "weight", None) is None:
            raise DoesNotApplyError
        edits.edit_attention(
            [block], partial(normalise, query_norm.weight.numel(), query_norm.forward, key_norm.forward)
        )
        skip_modules([query_norm, key_norm], edits)


def own_glu(scope: Scope) -> Entries:
    """For experts whose family has its own way to join gate and up, as gpt-oss has."""
    experts = [block.experts for block in scope.blocks if block.experts is not None and _has_own_glu(block.experts)]
    if not experts:
        return
    look_at = "how the experts join their gate and up projections"
    changes: dict[str, Callable[[Glu, Tensor, Tensor], Tensor]] = {
        "has a plain SwiGLU in its experts, and the model its own form": _plain_swiglu,
        "multiplies by the experts' up projection, and the model by one more than that": _without_the_one,
        "has the experts' gate and up projections swapped": lambda glu, gate, up: glu(up, gate),
    }
    for does, change in changes.items():
        yield KnownMistake("activation", does, look_at, partial(_change_glu, experts, change))
    does = "takes the experts' gate and up as two halves, and the model has them in turns"
    yield KnownMistake("weights", does, look_at, partial(_split_in_halves, experts))


def _has_own_glu(experts: nn.Module) -> bool:
    """transformers gives all other experts a plain `_apply_gate`, which is defined outside the family's file."""
    return hasattr(experts, "_apply_gate") and experts._apply_gate.__module__ == experts.__module__


def _plain_swiglu(_glu: Glu, gate: Tensor, up: Tensor) -> Tensor:
    return nn.functional.silu(gate) * up


def _without_the_one(glu: Glu, gate: Tensor, up: Tensor) -> Tensor:
    """If the model gives f(gate) * (up + 1), then an `up` of zero gives f(gate)."""
    return glu(gate, up) - glu(gate, torch.zeros_like(up))


def _has_them_in_turns(experts: nn.Module) -> bool:
    """Whether the second input is the `up` of the first output, and not the gate of the second."""
    before = experts._apply_gate(torch.tensor([1.0, 1, 1, 1]))
    after = experts._apply_gate(torch.tensor([1.0, 2, 1, 1]))
    return bool(before[0] != after[0])


def _in_turns(gate: Tensor, up: Tensor) -> Tensor:
    return torch.stack([gate, up], -1).flatten(-2)


def _change_glu(experts: list[nn.Module], change: Callable[[Glu, Tensor, Tensor], Tensor], edits: ModelEdits) -> None:
    def apply_gate(correct: Callable[[Tensor], Tensor], are_in_turns: bool, joined: Tensor) -> Tensor:
        def glu(gate: Tensor, up: Tensor) -> Tensor:
            return correct(_in_turns(gate, up) if are_in_turns else torch.cat([gate, up], -1))

        gate, up = (joined[..., 0::2], joined[..., 1::2]) if are_in_turns else joined.chunk(2, -1)
        return change(glu, gate, up)

    for own in experts:
        edits.set_attribute(own, "_apply_gate", partial(apply_gate, own._apply_gate, _has_them_in_turns(own)))


def _split_in_halves(experts: list[nn.Module], edits: ModelEdits) -> None:
    def apply_gate(correct: Callable[[Tensor], Tensor], joined: Tensor) -> Tensor:
        return correct(_in_turns(*joined.chunk(2, -1)))

    for own in experts:
        if not _has_them_in_turns(own):
            raise DoesNotApplyError
        edits.set_attribute(own, "_apply_gate", partial(apply_gate, own._apply_gate))
