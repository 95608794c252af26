"""Ranks the parts of a model by how well a change in each lines up with the error. It is a hint, and never a proof.

A part is one layer's attention or MLP, a head, or an expert. Its *effect* is the change in the logits as its output is
scaled up. If the port has lost or mis-scaled that part, the residual points along the effect, or against it. Reports
call the cosine between the two the part's *lean*:

    lean = |effect . residual| / (|effect| * |residual|)

For example, the residual is [3, 4]. A head whose effect is [-0.6, -0.8] has a lean of 1: scaling it down could remove
all of the error. A head whose effect is [2, 0] has a lean of 6 / (2 * 5) = 0.6, although its effect is larger.

Measuring each effect would take a forward pass for each part. Instead, every part's output is multiplied by a factor of
1, and backward passes give the gradients of all factors at once:

- Backward from the residual, a factor's gradient is effect . residual.
- Backward from a random normal vector, the expected square of a factor's gradient is |effect|^2. There is a factor for
  each position, and their squares are summed. That takes the positions' effects as orthogonal, and averages over many.

Any change in a model, rounding too, comes out mostly along the same few directions of the vocabulary. Those say little
of its source, so the logits are first whitened by the covariance of the baseline's noise.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor

from . import limits
from .catalogue.routing import reroute
from .catalogue.weights import scale_heads
from .edits import ModelEdits
from .loss import Loss
from .mistakes import Hypothesis
from .trials import Evaluator


@dataclass(frozen=True)
class Suspect:
    layer: int
    # "attention", "MLP", "head" or "expert".
    part: str
    # Which head or expert.
    number: int | None
    lean: float


class _Site(NamedTuple):
    """One layer's attention, its MLP, all its heads, or all its experts."""

    layer: int
    part: str


@dataclass
class _Sums:
    """The terms of the formula, added up over sequences. A site's tensor has an item for each head or expert."""

    effect_times_residual: dict[_Site, Tensor] = field(default_factory=dict)
    squared_effect: dict[_Site, Tensor] = field(default_factory=dict)
    squared_residual: float = 0.0


def rank_suspects(evaluator: Evaluator, assumed: Hypothesis) -> list[Suspect]:
    """For the error that the `assumed` mistakes leave. The likeliest comes first."""
    whitening = _whitening_matrix(evaluator.loss)
    total_losses = [float(losses.clamp_min(0).sum()) for losses in evaluator.initial_losses]
    worst_first = sorted(range(len(total_losses)), key=total_losses.__getitem__, reverse=True)

    sums = _Sums()
    tokens_left = limits.MOST_TOKENS_FOR_GRADIENTS
    for sequence in worst_first:
        sample = evaluator.loss.samples[sequence]
        length = min(len(sample.tokens), tokens_left)
        if length <= sample.first_position:
            continue
        evaluator.check_budget()
        tokens_left -= length
        with torch.enable_grad(), evaluator.runner.making(assumed) as edits:
            factors = _ScaleFactors(edits)
            residual = sample.residual(evaluator.runner.logits(edits, sequence, length))
            row_scales = evaluator.loss.row_scales(sequence, sample.errors(residual.detach()))
            _add_gradients(sums, (residual / row_scales) @ whitening, factors, seed=sequence)
        evaluator.runner.count_tokens((1 + limits.RANDOM_DIRECTIONS) * length)
    return sorted(_suspects(sums), key=attrgetter("lean"), reverse=True)


def _whitening_matrix(loss: Loss) -> Tensor:
    """[column, column]. Multiplied by it, the baseline's residuals have about the same variance in every direction."""
    scaled = [residual / noise[:, None] for residual, noise in zip(loss.baseline_residuals, loss.noise, strict=True)]
    rows = torch.cat(scaled)
    covariance = (rows.T @ rows / len(rows)).double()
    variances, directions = torch.linalg.eigh(covariance)
    variances = variances.clamp_min(0) + limits.SHRINKAGE * variances.mean() + 1e-12
    return (directions * variances.rsqrt()).float()


def _add_gradients(sums: _Sums, residual: Tensor, factors: _ScaleFactors, seed: int) -> None:
    sums.squared_residual += float(residual.detach().square().sum())
    for site, gradient in factors.gradients(residual, along=residual.detach()).items():
        sums.effect_times_residual[site] = sums.effect_times_residual.get(site, 0) + gradient.sum(0).cpu()

    generator = torch.Generator().manual_seed(seed)
    for direction in torch.randn(limits.RANDOM_DIRECTIONS, *residual.shape, generator=generator):
        for site, gradient in factors.gradients(residual, along=direction).items():
            estimate = gradient.square().sum(0).cpu() / limits.RANDOM_DIRECTIONS
            sums.squared_effect[site] = sums.squared_effect.get(site, 0) + estimate


def _suspects(sums: _Sums) -> list[Suspect]:
    suspects = []
    for site, products in sums.effect_times_residual.items():
        leans = products.abs() / (sums.squared_effect[site] * sums.squared_residual).sqrt()
        # An expert that no token went to has no effect, and so a lean of 0 / 0.
        for number, lean in enumerate(leans.nan_to_num(0, 0, 0).tolist()):
            is_numbered = site.part in ("head", "expert")
            suspects.append(Suspect(site.layer, site.part, number if is_numbered else None, lean))
    return suspects


class _ScaleFactors:
    """Edits the model so that each part's output is multiplied by ones, which collect gradients."""

    def __init__(self, edits: ModelEdits) -> None:
        # Each is [position, head or expert], or [position, 1]. It is made when its module runs.
        self._factors: dict[_Site, Tensor] = {}
        self._heads = edits.parts.heads
        for block in edits.parts.blocks:
            if block.attention is not None:
                edits.change_output(block.attention, partial(self._scale_output, _Site(block.layer, "attention")))
            if block.mlp is not None:
                edits.change_output(block.mlp, partial(self._scale_output, _Site(block.layer, "MLP")))
            if block.attention_output is not None and self._heads:
                edits.change_input(block.attention_output, partial(self._scale_heads, _Site(block.layer, "head")))
            if block.tells_experts_their_gates:
                reroute([block], partial(self._scale_gates, _Site(block.layer, "expert")), edits)

    def gradients(self, output: Tensor, along: Tensor) -> dict[_Site, Tensor]:
        """Of `output . along`, by one backward pass."""
        factors = list(self._factors.values())
        gradients = torch.autograd.grad(output, factors, along, retain_graph=True, materialize_grads=True)
        return dict(zip(self._factors, gradients, strict=True))

    def _ones(self, site: _Site, rows: Tensor, columns: int) -> Tensor:
        if site not in self._factors:
            self._factors[site] = torch.ones(rows.shape[-2], columns, device=rows.device, requires_grad=True)
        return self._factors[site]

    def _scale_output(self, site: _Site, output: Tensor) -> Tensor:
        return output * self._ones(site, output, 1)

    def _scale_heads(self, site: _Site, joined_heads: Tensor) -> Tensor:
        return scale_heads(self._ones(site, joined_heads, self._heads), joined_heads)

    def _scale_gates(self, site: _Site, logits: Tensor, chosen: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
        return chosen, gates * self._ones(site, gates, logits.shape[-1]).gather(1, chosen)
