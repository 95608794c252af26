"""Calls the model with mistakes in it, and counts the cost."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._executor.executor import Executor, Result, Task, logits_of
from .edits import ModelEdits, ModelInput
from .mistakes import Hypothesis
from .model_parts import ModelParts


class Runner:
    def __init__(self, executor: Executor, parts: ModelParts, sequences: list[list[int]]) -> None:
        self.parts, self.sequences = parts, sequences
        self._executor = executor
        self._device = executor.device
        self._tokens_run = 0.0
        self._readings_before = executor.readings
        # Each block's output, and the hypothesis, sequence and length that gave them. See `prefix_logits`.
        self._block_outputs: dict[int, Any] = {}
        self._block_outputs_key: tuple[Hypothesis, int, int] | None = None

    @property
    def forward_passes(self) -> float:
        """The work so far, in forward passes over all the sequences."""
        return self._tokens_run / sum(map(len, self.sequences))

    @property
    def is_streamed(self) -> bool:
        """Then each step that waits for another costs a reading of the weights, and more trials cost little."""
        return self._executor.is_streamed

    @property
    def readings(self) -> int:
        return self._executor.readings - self._readings_before

    def on_other_sequences(self, sequences: list[list[int]]) -> Runner:
        return Runner(self._executor, self.parts, sequences)

    def together(self, tasks: Sequence[Task[Result]], tokens: Sequence[int] = ()) -> list[Result]:
        """See `Executor.together`."""
        return self._executor.together(tasks, tokens)

    def for_each_sequence(
        self, hypothesis: Hypothesis, baseline_precision: str | None, run: Callable[[ModelEdits, int], Result]
    ) -> list[Result]:
        """Calls `run` with each sequence's index, while the model makes the mistakes."""

        def run_some(sequences: Sequence[int]) -> list[Result]:
            with self.making(hypothesis, baseline_precision) as edits:
                return [run(edits, sequence) for sequence in sequences]

        if not self.is_streamed:
            return run_some(range(len(self.sequences)))
        # A mistake may remember something between two hooks, so sequences that run side by side cannot share one.
        tasks = [partial(run_some, [sequence]) for sequence in range(len(self.sequences))]
        return [result for (result,) in self.together(tasks, list(map(len, self.sequences)))]

    def count_tokens(self, tokens: float) -> None:
        self._tokens_run += tokens

    @contextmanager
    def making(self, hypothesis: Hypothesis, baseline_precision: str | None = None) -> Iterator[ModelEdits]:
        """Within it, the model makes the mistakes. It computes in fp32, or as a baseline in `baseline_precision`."""
        with self._executor.computing_in(baseline_precision or "fp32"), ModelEdits(self.parts) as edits:
            if baseline_precision == "fp32":
                # A second run in fp32 would be identical. A change in the embeddings' last bit makes it round afresh.
                edits.enter_context(self._executor.nudged())
            for mistake in hypothesis:
                mistake.apply(edits)
            yield edits

    def model_input(self, edits: ModelEdits, sequence: int, length: int | None = None) -> ModelInput:
        """The sequence's first `length` tokens, after any mistakes in the input."""
        tokens = self.sequences[sequence][:length]
        model_input = ModelInput(sequence, tokens, rows=list(range(len(tokens))))
        for edit in edits.input_edits:
            edit(model_input)
        return model_input

    def logits(self, edits: ModelEdits, sequence: int, length: int | None = None, skipped_blocks: int = 0) -> Tensor:
        """[position, vocabulary], for the first `length` positions. `skipped_blocks` only lowers the counted cost."""
        model_input = self.model_input(edits, sequence, length)
        ids = torch.tensor([model_input.tokens], device=self._device)
        arguments = {"attention_mask": torch.ones_like(ids), "use_cache": False}
        if model_input.positions is not None:
            arguments["position_ids"] = model_input.positions[None].to(self._device)
        logits = logits_of(self._executor.call(ids, **arguments))[0]
        # The output layer counts as one more block.
        self.count_tokens((1 - skipped_blocks / (len(self.parts.blocks) + 1)) * len(model_input.tokens))

        # Indexing copies the logits, which are large.
        if model_input.rows != list(range(len(logits))):
            logits = logits[model_input.rows]
        for change in edits.logit_changes:
            logits = change(logits)
        return logits

    def prefix_logits(self, hypothesis: Hypothesis, sequence: int, length: int) -> Tensor:
        """The logits for a trial.

        A sweep tries many hypotheses that differ only in their last mistake. If that lies in one layer, the blocks
        before it give the same output every time. So they are run once, and from then on return what they gave.
        """
        layer = hypothesis[-1].layer if hypothesis else None
        if layer is None or layer == 0 or self.is_streamed:
            with self.making(hypothesis) as edits:
                return self.logits(edits, sequence, length)

        input_of_layer = self._cached_block_outputs(hypothesis[:-1], sequence, length)[layer - 1]

        def skip_block(*_arguments: Any, **_named: Any) -> Any:
            return input_of_layer

        with self.making(hypothesis) as edits:
            for block in self.parts.blocks[:layer]:
                edits.replace_forward(block.module, skip_block)
            return self.logits(edits, sequence, length, skipped_blocks=layer)

    def _cached_block_outputs(self, hypothesis: Hypothesis, sequence: int, length: int) -> dict[int, Any]:
        key = (hypothesis, sequence, length)
        if key != self._block_outputs_key:
            # If the model raises below, the outputs are half replaced, and must match no key.
            self._block_outputs_key = None
            with self.making(hypothesis) as edits:
                for block in self.parts.blocks:
                    edits.enter_context(block.module.register_forward_hook(partial(self._keep_output, block.layer)))
                self.logits(edits, sequence, length)
            self._block_outputs_key = key
        return self._block_outputs

    def _keep_output(self, layer: int, _module: nn.Module, _arguments: Any, output: Any) -> None:
        self._block_outputs[layer] = output
