"""Where the candidate holds its layers, tests each block of the reference on the candidate's own input to it.

An error then cannot pass from one block to the next, so every bad block shows, and not only the first.
"""

from __future__ import annotations

import json
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .. import _native
from .proof import Court


def bad_blocks(court: Court, precision: str) -> list[int] | None:
    """None where the candidate does not hold a row of every block for every token."""
    states = _candidate_states(court)
    if states is None:
        return None
    reference, baseline = (_fed(court, states, run_precision) for run_precision in (None, precision))
    layers = json.loads(court.hear(reference, baseline).report.json()).get("layers", {})
    return [state["layer"] for state in layers.get("states", []) if state["diverged"]]


def _candidate_states(court: Court) -> list[dict[str, Tensor]] | None:
    width = court.runner.anatomy.setting("hidden_size")
    states: list[dict[str, Tensor]] = []
    for sequence, tokens in enumerate(court.runner.sequences):
        states.append({})
        for name in (f"layers.{block.number}" for block in court.runner.anatomy.blocks):
            values = np.frombuffer(court.candidate.state(sequence, name) or b"", np.float32)
            if not width or values.size != len(tokens) * width:
                return None
            states[-1][name] = torch.from_numpy(values.copy()).view(len(tokens), width)
    return states


def _fed(court: Court, states: list[dict[str, Tensor]], precision: str | None) -> _native.Run:
    logits: list[Tensor] = []
    outputs: list[dict[str, Tensor]] = []

    def exchange(name: str, output: Tensor) -> Tensor:
        outputs[-1][name] = output[0].cpu()
        return states[len(outputs) - 1][name].to(output)[None]

    with court.runner.committing((), precision) as replay:
        for block in court.runner.anatomy.blocks:
            replay.output(block.module, partial(exchange, f"layers.{block.number}"))
        for sequence in range(len(states)):
            outputs.append({})
            logits.append(court.runner.logits(replay, sequence).cpu())
    return court.run_of(court.name, logits, outputs)
