"""Mistakes in a step that is no module of its own, such as a router's sigmoid.

No hook reaches such a step. So one of torch's functions is exchanged for another while the module around it runs. If
that module never calls it, the mistake does not apply to the model.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..edits import DoesNotApplyError, ModelEdits
from ..mistakes import Entries, KnownMistake, Scope

# It gets the original's arguments, and gives None to leave that call as it is.
Replacement = Callable[..., Tensor | None]


def router_scores(scope: Scope) -> Entries:
    blocks = [block for block in scope.blocks if block.experts is not None]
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
            partial(_exchange, holders, {right: partial(of_router, functions[wrong])}),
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

    _exchange(holders, {"topk": remember, "gather": gather}, edits)


def recurrences(scope: Scope) -> Entries:
    mixers = [block.mixer for block in scope.blocks if block.mixer is not None]
    exchanges: list[tuple[str, str, str, str, Replacement]] = [
        (
            "kv-heads",
            "gives the value heads of its recurrent layers their keys in rotation",
            "how heads or groups are repeated: each in turn (repeat_interleave), not tiled",
            "repeat_interleave",
            _tiled,
        ),
        ("state", "leaves out the softplus on its time step", "how the decay is made", "softplus", lambda x, *_: x),
    ]
    for kind, does, look_at, name, replacement in exchanges if mixers else ():
        yield KnownMistake(kind, does, look_at, partial(_exchange, mixers, {name: replacement}), layer=scope.layer)


def _tiled(values: Tensor, repeats: int, dim: int, **_: Any) -> Tensor:
    counts = [1] * values.ndim
    counts[dim] = repeats
    return values.repeat(counts)


class _Exchange(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, replacements: dict[str, Replacement]) -> None:
        super().__init__()
        self._replacements = replacements
        self.has_acted = False

    def __torch_function__(
        self, function: Any, _types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if replacement := self._replacements.get(getattr(function, "__name__", "")):
            result = replacement(*args, **kwargs)
            if result is not None:
                self.has_acted = True
                return result
        return function(*args, **kwargs)


def _exchange(modules: list[nn.Module], replacements: dict[str, Replacement], edits: ModelEdits) -> None:
    def forward(correct_forward: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        with _Exchange(replacements) as exchange:
            output = correct_forward(*arguments, **named)
        if not exchange.has_acted:
            raise DoesNotApplyError
        return output

    for module in modules:
        edits.replace_forward(module, partial(forward, module.forward))
