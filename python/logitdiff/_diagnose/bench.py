"""Measures how far a theory leaves the candidate: on a short probe, or on the whole run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from . import limits
from .clock import Clock
from .recipes import Theory
from .runner import Runner
from .target import Target

# A mistake may look this far ahead, which cannot be replayed in the last rows of a prefix.
_LOOK_AHEAD = 2


class Probe(NamedTuple):
    """The start of one sequence."""

    sequence: int
    length: int


@dataclass(frozen=True)
class Outcome:
    theory: Theory
    loss: float
    residual: Tensor
    errors: Tensor


class Bench:
    def __init__(self, runner: Runner, targets: list[Target], precision: str, clock: Clock) -> None:
        self.runner, self.targets, self.clock = runner, targets, clock
        self._alike = limits.ALIKE_IN_FP32 if precision == "fp32" else limits.ALIKE_IN_16_BITS
        self.noise: list[Tensor] = []
        self.noise_rows: list[Tensor] = []
        self.trials = 0
        self._clean_rows: dict[int, int] = {}

    def measure_noise(self, reference: Sequence[Tensor], baseline: Sequence[Tensor]) -> None:
        runs = zip(self.targets, reference, baseline, strict=True)
        self.noise_rows = [target.centred(target.sample(noisy) - target.sample(exact)) for target, exact, noisy in runs]
        errors = [target.errors(rows) for target, rows in zip(self.targets, self.noise_rows, strict=True)]
        # A position that is quiet in the baseline is so by chance.
        typical = max(float(torch.cat(errors).median()), 1e-7)
        self.noise = [error.clamp_min(typical) for error in errors]

    def losses(self, sequence: int, errors: Tensor) -> Tensor:
        """For each row: 0 at the noise, and the logarithm of the ratio far above it."""
        ratios = errors / self.noise[sequence][: len(errors)]
        return (ratios.square() + self._alike**2).log() / 2 - math.log(math.hypot(1, self._alike))

    def run_losses(self, logits: Sequence[Tensor]) -> list[Tensor]:
        runs = enumerate(zip(self.targets, logits, strict=True))
        return [self.losses(index, target.errors(target.residual(rows))) for index, (target, rows) in runs]

    def attempt(self, theory: Theory, probe: Probe) -> Outcome:
        self.clock.tick(self.trials)
        self.trials += 1
        target = self.targets[probe.sequence]
        residual = target.residual(self.runner.trial(theory, *probe))
        if probe.length < len(target.tokens):
            residual = residual[:-_LOOK_AHEAD]
        errors = target.errors(residual)
        # The clean start of a long probe must not thin out what a mistake gains after it.
        counted = max(len(errors) - self._clean_rows.get(probe.sequence, 0), 1)
        return Outcome(theory, float(self.losses(probe.sequence, errors).sum()) / counted, residual, errors)

    def choose_probe(self, losses: list[Tensor]) -> Probe:
        """The shortest prefix that shows the error well, or else the sequence that shows it best."""
        self._clean_rows = self._clean_rows or {index: first_loud(rows) or 0 for index, rows in enumerate(losses)}
        choices = []
        for index, (target, rows) in enumerate(zip(self.targets, losses, strict=True)):
            signal = (rows - limits.LOUD / 2).clamp(0, 1).cumsum(0)
            needed = int((signal < limits.PROBE_SIGNAL).sum()) + 1 + target.first_position + _LOOK_AHEAD
            length = min(max(needed, limits.SHORTEST_PROBE), len(target.tokens))
            if len(signal):
                choices.append((-min(float(signal[-1]), limits.PROBE_SIGNAL), length, index))
        _, length, index = min(choices)
        return Probe(index, length)


def first_loud(losses: Tensor) -> int | None:
    """The first loud row that starts a loud stretch."""
    for row in (losses > 2 * limits.LOUD).nonzero().flatten().tolist():
        if losses[row : row + limits.ONSET_RUN].median() > limits.LOUD:
            return int(row)
    return None
