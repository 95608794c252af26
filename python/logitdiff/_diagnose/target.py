"""The candidate's scores for a sample of the vocabulary, which is what the search tries to reproduce."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .. import _native

# Fewer values than this are compared as logprobs, since centring would leave nothing of them.
_FEWEST_TO_CENTRE = 3


@dataclass(frozen=True)
class Target:
    """One sequence. `ids` and `values` are [row, column], and a value that the run does not give is NaN."""

    tokens: list[int]
    first_position: int
    ids: Tensor
    values: Tensor

    def residual(self, logits: Tensor) -> Tensor:
        """The candidate's values minus those of `logits`, which may be of a prefix. It is 0 where there is no value."""
        return self.centred(self.values[: max(len(logits) - self.first_position, 0)] - self.sample(logits))

    def sample(self, logits: Tensor) -> Tensor:
        rows = logits[self.first_position : self.first_position + len(self.ids)].float()
        if self.ids.shape[1] < _FEWEST_TO_CENTRE:
            rows = rows.log_softmax(-1)
        return rows.gather(1, self.ids[: len(rows)].to(rows.device)).cpu()

    def centred(self, differences: Tensor) -> Tensor:
        is_given = self.values[: len(differences)].isfinite()
        # A replay that overflows must look far off, and not like a value that is missing.
        differences = differences.nan_to_num(1e4, 1e4, -1e4) * is_given
        if self.ids.shape[1] < _FEWEST_TO_CENTRE:
            return differences
        mean = differences.sum(1, keepdim=True) / is_given.sum(1, keepdim=True).clamp_min(1)
        return (differences - mean) * is_given

    def errors(self, residual: Tensor) -> Tensor:
        """Each row's RMS."""
        counts = self.values[: len(residual)].isfinite().sum(1).clamp_min(1)
        return (residual.square().sum(1) / counts).sqrt()


def targets(candidate: _native.Run, vocabulary: int) -> list[Target]:
    found = []
    for tokens, excerpt in zip(candidate.tokens(), candidate.excerpts(vocabulary), strict=True):
        first_position, columns, ids, values = excerpt
        id_table = torch.from_numpy(np.frombuffer(ids, np.uint32).astype(np.int64)).view(-1, columns)
        found.append(
            Target(
                tokens,
                first_position,
                id_table,
                torch.from_numpy(np.frombuffer(values, np.float32).copy()).view(-1, columns),
            )
        )
    return found
