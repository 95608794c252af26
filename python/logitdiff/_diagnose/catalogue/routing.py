"""Mistakes in mixtures of experts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._hooks import router_logits
from ..._settings.keys import Role
from ..edits import DoesNotApplyError, ModelEdits
from ..exchange import exchange_functions
from ..mistakes import Entries, KnownMistake, NotTried, Scope
from ..model_parts import Block
from .settings import only_key

# Takes the router's logits [token, expert], and the chosen experts and their gates, both [token, choice]. Gives the
# experts and gates to use instead.
Rerouting = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
# The same, without the router's logits.
ExpertChange = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def reroute(blocks: list[Block], change: Rerouting, edits: ModelEdits) -> None:
    """Changes what the experts are told of the router's choice."""
    # Those of the router that ran last, which is that of the experts that run next.
    latest_logits: list[Tensor] = []

    def after_router(_router: nn.Module, _arguments: Any, output: Any) -> None:
        latest_logits[:] = [router_logits(list(output) if isinstance(output, tuple) else [output]).float()]

    def before_experts(_experts: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        states, chosen, gates, *others = arguments
        chosen, new_gates = change(latest_logits[0], chosen, gates.float())
        return states, chosen, new_gates.to(gates.dtype), *others

    for block in blocks:
        assert block.router is not None and block.experts is not None
        edits.enter_context(block.router.register_forward_hook(after_router))
        edits.enter_context(block.experts.register_forward_pre_hook(before_experts))


def _blocks_with_experts(scope: Scope) -> list[Block]:
    return [block for block in scope.blocks if block.experts is not None]


def gates(scope: Scope) -> Entries:
    """The port chooses the right experts, and weighs them wrongly."""
    if not _blocks_with_experts(scope):
        yield NotTried("routing", "the model has no experts")
        return
    if not (blocks := [block for block in scope.blocks if block.tells_experts_their_gates]):
        yield NotTried("other gates", "the model's experts are not given them")
        return
    reroutings: dict[str, Rerouting] = {"does not normalise the chosen experts' gates": _unnormalised_gates}
    if scope.layer is None:
        reroutings |= {
            "normalises the chosen experts' gates, and the model does not": _normalised_gates,
            "gives the chosen experts equal gates": _equal_gates,
            "takes the softmax of its gates twice": _softmax_of_gates,
        }
    look_at = "the order of softmax and top-k, and norm_topk_prob"
    for does, change in reroutings.items():
        yield KnownMistake("routing", does, look_at, partial(reroute, blocks, change), layer=scope.layer)


def _normalised(gates: Tensor) -> Tensor:
    return gates / gates.sum(-1, keepdim=True)


def _are_close(gates: Tensor, others: Tensor) -> bool:
    """Within the rounding of bf16."""
    return bool(torch.allclose(gates, others, rtol=0.05, atol=0.01))


def _unnormalised_gates(logits: Tensor, chosen: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
    scores = logits.softmax(-1).gather(-1, chosen)
    if not _are_close(gates, _normalised(scores)):
        raise DoesNotApplyError
    return chosen, scores


def _normalised_gates(_logits: Tensor, chosen: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
    # Gates that were normalised and then scaled have the same sum for every token.
    sums = gates.sum(-1)
    if len(sums) > 1 and torch.allclose(sums, sums[0], rtol=1e-4):
        raise DoesNotApplyError
    return chosen, _normalised(gates)


def _equal_gates(_logits: Tensor, chosen: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
    return chosen, _normalised(torch.ones_like(gates))


def _softmax_of_gates(logits: Tensor, chosen: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
    scores = logits.softmax(-1).gather(-1, chosen)
    if not (_are_close(gates, scores) or _are_close(gates, _normalised(scores))):
        raise DoesNotApplyError
    return chosen, gates.softmax(-1)


def router_scores(scope: Scope) -> Entries:
    blocks = _blocks_with_experts(scope)
    experts = {len(weight) for block in blocks if block.router for weight in block.router.parameters() if weight.ndim}
    # Some families score the experts in the router, and some in the module that holds it.
    holders = [own for block in blocks for own in block.module.modules() if block.router in own.children()]

    def of_router(function: Callable[[Tensor], Tensor], scores: Tensor, *_: Any, **named: Any) -> Tensor | None:
        return function(scores.to(named.get("dtype") or scores.dtype)) if scores.shape[-1] in experts else None

    functions = {"softmax": partial(Tensor.softmax, dim=-1), "sigmoid": Tensor.sigmoid}
    for right, wrong in (("sigmoid", "softmax"), ("softmax", "sigmoid")) if holders else ():
        yield KnownMistake(
            "routing",
            f"scores the experts with a {wrong}, and the model with a {right}",
            "the function on the router's logits",
            partial(exchange_functions, holders, {right: partial(of_router, functions[wrong])}),
            layer=scope.layer,
        )
    if any("bias" in name for holder in holders for name in holder.state_dict() if "experts." not in name):
        does = "keeps the router's bias in its gates, and the model uses it only to choose the experts"
        look_at = "which scores the gates are taken from after top-k"
        yield KnownMistake("routing", does, look_at, partial(_gates_from_biased_scores, holders), layer=scope.layer)


def _gates_from_biased_scores(holders: list[nn.Module], edits: ModelEdits) -> None:
    chosen_by: list[Tensor] = []

    def remember(scores: Tensor, *_: Any, **_named: Any) -> None:
        chosen_by[:] = [scores]

    def gather(scores: Tensor, dim: int, index: Tensor) -> Tensor | None:
        is_of_the_router = bool(chosen_by) and chosen_by[0].shape == scores.shape and chosen_by[0] is not scores
        return chosen_by.pop().gather(dim, index).to(scores.dtype) if is_of_the_router else None

    exchange_functions(holders, {"topk": remember, "gather": gather}, edits)


def expert_count(scope: Scope) -> Entries:
    """The port sends each token to too few experts, or too many."""
    with_top_k = []
    for block in _blocks_with_experts(scope):
        with_top_k += [module for module in block.module.modules() if isinstance(vars(module).get("top_k"), int)]
    if not with_top_k:
        return
    correct = with_top_k[0].top_k
    counts = {correct - 1, correct + 1, correct // 2, 1, 2} if scope.layer is None else {correct - 1}
    for count in sorted(counts - {0, correct}):
        yield KnownMistake(
            "routing",
            "sends each token to {value} experts, and the model to " + str(correct),
            "where the port reads num_experts_per_tok",
            partial(_set_top_k, with_top_k, count),
            value=count,
            setting=only_key(scope, Role.EXPERTS_PER_TOKEN),
            layer=scope.layer,
        )


def _set_top_k(modules: list[nn.Module], count: int, edits: ModelEdits) -> None:
    for module in modules:
        edits.set_attribute(module, "top_k", count)


def misplaced_experts(scope: Scope) -> Entries:
    """The likeliest expert of one layer is lost, or has changed places with one of the next likeliest."""
    if scope.layer is None or not scope.experts:
        return
    block = scope.parts.blocks[scope.layer]
    likeliest, *others = scope.experts
    changes = {f"gets nothing from expert {likeliest}": partial(_lose_expert, likeliest)}
    for other in others:
        does = f"has experts {min(likeliest, other)} and {max(likeliest, other)} swapped"
        changes[does] = partial(_swap_experts, likeliest, other)

    look_at = "the order in which the experts' weights are stacked or sharded"
    tensor = scope.parts.name(block.experts)
    for does, change in changes.items():
        edit_model = partial(_change_inside_experts, block.experts, change)
        yield KnownMistake("weights", does, look_at, edit_model, layer=scope.layer, tensor=tensor)


def _change_inside_experts(experts: nn.Module, change: ExpertChange, edits: ModelEdits) -> None:
    """Wrong weights leave the port's recorded gates right. So unlike `reroute`, this acts where no hook sees it."""
    correct_forward = experts.forward

    def forward(states: Tensor, chosen: Tensor, gates: Tensor, *others: Any, **named: Any) -> Any:
        return correct_forward(states, *change(chosen, gates), *others, **named)

    edits.replace_forward(experts, forward)


def _lose_expert(expert: int, chosen: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
    return chosen, gates * (chosen != expert)


def _swap_experts(first: int, second: int, chosen: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
    return chosen.masked_fill(chosen == first, second).masked_fill(chosen == second, first), gates
