"""Mistakes in mixtures of experts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..._hooks import router_logits
from ..anatomy import Block
from ..recipes import NotTried, Recipe, Recipes, Scene
from ..replay import Replay

# From the router's logits, the chosen experts and their gates, to other experts and gates.
Rerouting = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


def reroute(blocks: list[Block], change: Rerouting, replay: Replay) -> None:
    logits: list[Tensor] = []

    def keep(_router: nn.Module, _given: Any, output: Any) -> None:
        logits[:] = [router_logits(list(output) if isinstance(output, tuple) else [output]).float()]

    def before_experts(_experts: nn.Module, given: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        states, chosen, gates, *others = given
        chosen, new_gates = change(logits[0], chosen, gates.float())
        return states, chosen, new_gates.to(gates.dtype), *others

    for block in blocks:
        assert block.router is not None and block.experts is not None
        replay.enter_context(block.router.register_forward_hook(keep))
        replay.enter_context(block.experts.register_forward_pre_hook(before_experts))


def _normalised(gates: Tensor) -> Tensor:
    return gates / gates.sum(-1, keepdim=True)


def gates(scene: Scene) -> Recipes:
    blocks = [block for block in scene.anatomy.scope(scene.layer) if block.experts is not None]
    if not blocks:
        yield NotTried("routing", "the model has no experts")
        return
    weighings: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
        "does not normalise the chosen experts' gates": lambda logits, chosen, _: logits.softmax(-1).gather(-1, chosen),
    }
    if scene.layer is None:
        weighings |= {
            "normalises the chosen experts' gates, and the model does not": lambda _, __, gates: _normalised(gates),
            "gives the chosen experts equal gates": lambda _, __, gates: _normalised(torch.ones_like(gates)),
            "takes its gates from a sigmoid": lambda logits, chosen, _: _normalised(
                logits.sigmoid().gather(-1, chosen)
            ),
            "takes the softmax of its gates twice": lambda _, __, gates: gates.softmax(-1),
        }
    for does, weigh in weighings.items():
        change = partial(lambda weigh, logits, chosen, gates: (chosen, weigh(logits, chosen, gates)), weigh)
        look_at = "the order of softmax and top-k, and norm_topk_prob"
        yield Recipe("routing", does, look_at, partial(reroute, blocks, change), layer=scene.layer)

    holders = [
        module for block in blocks for module in block.module.modules() if isinstance(vars(module).get("top_k"), int)
    ]

    def choosing(count: int, replay: Replay) -> None:
        for holder in holders:
            replay.set(holder, "top_k", count)

    own = holders[0].top_k if holders else 0
    counts = {own - 1, own + 1, own // 2, 1, 2} if scene.layer is None else {own - 1}
    for count in sorted(counts - {0, own}) if holders else ():
        does = "sends each token to {value} experts, and the model to " + str(own)
        yield Recipe(
            "routing",
            does,
            "where the port reads num_experts_per_tok",
            partial(choosing, count),
            value=count,
            layer=scene.layer,
        )


def misplaced_experts(scene: Scene) -> Recipes:
    if scene.layer is None or not scene.experts:
        return
    block = scene.anatomy.blocks[scene.layer]
    first, *others = scene.experts

    def lost(_logits: Tensor, chosen: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
        return chosen, gates * (chosen != first)

    def swapped(other: int, _logits: Tensor, chosen: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
        return chosen.masked_fill(chosen == first, other).masked_fill(chosen == other, first), gates

    look_at = "the order in which the experts' weights are stacked or sharded"
    on_experts = partial(Recipe, "weights", layer=scene.layer, tensor=scene.anatomy.name(block.experts))
    yield on_experts(f"gets nothing from expert {first}", look_at, partial(reroute, [block], lost))
    for other in others:
        yield on_experts(
            f"has experts {min(first, other)} and {max(first, other)} swapped",
            look_at,
            partial(reroute, [block], partial(swapped, other)),
        )
