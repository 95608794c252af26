"""Finds the blocks that are wrong, where the candidate holds each block's output.

In a plain comparison, the first wrong block spoils all later ones. Here each block of the reference gets the
candidate's own output of the block before it. An error then cannot pass on, so later wrong blocks show too.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch import Tensor

from .mistakes import NO_MISTAKES
from .replay import Replay, Replayer

# One sequence's block outputs, as [position, channel], by names such as "layers.3".
BlockOutputs = dict[str, Tensor]


def find_bad_blocks(replayer: Replayer) -> list[int]:
    """Their layers. It is empty too where the candidate does not hold every block's output for every token."""
    candidate_outputs = _candidate_outputs(replayer)
    if candidate_outputs is None:
        return []
    reference = _replay_on(candidate_outputs, replayer, baseline_precision=None)
    baseline = _replay_on(candidate_outputs, replayer, baseline_precision=replayer.precision)
    states = replayer.compare(reference, baseline).report.get("layers", {}).get("states", [])
    return [state["layer"] for state in states if state["diverged"]]


def _candidate_outputs(replayer: Replayer) -> list[BlockOutputs] | None:
    parts = replayer.runner.parts
    width = parts.setting("hidden_size")
    sequences = []
    for sequence, tokens in enumerate(replayer.runner.sequences):
        outputs = {}
        for block in parts.blocks:
            name = f"layers.{block.layer}"
            values = np.frombuffer(replayer.candidate.state(sequence, name) or b"", np.float32)
            if not width or values.size != len(tokens) * width:
                return None
            outputs[name] = torch.from_numpy(values.copy()).view(len(tokens), width)
        sequences.append(outputs)
    return sequences


def _replay_on(candidate_outputs: list[BlockOutputs], replayer: Replayer, baseline_precision: str | None) -> Replay:
    runner = replayer.runner
    replay = Replay([], [])

    def keep_and_exchange(name: str, output: Tensor) -> Tensor:
        """Keeps the block's own output for the judge, and passes the candidate's on to the next block."""
        running_sequence = len(replay.states) - 1
        replay.states[running_sequence][name] = output[0].cpu()
        return candidate_outputs[running_sequence][name].to(output)[None]

    with runner.making(NO_MISTAKES, baseline_precision) as edits:
        for block in runner.parts.blocks:
            edits.change_output(block.module, partial(keep_and_exchange, f"layers.{block.layer}"))
        for sequence in range(len(runner.sequences)):
            replay.states.append({})
            replay.logits.append(runner.logits(edits, sequence).cpu())
    return replay
