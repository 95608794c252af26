"""Ranks the places in a model by how well a change there lines up with the error. It is a lead, and never a proof.

Each head, expert, attention and MLP gets a gain at every position. One backward pass along the error then gives the
inner product of each gain's effect with it, and passes along random directions give the size of that effect.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .bench import Bench
from .catalogue.routing import reroute
from .catalogue.weights import scale_heads
from .recipes import Theory
from .replay import Replay

_RANDOM_DIRECTIONS = 2
# A backward pass holds every activation, so it is of no more than this much of the loudest sequences.
_MOST_TOKENS = 512
# This share of the noise's variance is taken to lie in no direction in particular.
_SHRINKAGE = 0.3


class Site(NamedTuple):
    layer: int
    # "attention", "MLP", "head" or "expert".
    part: str


@dataclass(frozen=True)
class Suspect:
    layer: int
    part: str
    # Of a head or an expert.
    number: int | None
    # The cosine of its effect with the error, once the directions that all noise shares are discounted.
    lean: float


def rank(bench: Bench, granted: Theory, losses: list[Tensor]) -> list[Suspect]:
    """The likeliest first."""
    whitening = _whitening(bench)
    along: dict[Site, Tensor] = {}
    variances: dict[Site, Tensor] = {}
    squared_error, tokens_left = 0.0, _MOST_TOKENS
    for sequence in sorted(range(len(losses)), key=lambda index: -float(losses[index].clamp_min(0).sum())):
        target = bench.targets[sequence]
        length = min(len(target.tokens), tokens_left)
        if length <= target.first_position:
            continue
        bench.clock.tick(bench.trials)
        tokens_left -= length
        with torch.enable_grad(), bench.runner.committing(granted) as replay:
            gains = _add_gains(replay)
            residual = target.residual(bench.runner.logits(replay, sequence, length))
            scale = target.errors(residual.detach()).hypot(bench.noise[sequence][: len(residual)])
            whitened = (residual / scale[:, None]) @ whitening
            squared_error += float(whitened.detach().square().sum())
            random = torch.Generator().manual_seed(sequence)
            directions = [whitened.detach(), *torch.randn(_RANDOM_DIRECTIONS, *whitened.shape, generator=random)]
            for index, direction in enumerate(directions):
                gradients = torch.autograd.grad(
                    whitened, list(gains.values()), direction, retain_graph=True, materialize_grads=True
                )
                bench.runner.count(length)
                for site, gradient in zip(gains, gradients, strict=True):
                    if index == 0:
                        along[site] = along.get(site, 0) + gradient.sum(0).cpu()
                    else:
                        variances[site] = variances.get(site, 0) + gradient.square().sum(0).cpu() / _RANDOM_DIRECTIONS
    suspects = []
    for site, products in along.items():
        leans = (products.abs() / (variances[site] * squared_error).sqrt()).nan_to_num(0, 0, 0).tolist()
        is_numbered = site.part in ("head", "expert")
        suspects += [Suspect(*site, number if is_numbered else None, lean) for number, lean in enumerate(leans)]
    return sorted(suspects, key=lambda suspect: -suspect.lean)


def _whitening(bench: Bench) -> Tensor:
    """Any error in a model comes out along a few directions of the vocabulary, which so say little of its source."""
    rows = torch.cat([rows / noise[:, None] for rows, noise in zip(bench.noise_rows, bench.noise, strict=True)])
    covariance = (rows.T @ rows / len(rows)).double()
    values, vectors = torch.linalg.eigh(covariance)
    return (vectors * (values.clamp_min(0) + _SHRINKAGE * values.mean() + 1e-12).rsqrt()).float()


def _add_gains(replay: Replay) -> dict[Site, Tensor]:
    """Each is [position, part], and is made when its module first runs."""
    gains: dict[Site, Tensor] = {}
    anatomy = replay.anatomy

    def gain(site: Site, rows: Tensor, parts: int) -> Tensor:
        return gains.setdefault(site, torch.ones(rows.shape[-2], parts, device=rows.device, requires_grad=True))

    def of_heads(site: Site, joined: Tensor) -> Tensor:
        return scale_heads(gain(site, joined, anatomy.heads), joined)

    def of_experts(site: Site, logits: Tensor, chosen: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
        return chosen, gates * gain(site, gates, logits.shape[-1]).gather(1, chosen)

    for block in anatomy.blocks:
        for part, module in (("attention", block.attention), ("MLP", block.mlp)):
            if module is not None:
                replay.output(
                    module, partial(lambda site, output: output * gain(site, output, 1), Site(block.number, part))
                )
        if block.attention_output is not None and anatomy.heads:
            replay.input(block.attention_output, partial(of_heads, Site(block.number, "head")))
        if block.experts is not None:
            reroute([block], partial(of_experts, Site(block.number, "expert")), replay)
    return gains
