"""Finds the blocks that are wrong, where the candidate holds each block's output.

In a plain comparison, the first wrong block spoils all later ones. Here each block of the reference gets the
candidate's own output of the block before it. An error then cannot pass on, so later wrong blocks show too.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch import Tensor

from .edits import ModelEdits
from .mistakes import NO_MISTAKES
from .replay import Replay, Replayer

# One sequence's block outputs, as [position, channel], by names such as "layers.3".
BlockOutputs = dict[str, Tensor]


def find_bad_blocks(replayer: Replayer) -> list[int]:
    """Their layers. It is empty too where the candidate does not hold every block's output for every token."""
    candidate_outputs = _candidate_outputs(replayer)
    if candidate_outputs is None:
        return []
    replays = [partial(_replay_on, candidate_outputs, replayer, precision) for precision in (None, replayer.precision)]
    reference, baseline = replayer.runner.together(replays)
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

    def run(edits: ModelEdits, sequence: int) -> tuple[Tensor, BlockOutputs]:
        own_outputs: BlockOutputs = {}

        def keep_and_exchange(name: str, output: Tensor) -> Tensor:
            """Keeps the block's own output for the judge, and passes the candidate's on to the next block."""
            own_outputs[name] = output[0].cpu()
            return candidate_outputs[sequence][name].to(output)[None]

        with ModelEdits(runner.parts) as exchanges:
            for block in runner.parts.blocks:
                exchanges.change_output(block.module, partial(keep_and_exchange, f"layers.{block.layer}"))
            return runner.logits(edits, sequence).cpu(), own_outputs

    return Replay.of(runner.for_each_sequence(NO_MISTAKES, baseline_precision, run))
