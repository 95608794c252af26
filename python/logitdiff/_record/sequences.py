"""Runs a decoder on sequences of tokens, and stores them end to end without padding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from .._streaming.journal import Journal

# The sample on which a mode is tried goes this far past its first chunk.
_SAMPLED_TOKENS = 24


class SequenceRecording:
    def __init__(self, executor: Executor, request: Score, journal: Journal | None = None) -> None:
        self._executor, self._outputs, self._journal = executor, request.outputs, journal
        self._sequences, self._prompt_lengths = request.inputs.tokens, request.inputs.prompt_lengths
        self._precision = request.arithmetic.precision
        self.tokens = sum(map(len, self._sequences))
        self.longest = max(map(len, self._sequences))
        # It is switched off once the model has shown that it needs a whole mask.
        self.attends_in_parts = executor.is_transformers and executor.can_attend_by("eager")

    def sample(self, mode: Mode, to_test: Mode) -> Tensor:
        first_chunk = to_test.size if to_test.name == "chunked" else 0
        tokens = max(self._sequences, key=len)[: first_chunk + _SAMPLED_TOKENS]
        # Only a shorter sequence beside it is padded in a batch.
        sequences = [tokens, tokens[: len(tokens) * 2 // 3 or 1]] if to_test.name == "batched" else [tokens]
        rows: list[Tensor] = []
        execution = Execution(self._executor, mode, lambda _, logits: rows.append(logits))
        with self._resumable(f"sample-{mode.name}-{to_test.name}", execution):
            execution.run(sequences)
        return torch.cat(rows)[min(first_chunk, len(tokens) - 1) :]

    def write(self, mode: Mode, file: AtomicFile, facts: dict[str, str], advance: Callable[[int], None]) -> None:
        executor, outputs = self._executor, self._outputs
        long_chunk = None if self.attends_in_parts else chunk_for_long_sequences(executor, self, mode, self._precision)
        blocks = find_blocks(executor.model) if outputs.layers else []
        # Lines of logprobs have no place for states.
        can_watch = outputs.top_k is None and not mode.is_graph
        modules = find_modules(executor.model, outputs.activations) if can_watch else {}
        writer = self._writer(file, facts, [*state_names(len(blocks)), *modules])
        first_rows = [0, *accumulate(map(len, self._sequences))]

        def run(group: slice) -> None:
            written: Counter[str] = Counter()

            def sink(name: str, rows: Tensor) -> None:
                writer.put(name, rows, first_rows[group.start] + written[name])
                written[name] += len(rows)
                advance(len(rows) if name == "logits" else 0)

            execution = Execution(executor, mode, sink, self.attends_in_parts, long_chunk)
            with (
                self._resumable(f"{mode.name}-{self.attends_in_parts}-{group.start}", execution) as emit,
                watch(blocks, partial(emit, is_needed=True), sublayers=outputs.layers == "all"),
                watch_modules(modules, emit) as next_call,
            ):
                execution.run(self._sequences[group], self._prompt_lengths[group], next_call)

        groups = self._groups(mode)
        tokens = [max(map(len, self._sequences[group])) * (group.stop - group.start) for group in groups]
        executor.together([partial(run, group) for group in groups], tokens)
        writer.finish()

    def _groups(self, mode: Mode) -> list[slice]:
        """The sequences that run one after the other. For a streamed model, each call of it is a group of its own."""
        count = len(self._sequences)
        size = count if not self._executor.is_streamed else mode.size if mode.name == "batched" else 1
        return [slice(start, min(start + size, count)) for start in range(0, count, size)]

    @contextmanager
    def _resumable(self, label: str, execution: Execution) -> Iterator[Callable[..., Any]]:
        if self._journal is None:
            yield execution.emit
        else:
            with self._journal.keeping(label, find_blocks(self._executor.model), execution.emit) as emit:
                yield emit

    def _writer(self, file: AtomicFile, facts: dict[str, str], states: list[str]) -> DenseWriter | TopWriter:
        sequences = self._sequences
        if self._outputs.top_k is not None:
            return TopWriter(file, self._outputs.top_k, sequences, self._prompt_lengths, facts)
        prompt_lengths = None
        if any(self._prompt_lengths):
            prompt_lengths = [own or len(tokens) for own, tokens in zip(self._prompt_lengths, sequences, strict=True)]
        return DenseWriter(TensorWriter(file, [*DenseWriter.NAMES, *states], facts), sequences, prompt_lengths)
