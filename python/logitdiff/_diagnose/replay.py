"""Replays a hypothesis on every token, and has the judge compare the result with the candidate.

In a mixture of experts, rounding can tip a near tie between two experts, which leaves a large error at that token. The
judge excuses such a flip only if both runs hold their routers' logits. So where the candidate holds them, a replay
keeps its routers and gates too, as the reference of `compare` does.
"""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _native
from .._arrays import HostArray, to_host
from .._hooks import as_rows, experts_per_token, watch
from .edits import ModelEdits
from .mistakes import Hypothesis
from .runner import Runner

# A sequence's logits above this size are kept in a temporary file.
_MOST_BYTES_IN_MEMORY = 64 << 20
_ROUTING_STATES = ("routers.", "gates.")


@dataclass(frozen=True)
class Replay:
    """What the model gave. Each list has an item for each sequence."""

    logits: list[Tensor]
    # Other tensors for the judge, by the names that runs store them under, such as "layers.3". Each is [position, ...].
    states: list[dict[str, Tensor]]

    @classmethod
    def of(cls, sequences: list[tuple[Tensor, dict[str, Tensor]]]) -> Replay:
        return cls([logits for logits, _ in sequences], [states for _, states in sequences])


@dataclass(frozen=True)
class Comparison:
    """The judge's result for the candidate against a replay."""

    # What the report was made from. The final report draws the error that is left from these.
    measurements: bytes
    # The report, as its JSON has it.
    report: dict[str, Any]
    # Whether nothing speaks against the candidate, apart from any doubts about the baseline.
    is_within_floor: bool

    @property
    def passes(self) -> bool:
        return self.report["verdict"] in ("identical", "noise")

    @property
    def ratio(self) -> float:
        """The error over the noise."""
        return float(self.report["opinion"]["ratio"])


@dataclass(frozen=True)
class Replayer:
    runner: Runner
    candidate: _native.Run
    # The candidate's, and so that of every baseline.
    precision: str
    model_name: str
    # The options of the comparison, as JSON.
    options: str

    def replay(self, hypothesis: Hypothesis, *, as_baseline: bool = False) -> Replay:
        """In fp32, or in the candidate's precision for a baseline."""

        def run(edits: ModelEdits, sequence: int) -> tuple[Tensor, dict[str, Tensor]]:
            if self._candidate_holds_routing:
                logits, states = self._logits_and_routing(edits, sequence)
            else:
                logits, states = self.runner.logits(edits, sequence), {}
            return _spill_if_large(logits), states

        return Replay.of(self.runner.for_each_sequence(hypothesis, self.precision if as_baseline else None, run))

    def replay_with_baseline(self, hypothesis: Hypothesis) -> list[Replay]:
        return self.runner.together([partial(self.replay, hypothesis, as_baseline=own) for own in (False, True)])

    def compare(self, reference: Replay, baseline: Replay) -> Comparison:
        runs = [self._as_run(reference, self.model_name), self.candidate, self._as_run(baseline, "its baseline")]
        measurements = bytes(_native.measure(runs, self.options, None))
        report = _native.conclude([measurements], self.options, None)
        return Comparison(measurements, json.loads(report.json()), report.is_within_floor())

    @cached_property
    def _candidate_holds_routing(self) -> bool:
        for block in self.runner.parts.blocks:
            if any(self.candidate.state(0, f"{kind}{block.layer}") for kind in _ROUTING_STATES):
                return True
        return False

    def _logits_and_routing(self, edits: ModelEdits, sequence: int) -> tuple[Tensor, dict[str, Tensor]]:
        model_input = self.runner.model_input(edits, sequence)
        routing = {}

        def keep(name: str, state: Tensor) -> None:
            if name.startswith(_ROUTING_STATES) and (rows := as_rows(state, 1, len(model_input.tokens))) is not None:
                # A mistake may have added or dropped tokens, so the rows are chosen as those of the logits are.
                routing[name] = rows[model_input.rows].cpu()

        # These hooks come after the mistakes' own, and so see the routing with the mistakes in it.
        with watch([block.module for block in self.runner.parts.blocks], keep, sublayers=False):
            return self.runner.logits(edits, sequence), routing

    def _as_run(self, replay: Replay, name: str) -> _native.Run:
        # For a candidate without gates, the judge needs this number to tell which experts its routers chose.
        count = experts_per_token(self.runner.parts.model)
        metadata = {"experts_per_token": str(count)} if count else {}
        runs = []
        for tokens, logits, states in zip(self.runner.sequences, replay.logits, replay.states, strict=True):
            arrays = {"logits": to_host(logits, name), "input_ids": HostArray(np.array(tokens), "int64")}
            for state_name, state in states.items():
                arrays[state_name] = to_host(state, name)
            runs.append(_native.Run.from_arrays(name, arrays, metadata))
        return _native.Run.join(name, runs)


def _spill_if_large(logits: Tensor) -> Tensor:
    """The same logits on the CPU, mapped from a temporary file if they are large."""
    logits = logits.cpu()
    size = logits.numel() * logits.element_size()
    if size <= _MOST_BYTES_IN_MEMORY:
        return logits
    # The mapping outlives the file's handle.
    with tempfile.TemporaryFile() as file:
        mapped = torch.from_numpy(np.memmap(file, np.uint8, "w+", shape=size))
    return mapped.view(logits.dtype).view(logits.shape).copy_(logits)
