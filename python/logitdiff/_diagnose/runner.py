"""Runs the model with mistakes in it, and keeps count of the cost."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from .._executor.executor import Executor, logits_of
from .anatomy import Anatomy
from .recipes import Theory
from .replay import Feed, Replay


class Runner:
    def __init__(self, executor: Executor, anatomy: Anatomy, sequences: list[list[int]]) -> None:
        self.executor, self.anatomy, self.sequences = executor, anatomy, sequences
        self._device = executor.device
        self._tokens_run = 0.0
        # Each block's output for one input and one theory, from which a mistake in a later block can go on.
        self._outputs: dict[int, Any] = {}
        self._outputs_of: tuple[Theory, int, int] | None = None

    @property
    def passes(self) -> float:
        """The work so far, in forward passes of the whole run."""
        return self._tokens_run / sum(map(len, self.sequences))

    def count(self, tokens: float) -> None:
        self._tokens_run += tokens

    @contextmanager
    def committing(self, theory: Theory, precision: str | None = None) -> Iterator[Replay]:
        """With a precision, the model is a baseline: as correct as before, but with that precision's noise."""
        with self.executor.computing_in(precision or "fp32"), Replay(self.anatomy) as replay:
            if precision == "fp32":
                replay.enter_context(self.executor.nudged())
            for part in theory:
                part.commit(replay)
            yield replay

    def logits(self, replay: Replay, sequence: int, length: int | None = None, share: float = 1.0) -> Tensor:
        """Of the sequence's first `length` positions. `share` is that of the blocks which really run."""
        tokens = self.sequences[sequence][:length]
        feed = Feed(tokens, list(range(len(tokens))))
        for edit in replay.feed_edits:
            edit(feed, sequence)
        ids = torch.tensor([feed.tokens], device=self._device)
        offered = {"attention_mask": torch.ones_like(ids), "use_cache": False}
        if feed.positions is not None:
            offered["position_ids"] = feed.positions[None].to(self._device)
        logits = logits_of(self.executor.call(ids, **offered))
        self.count(share * len(feed.tokens))
        logits = logits[0] if feed.tokens is tokens else logits[0, feed.rows]
        for change in replay.logit_edits:
            logits = change(logits)
        return logits

    def trial(self, theory: Theory, sequence: int, length: int) -> Tensor:
        """Like `logits`. If the theory's last mistake lies in one layer, the blocks before it are not run again."""
        layer = theory[-1].recipe.layer if theory else None
        if not layer:
            with self.committing(theory) as replay:
                return self.logits(replay, sequence, length)
        output = self._output_of(layer - 1, (theory[:-1], sequence, length))
        with self.committing(theory) as replay:
            for block in self.anatomy.blocks[:layer]:
                replay.set(block.module, "forward", lambda *_, **__: output)
            return self.logits(replay, sequence, length, 1 - layer / (len(self.anatomy.blocks) + 1))

    def _output_of(self, layer: int, key: tuple[Theory, int, int]) -> Any:
        if key != self._outputs_of:
            self._outputs_of = None
            theory, sequence, length = key
            with self.committing(theory) as replay:
                for block in self.anatomy.blocks:

                    def keep(_module: Any, _given: Any, output: Any, number: int = block.number) -> None:
                        self._outputs[number] = output

                    replay.enter_context(block.module.register_forward_hook(keep))
                self.logits(replay, sequence, length)
            self._outputs_of = key
        return self._outputs[layer]
