"""The candidate's scores at some of the vocabulary, and the error of other logits against them.

Whole rows would make every trial slow, so the search reads about 500 token ids of each, or those that the candidate
lists. Over the sampled ids of one row,

    difference = candidate's value - logit
    residual   = difference - mean of difference
    error      = RMS of residual

The mean goes because softmax ignores a constant. That also lets a candidate's logprobs be compared with logits.

For example, the candidate has [2.0, 1.0, 0.6] and the logits are [1.0, 0.0, -1.0]. The difference is [1.0, 1.0, 1.6],
the residual is [-0.2, -0.2, 0.4], and the error is 0.283.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .. import _native

# Removing the mean would leave little or nothing of fewer values than this. They are compared as logprobs instead.
_FEWEST_TO_CENTRE = 3
# What stands for a difference that is NaN or infinite. Logits that overflow must look far off.
_HUGE_DIFFERENCE = 1e4


@dataclass(frozen=True)
class CandidateSample:
    """One sequence of the candidate."""

    tokens: list[int]
    # The position of row 0. A server may give no scores for the prompt.
    first_position: int
    # [row, column]: the sampled token ids, and the candidate's score for each, or NaN where it gives none.
    ids: Tensor
    values: Tensor

    def residual(self, logits: Tensor) -> Tensor:
        """[row, column]. `logits` is [position, vocabulary], and may be of a prefix."""
        sampled = self.select_from(logits)
        return self.centred(self.values[: len(sampled)] - sampled)

    def select_from(self, logits: Tensor) -> Tensor:
        """The entries of `logits` at the sampled rows and ids."""
        rows = logits[self.first_position : self.first_position + len(self.ids)].float()
        if self.ids.shape[1] < _FEWEST_TO_CENTRE:
            rows = rows.log_softmax(-1)
        return rows.gather(1, self.ids[: len(rows)].to(rows.device)).cpu()

    def centred(self, differences: Tensor) -> Tensor:
        """Each row less its mean, and 0 where the candidate gives no value."""
        is_given = self.values[: len(differences)].isfinite()
        is_broken = is_given & ~differences.isfinite()
        differences = differences.nan_to_num(0, 0, 0) * is_given
        if self.ids.shape[1] >= _FEWEST_TO_CENTRE:
            mean = differences.sum(1, keepdim=True) / is_given.sum(1, keepdim=True).clamp_min(1)
            differences = (differences - mean) * is_given
        # This comes last, since a row that is all NaN would otherwise lose it with its mean, and seem a perfect match.
        return differences.masked_fill(is_broken, _HUGE_DIFFERENCE)

    def errors(self, residual: Tensor) -> Tensor:
        """Each row's RMS, over the values that the candidate gives."""
        counts = self.values[: len(residual)].isfinite().sum(1).clamp_min(1)
        return (residual.square().sum(1) / counts).sqrt()


def sample_candidate(candidate: _native.Run, vocabulary: int) -> list[CandidateSample]:
    """A sample for each sequence."""
    samples = []
    for tokens, excerpt in zip(candidate.tokens(), candidate.excerpts(vocabulary), strict=True):
        first_position, columns, id_bytes, value_bytes = excerpt
        ids = torch.from_numpy(np.frombuffer(id_bytes, np.uint32).astype(np.int64))
        values = torch.from_numpy(np.frombuffer(value_bytes, np.float32).copy())
        samples.append(CandidateSample(tokens, first_position, ids.view(-1, columns), values.view(-1, columns)))
    return samples
