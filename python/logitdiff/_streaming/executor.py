"""An `Executor` whose model stays in its files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._executor.activations import Activations
from .._executor.executor import Executor, Result, Task, without_callers_shortcuts
from .._executor.precision import configs_of
from .._hooks import find_blocks
from .lazy import LazyWeight
from .memory import Allowance, Shares, Sizes, size_in_words
from .meter import note
from .recipes import Held
from .stream import Stream


class StreamedExecutor(Executor):
    """`model` has lazy weights in fp32. Any other precision is a cast of those, made as they are read."""

    is_streamed = True

    def __init__(self, model: Any, activations: Activations | None, device: torch.device, allowance: Allowance) -> None:
        super().__init__(model, torch.float32, activations)
        self.sizes = Sizes.of(model)
        path_of = {module: tuple(name.split(".")) for name, module in model.named_modules()}
        owners = [self, *model.modules(), *configs_of(model)]
        self._stream = Stream(owners, [path_of[block] for block in find_blocks(model)], device, allowance)
        self._connect_weights()

    @property
    def device(self) -> torch.device:
        return self._stream.device

    @property
    def readings(self) -> int:
        return self._stream.meter.readings

    def prepare_for(self, lengths: Sequence[int], name: str) -> None:
        """Shares out the memory for forward passes of these lengths, and says what they will need."""
        stream, sizes, shares = self._stream, self.sizes, self._share_out(max(lengths))
        of_lanes = sum(sizes.of_a_lane(length, shares.part) for length in lengths)
        readings = -(-of_lanes // shares.lanes)
        needed = stream.allowance.total - max(shares.lanes - of_lanes, 0)
        how_often = "once" if readings == 1 else f"about {readings} times, which more memory would make fewer"
        note(
            f"{name} has {size_in_words(4 * sizes.weights)} of weights in fp32, and is streamed from its files. "
            f"That takes up to {size_in_words(needed)} of memory, and reads them {how_often}."
        )

    def prepare_for_search(self, longest: int) -> None:
        self._share_out(longest)
        # It keeps the logits of its replays in mapped files.
        self._stream.allowance.ignore_files_mapped_from_now()

    def call(self, ids: Tensor, **optional: Any) -> Any:
        self._stream.lanes.current.calls += 1
        return super().call(ids, **optional)

    def together(self, tasks: Sequence[Task[Result]], tokens: Sequence[int] = ()) -> list[Result]:
        stream = self._stream
        sizes = [self.sizes.of_a_lane(length, self.part_bytes) for length in tokens] or [0] * len(tasks)
        if stream.lanes.are_running:
            return stream.lanes.run(tasks, sizes)
        # Lanes do not end in the order that they began in, so none of them may be the one to change torch's settings.
        with torch.no_grad(), without_callers_shortcuts(self.device):
            try:
                return stream.lanes.run(tasks, sizes)
            finally:
                stream.rest()

    def _share_out(self, longest: int) -> Shares:
        stream = self._stream
        shares = Shares.of(self.sizes, longest, stream.allowance, self.device)
        stream.lanes.room = shares.lanes
        stream.part_bytes = self.part_bytes = shares.part
        return shares

    def _connect_weights(self) -> None:
        """Every parameter becomes lazy, since only then can each lane change it for itself."""
        connected: dict[int, LazyWeight] = {}
        for name, weight in list(self.model.named_parameters(remove_duplicate=False)):
            if id(weight) not in connected:
                recipe = weight.recipe if isinstance(weight, LazyWeight) else Held(weight.data)
                connected[id(weight)] = nn.Parameter(LazyWeight.of(recipe), requires_grad=False)
            lazy, (module, _, own_name) = connected[id(weight)], name.rpartition(".")
            lazy.stream, lazy.paths = self._stream, [*lazy.paths, tuple(name.split("."))]
            setattr(self.model.get_submodule(module), own_name, lazy)
        # Buffers are small, and models change some in place.
        for module in self.model.modules():
            for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False):
                values = buffer.recipe.read(None) if isinstance(buffer, LazyWeight) else buffer
                setattr(module, name, values.to(self.device, buffer.dtype))
