"""The loss: how far some logits lie from the candidate's, measured against the noise. The search minimises it.

At one position, with the error of `sample.py`,

    noise = the baseline's error against the reference, but at least its median over all positions
    ratio = error / noise
    loss  = ln(sqrt(ratio^2 + softening^2) / sqrt(1 + softening^2))

So the loss is 0 where the error equals the noise, and grows as ln(ratio) far above it. With the logarithm, a few huge
errors cannot outweigh all other positions. With the softening, an error that is near 0 by chance earns little.

For example, in bf16 the softening is 0.5. Let the noise be 0.05. An error of 0.4 is a ratio of 8, and a loss of
ln(8.016 / 1.118) = 1.97. An error of 0.05 is a loss of 0, and no error at all is a loss of -0.80.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from . import limits
from .sample import CandidateSample


class Loss:
    """`reference` and `baseline` are each sequence's logits without any mistake."""

    def __init__(
        self, samples: list[CandidateSample], reference: Sequence[Tensor], baseline: Sequence[Tensor], precision: str
    ) -> None:
        self.samples = samples
        self._softening = limits.SOFTENING_IN_FP32 if precision == "fp32" else limits.SOFTENING_IN_16_BITS

        # For each sequence, [row, column].
        self.baseline_residuals: list[Tensor] = []
        baseline_errors = []
        for sample, exact, noisy in zip(samples, reference, baseline, strict=True):
            residual = sample.centred(sample.select_from(noisy) - sample.select_from(exact))
            self.baseline_residuals.append(residual)
            baseline_errors.append(sample.errors(residual))

        # Where the baseline's error is under its median, that is luck, which the candidate need not share.
        median = max(float(torch.cat(baseline_errors).median()), limits.LEAST_NOISE)
        # For each sequence, [row].
        self.noise = [errors.clamp_min(median) for errors in baseline_errors]

    def of_errors(self, sequence: int, errors: Tensor) -> Tensor:
        """The loss of each of the sequence's first rows."""
        ratios = errors / self.noise[sequence][: len(errors)]
        return (ratios.square() + self._softening**2).log() / 2 - math.log(math.hypot(1, self._softening))

    def of_run(self, logits: Sequence[Tensor]) -> list[Tensor]:
        """The loss of each row of each sequence."""
        losses = []
        for sequence, (sample, rows) in enumerate(zip(self.samples, logits, strict=True)):
            losses.append(self.of_errors(sequence, sample.errors(sample.residual(rows))))
        return losses

    def row_scales(self, sequence: int, errors: Tensor) -> Tensor:
        """[row, 1]. Rows of a residual that are divided by these count about alike, as they do in the loss."""
        return errors.hypot(self.noise[sequence][: len(errors)])[:, None]
