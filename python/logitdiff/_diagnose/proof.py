"""Takes a theory to the judge: the reference with its mistakes, a baseline with them too, and the whole candidate."""

from __future__ import annotations

import json
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .. import _native
from .._arrays import HostArray, to_host
from . import limits
from .recipes import Theory
from .runner import Runner

# A sequence's logits beyond this size wait on disk.
_MOST_BYTES_IN_MEMORY = 64 << 20


@dataclass(frozen=True)
class Hearing:
    """One comparison of the candidate."""

    measurements: bytes
    report: _native.Report

    @property
    def ratio(self) -> float:
        return float(json.loads(self.report.json())["opinion"]["ratio"])

    @property
    def verdict(self) -> str:
        return str(json.loads(self.report.json())["verdict"])


@dataclass(frozen=True)
class Court:
    runner: Runner
    candidate: _native.Run
    name: str
    options: str

    def logits(self, theory: Theory, precision: str | None = None) -> list[Tensor]:
        with self.runner.committing(theory, precision) as replay:
            return [_parked(self.runner.logits(replay, index)) for index in range(len(self.runner.sequences))]

    def run_of(self, name: str, logits: Sequence[Tensor], states: Sequence[dict[str, Tensor]] = ()) -> _native.Run:
        parts = []
        for index, (tokens, rows) in enumerate(zip(self.runner.sequences, logits, strict=True)):
            tensors = {"logits": rows, **(states[index] if states else {})}
            arrays = {key: to_host(tensor, name) for key, tensor in tensors.items()}
            parts.append(
                _native.Run.from_arrays(name, arrays | {"input_ids": HostArray(np.array(tokens), "int64")}, {})
            )
        return _native.Run.join(name, parts)

    def hear(self, reference: _native.Run, baseline: _native.Run | None) -> Hearing:
        runs = [reference, self.candidate, *([baseline] if baseline else [])]
        measurements = bytes(_native.measure(runs, self.options, None))
        return Hearing(measurements, _native.conclude([measurements], self.options, None))

    def hear_logits(self, reference: Sequence[Tensor], baseline: Sequence[Tensor] | None) -> Hearing:
        return self.hear(self.run_of(self.name, reference), self.run_of("its baseline", baseline) if baseline else None)


def _parked(logits: Tensor) -> Tensor:
    logits = logits.cpu()
    size = logits.numel() * logits.element_size()
    if size <= _MOST_BYTES_IN_MEMORY:
        return logits
    with tempfile.TemporaryFile() as file:
        parked = torch.from_numpy(np.memmap(file, np.uint8, "w+", shape=size)).view(logits.dtype).view(logits.shape)
    return parked.copy_(logits)


def is_proof(ratio_before: float, after: Hearing, gain: float, precision: str) -> bool:
    """`gain` is the loss that the theory takes off the positions that were loud.

    A pass is not enough. A faint error would pass with any mistake that happens to remove a part of it, so nearly all
    that lay above the noise must be gone.
    """
    passes = after.verdict in ("identical", "noise")
    if not passes and not (after.report.is_within_floor() and gain > limits.GAIN_OVER_NOISY_BASELINE):
        return False
    most_left = math.sqrt(1 + limits.UNEXPLAINED_SHARE * max(ratio_before**2 - 1, 0))
    room = limits.ALIKE_IN_FP32 if precision == "fp32" else 1.0
    is_explained = after.ratio <= room * max(most_left, limits.ALWAYS_EXPLAINED) or gain > limits.DECISIVE_GAIN
    return is_explained and gain > limits.PROMISING_GAIN


def fits_equally(best: Tensor, rival: Tensor) -> bool:
    """From the two theories' losses at the positions that were loud."""
    worse = rival - best
    if len(worse) < 2:
        return True
    standard_error = float(worse.std()) * math.sqrt(limits.CORRELATED_POSITIONS / len(worse))
    return float(worse.mean()) < max(limits.TELLING_DEVIATIONS * standard_error, limits.SIMPLER_COSTS)
