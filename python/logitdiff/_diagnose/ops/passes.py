"""Runs the reference under a tracer: the whole model, or only some of its blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from ..clock import Clock
from ..edits import ModelEdits
from ..mistakes import NO_MISTAKES, Hypothesis
from ..replay import Replayer
from ..sample import sample_candidate
from .dump import Dump
from .index import Index, Wanted
from .layouts import Reading, View, readings_of
from .tracing import Op, OpKey, PassEnded, Tracer
from .walk import Pair, Walk


class Passes:
    def __init__(
        self, replayer: Replayer, dump: Dump, sequence: int, clock: Clock, mistakes: Hypothesis = NO_MISTAKES
    ) -> None:
        runner, candidate, self._mistakes = replayer.runner, replayer.candidate, mistakes
        self._runner, self.sequence, self._clock = runner, sequence, clock
        self.length = len(runner.sequences[sequence])
        self._count = 0
        # Each block's output in the last walk of the whole model that assumed nothing.
        self._block_outputs: dict[int, Any] = {}
        # In such a model a block hands its keys and values on to later ones, so it cannot be skipped.
        self._can_skip = not runner.parts.setting("num_kv_shared_layers")
        self.sample = sample_candidate(candidate, self.logits_with({}).shape[-1])[sequence]
        # If the port has logits for only the last positions, its other tensors may have only those too.
        row_counts = list(dict.fromkeys([self.length, self.length - self.sample.first_position]))
        self.index = Index(dump, self._survey(row_counts))

    def walk(self, unit: float, assumed: Sequence[Pair] = ()) -> Walk:
        walk = Walk(self.index, unit, assumed)

        def keep_outputs(edits: ModelEdits) -> None:
            for block in self._runner.parts.blocks if not assumed else ():
                edits.enter_context(block.module.register_forward_hook(partial(self._keep_output, block.layer)))

        self._run(Tracer(self.length, walk.see, unit), keep_outputs)
        return walk

    def walk_stages(self, unit: float, assumed: Sequence[Pair], first: int, last: int) -> Walk:
        """The blocks before stage `first` give what they gave in the last whole walk."""
        skipped = self._runner.parts.blocks[: max(first - 1, 0)] if self._can_skip else []
        walk = Walk(self.index, unit, assumed, first if skipped else 0)
        tracer = Tracer(self.length, walk.see, unit)

        def as_activation(tensor: Tensor) -> Tensor:
            tracer.take_as_activation(copy := tensor.clone())
            return copy

        def skip_block(*_arguments: Any, **_named: Any) -> Any:
            return tree_map_only(Tensor, as_activation, self._block_outputs[first - 2])

        def skip_blocks(edits: ModelEdits) -> None:
            for block in skipped:
                edits.replace_forward(block.module, skip_block)

        self._run(tracer, skip_blocks, last)
        return walk

    def logits_with(self, outputs: dict[OpKey, tuple[Reading, Tensor]]) -> Tensor:
        """Those of the plain reference, in which only these ops' outputs are replaced."""

        def replace(tracer: Tracer, op: Op, output: Tensor) -> None:
            if op.key in outputs:
                reading, values = outputs[op.key]
                if reading in readings_of(output, tracer, self.index.row_counts):
                    reading.write(output, values, tracer)

        return self._run(Tracer(self.length, replace))

    def head_size_of(self, op: Op, view: View) -> int | None:
        """For the output of a projection in attention, which has not been cut into heads yet."""
        parts = self._runner.parts
        attention = parts.blocks[op.layer].attention if op.layer is not None else None
        size = getattr(attention, "head_dim", None)
        if attention is None or not isinstance(size, int) or view.size.width % size:
            return None
        output = parts.blocks[op.layer or 0].attention_output
        is_after_the_heads = output is not None and op.key.module == parts.name(output)
        return size if op.key.module.startswith(parts.name(attention)) and not is_after_the_heads else None

    def _survey(self, row_counts: list[int]) -> Wanted:
        wanted = Wanted(row_counts)

        def note(tracer: Tracer, _op: Op, output: Tensor) -> None:
            for reading in readings_of(output, tracer, row_counts):
                wanted.add(reading)

        self._run(Tracer(self.length, note))
        return wanted

    def _keep_output(self, layer: int, _module: nn.Module, _arguments: Any, output: Any) -> None:
        self._block_outputs[layer] = tree_map_only(Tensor, Tensor.clone, output)

    def _run(self, tracer: Tracer, edit: Callable[[ModelEdits], None] | None = None, last: int | None = None) -> Any:
        """The logits, or None if the pass ends before them."""

        def run() -> Tensor | None:
            with self._runner.making(self._mistakes) as edits, suppress(PassEnded), tracer.following(edits.parts, last):
                if edit:
                    edit(edits)
                return self._runner.logits(edits, self.sequence)
            return None

        self._count += 1
        self._clock.check(self._count)
        return self._runner.together([run], [self.length])[0]
