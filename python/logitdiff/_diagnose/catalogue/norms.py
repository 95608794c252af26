"""Mistakes in normalisation."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor, nn

from ..recipes import NotTried, Number, Recipe, Recipes, Scene, show
from ..replay import Change, Replay

_EPSILONS = ("variance_epsilon", "eps", "epsilon")


def _norms(scene: Scene) -> list[nn.Module]:
    in_blocks = [norm for block in scene.anatomy.scope(scene.layer) for norm in block.norms]
    return in_blocks + (scene.anatomy.outer_norms if scene.layer is None else [])


def epsilon(scene: Scene) -> Recipes:
    holders = [(norm, name) for norm in _norms(scene) for name in _EPSILONS if hasattr(norm, name)]
    if not holders:
        yield NotTried("the norms' epsilon", "no norm of the model has one")
        return

    def commit(replay: Replay, value: float) -> None:
        for norm, name in holders:
            replay.set(norm, name, value)

    own = getattr(*holders[0]) or torch.finfo(torch.float32).eps
    yield Recipe(
        "norm",
        "uses an epsilon of {value} in its norms, and the model's is " + show(own),
        "where the port reads the norms' epsilon from the configuration",
        commit,
        Number(own, (1e-12, 1e-8, 1e-6, 1e-5, 1e-3) if scene.layer is None else (), nudge=2),
        layer=scene.layer,
    )


def forms(scene: Scene) -> Recipes:
    norms = [norm for norm in _norms(scene) if getattr(norm, "weight", None) is not None]
    if not norms:
        return
    offset = "whether the checkpoint stores the norms' weights as they are, or minus one"
    if scene.layer is not None:
        for norm in norms:
            tensor = scene.anatomy.name(norm.weight)
            yield Recipe(
                "norm",
                f"adds one to {tensor}",
                offset,
                partial(_reweigh, [norm], lambda weight: weight + 1),
                layer=scene.layer,
                tensor=tensor,
            )
            yield _weight_lost(scene, norm)
        return
    yield Recipe("norm", "adds one to the norms' weights", offset, partial(_reweigh, norms, lambda weight: weight + 1))
    yield Recipe(
        "norm", "does not add one to the norms' weights", offset, partial(_reweigh, norms, lambda weight: weight - 1)
    )
    centring = "whether the model has LayerNorm or RMSNorm"
    if isinstance(norms[0], nn.LayerNorm):
        yield Recipe("norm", "does not subtract the mean in its norms", centring, partial(_uncentred, norms))
    else:
        yield Recipe("norm", "subtracts the mean in its norms", centring, partial(_centred, norms))
    inner = [
        norm
        for block in scene.anatomy.blocks
        if block.attention is not None
        for norm in block.attention.modules()
        if norm in norms
    ]
    if inner:
        yield Recipe("norm", "does not normalise queries and keys", "q_norm and k_norm", partial(_skipped, inner))


def final_norm(scene: Scene) -> Recipes:
    for norm in scene.anatomy.outer_norms:
        name = scene.anatomy.name(norm)
        yield Recipe(
            "norm", f"leaves out {name}", "the norms outside the blocks", partial(_skipped, [norm]), tensor=name
        )
        if getattr(norm, "weight", None) is not None:
            yield _weight_lost(scene, norm)


def _weight_lost(scene: Scene, norm: nn.Module) -> Recipe:
    tensor = scene.anatomy.name(norm.weight)
    # Gemma's norms add one to their weight, so there a weight that was never loaded is zero.
    fresh = torch.zeros_like if "Gemma" in type(norm).__name__ else torch.ones_like
    look_at = "the names of the norms' weights in conversion"
    return Recipe(
        "weights",
        f"has not loaded {tensor}",
        look_at,
        partial(_reweigh, [norm], fresh),
        layer=scene.layer,
        tensor=tensor,
    )


def _reweigh(norms: list[nn.Module], change: Change, replay: Replay) -> None:
    for norm in norms:
        replay.weight(norm.weight, change(norm.weight.data))


def _skipped(norms: list[nn.Module], replay: Replay) -> None:
    for norm in norms:
        replay.instead(norm, lambda x: x)


def _centred(norms: list[nn.Module], replay: Replay) -> None:
    for norm in norms:
        replay.input(norm, lambda x: x - x.mean(-1, keepdim=True))


def _uncentred(norms: list[nn.Module], replay: Replay) -> None:
    def rms_norm(norm: nn.Module, x: Tensor) -> Tensor:
        scaled = nn.functional.rms_norm(x, norm.normalized_shape, norm.weight, norm.eps)
        return scaled if norm.bias is None else scaled + norm.bias

    for norm in norms:
        replay.instead(norm, partial(rms_norm, norm))
