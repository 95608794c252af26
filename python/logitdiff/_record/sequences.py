"""Runs a decoder on sequences of tokens, and stores them end to end without padding."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .._hooks import find_blocks, state_names, watch
from .._native import AtomicFile, TensorWriter
from .equivalence import attend_by
from .job import Job
from .modes import Execution
from .named import find_modules, watch_modules
from .writers import DenseWriter, TopWriter

# A probe is two sequences, of which the longer goes this far past a mode's first chunk.
_PROBED_TOKENS = 24


class SequenceRecording:
    def __init__(self, model: Any, sequences: list[list[int]]) -> None:
        self._model, self._sequences = model, sequences
        self.tokens = sum(map(len, sequences))
        self.longest = max(map(len, sequences))

    def probe(self, job: Job, like: Job) -> Tensor:
        first_chunk = like.mode_size if like.mode_name == "chunked" else 0
        tokens = max(self._sequences, key=len)[: first_chunk + _PROBED_TOKENS]
        # Only a shorter sequence beside it is padded in a batch.
        sequences = [tokens, tokens[: len(tokens) * 2 // 3 or 1]] if like.mode_name == "batched" else [tokens]
        rows: list[Tensor] = []
        attend_by(self._model, job.attention)
        Execution(replace(job, prompt_lengths=None), self._model, lambda _, logits: rows.append(logits)).run(sequences)
        return torch.cat(rows)[min(first_chunk, len(tokens) - 1) :]

    def write(self, job: Job, file: AtomicFile, facts: dict[str, str], advance: Callable[[int], None]) -> None:
        model = self._model
        blocks = find_blocks(model) if job.layers else []
        # Hooks would break up a graph, and lines of logprobs have no place for states.
        can_watch = job.top_k is None and job.mode_name not in ("compiled", "cuda-graph")
        modules = find_modules(model, job.activations or []) if can_watch else {}
        writer = self._writer(job, file, facts, [*state_names(len(blocks)), *modules])

        def sink(name: str, rows: Tensor) -> None:
            writer.append(name, rows)
            advance(len(rows) if name == "logits" else 0)

        attend_by(model, job.attention)
        execution = Execution(job, model, sink)
        with (
            watch(blocks, execution.emit, sublayers=job.layers == "all"),
            watch_modules(modules, execution.emit_if_by_token) as next_call,
        ):
            execution.run(self._sequences, next_call)
        writer.finish()

    def _writer(self, job: Job, file: AtomicFile, facts: dict[str, str], states: list[str]) -> DenseWriter | TopWriter:
        sequences = self._sequences
        if job.top_k is not None:
            return TopWriter(file, job, sequences, facts)
        prompt_lengths = None
        if job.prompt_lengths and any(job.prompt_lengths):
            prompt_lengths = [own or len(tokens) for own, tokens in zip(job.prompt_lengths, sequences, strict=True)]
        return DenseWriter(TensorWriter(file, [*DenseWriter.NAMES, *states], facts), sequences, prompt_lengths)
