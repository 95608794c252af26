"""Runs a decoder on sequences of tokens, and stores them end to end without padding."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from .._executor.execution import Execution
from .._executor.executor import Executor
from .._executor.mode import Mode
from .._hooks import find_blocks, state_names, watch
from .._native import AtomicFile, TensorWriter
from .._protocol import Score
from .long_sequences import chunk_for_long_sequences
from .named import find_modules, watch_modules
from .writers import DenseWriter, TopWriter

# The sample on which a mode is tried goes this far past its first chunk.
_SAMPLED_TOKENS = 24


class SequenceRecording:
    def __init__(self, executor: Executor, request: Score) -> None:
        self._executor, self._outputs = executor, request.outputs
        self._sequences, self._prompt_lengths = request.inputs.tokens, request.inputs.prompt_lengths
        self._precision = request.arithmetic.precision
        self.tokens = sum(map(len, self._sequences))
        self.longest = max(map(len, self._sequences))

    def sample(self, mode: Mode, to_test: Mode) -> Tensor:
        first_chunk = to_test.size if to_test.name == "chunked" else 0
        tokens = max(self._sequences, key=len)[: first_chunk + _SAMPLED_TOKENS]
        # Only a shorter sequence beside it is padded in a batch.
        sequences = [tokens, tokens[: len(tokens) * 2 // 3 or 1]] if to_test.name == "batched" else [tokens]
        rows: list[Tensor] = []
        Execution(self._executor, mode, lambda _, logits: rows.append(logits)).run(sequences)
        return torch.cat(rows)[min(first_chunk, len(tokens) - 1) :]

    def write(self, mode: Mode, file: AtomicFile, facts: dict[str, str], advance: Callable[[int], None]) -> None:
        model, outputs = self._executor.model, self._outputs
        long_chunk = chunk_for_long_sequences(self._executor, self, mode, self._precision)
        blocks = find_blocks(model) if outputs.layers else []
        # Lines of logprobs have no place for states.
        can_watch = outputs.top_k is None and not mode.is_graph
        modules = find_modules(model, outputs.activations) if can_watch else {}
        writer = self._writer(file, facts, [*state_names(len(blocks)), *modules])

        def sink(name: str, rows: Tensor) -> None:
            writer.append(name, rows)
            advance(len(rows) if name == "logits" else 0)

        execution = Execution(self._executor, mode, sink, long_chunk)
        with (
            watch(blocks, execution.emit, sublayers=outputs.layers == "all"),
            watch_modules(modules, execution.emit_if_by_token) as next_call,
        ):
            execution.run(self._sequences, self._prompt_lengths, next_call)
        writer.finish()

    def _writer(self, file: AtomicFile, facts: dict[str, str], states: list[str]) -> DenseWriter | TopWriter:
        sequences = self._sequences
        if self._outputs.top_k is not None:
            return TopWriter(file, self._outputs.top_k, sequences, self._prompt_lengths, facts)
        prompt_lengths = None
        if any(self._prompt_lengths):
            prompt_lengths = [own or len(tokens) for own, tokens in zip(self._prompt_lengths, sequences, strict=True)]
        return DenseWriter(TensorWriter(file, [*DenseWriter.NAMES, *states], facts), sequences, prompt_lengths)
