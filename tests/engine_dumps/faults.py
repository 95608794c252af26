"""Ways to spoil an op's output, in a form that every engine can apply while it runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .reading import Dump

# Each kind of fault, and the parts of a tensor that it can hit.
KINDS = {
    "scale": ("all", "head", "channels", "position", "last positions"),
    "noise": ("all", "head", "channels", "position", "last positions"),
    "zeros": ("head", "channels", "position", "last positions"),
    "heads swapped": ("all", "last positions"),
    "channels swapped": ("all", "head", "channels"),
    "nan": ("position",),
    "skipped": ("all",),
}


class Change(NamedTuple):
    """The wrong output is `right.flat[sources] * scales + offsets`. All three have the output's shape."""

    sources: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray


# By the tensors' names in the dump. None skips the op, which then gives its first input.
Changes = dict[str, Change | None]


class DoesNotFit(Exception):
    """The tensor lacks the axis that the fault needs."""


@dataclass(frozen=True)
class Fault:
    kind: str
    part: str = "all"
    # A scale is 1 + size, and noise is this share of the tensor's root mean square.
    size: float = 0.5
    # Chooses the head, the channels, the position and the noise.
    seed: int = 0

    def changes(self, correct: Dump, names: Sequence[str], head_size: int) -> Changes:
        """`correct` is a dump of the same tokens. Their number should be no other axis's length, as a prime is not."""
        positions = correct["input_ids"].shape[-1]
        return {name: self._change(correct[name].astype(np.float32), positions, head_size) for name in names}

    def place(self, correct: Dump, name: str, head_size: int) -> dict[str, list[int]]:
        """The first and the last of the positions, heads or channels that are hit."""
        return self._choose(_Axes(correct[name].shape, correct["input_ids"].shape[-1], head_size))[1]

    def _change(self, values: np.ndarray, positions: int, head_size: int) -> Change | None:
        if self.kind == "skipped":
            return None
        axes = _Axes(values.shape, positions, head_size)
        is_hit = self._choose(axes)[0]
        in_order = np.arange(values.size, dtype=np.int32).reshape(values.shape)
        sources, scales, offsets = in_order, 1.0, 0.0
        if self.kind == "scale":
            scales = 1 + self.size
        elif self.kind == "zeros":
            scales = 0.0
        elif self.kind == "nan":
            offsets = np.nan
        elif self.kind == "noise":
            # Masked scores are near the lowest number of their type.
            usual = values[np.abs(values) < 3e4].astype(np.float64)
            noise = np.random.default_rng(self.seed).standard_normal(values.shape)
            offsets = self.size * np.sqrt(np.mean(usual**2)) * noise
        else:
            sources = axes.with_neighbours_swapped(in_order, heads=self.kind == "heads swapped")
        return Change(
            np.where(is_hit, sources, in_order),
            np.where(is_hit, scales, 1).astype(np.float32),
            np.where(is_hit, offsets, 0).astype(np.float32),
        )

    def _choose(self, axes: _Axes) -> tuple[np.ndarray, dict[str, list[int]]]:
        if self.part == "all":
            return np.ones(axes.shape, bool), {}
        random = np.random.default_rng(self.seed)
        axis = {"head": "heads", "channels": "channels"}.get(self.part, "positions")
        numbers = getattr(axes, axis)()
        count = int(numbers.max()) + 1
        if self.part == "channels":
            length = max(2, count // int(random.choice([4, 8, 16])) // 2 * 2)
            first = length * int(random.integers(max(1, count // length)))
        elif self.part == "last positions":
            length = min(count, int(random.integers(2, 9)))
            first = count - length
        else:
            first, length = int(random.integers(count)), 1
        is_hit = (first <= numbers) & (numbers < first + length)
        return np.broadcast_to(is_hit, axes.shape), {axis: [first, first + length - 1]}


class _Axes:
    """Gives each value of a tensor the number of its position, head or channel."""

    def __init__(self, shape: tuple[int, ...], positions: int, head_size: int) -> None:
        self.shape, self._head_size = shape, head_size
        self._position_axis = shape.index(positions) if positions in shape else None
        others = [axis for axis, length in enumerate(shape[:-1]) if length > 1 and length % positions]
        self._head_axis = min(others, key=shape.__getitem__, default=None)

    def positions(self) -> np.ndarray:
        if self._position_axis is None:
            raise DoesNotFit
        return self._along(self._position_axis)

    def channels(self) -> np.ndarray:
        if self.shape[-1] < 4:
            raise DoesNotFit
        return self._along(len(self.shape) - 1)

    def heads(self) -> np.ndarray:
        """In a mixture these may be a token's experts, and in a plain row they are runs of a head's size."""
        if self._head_axis is not None:
            return self._along(self._head_axis)
        if self.shape[-1] % self._head_size or self.shape[-1] == self._head_size:
            raise DoesNotFit
        return self.channels() // self._head_size

    def with_neighbours_swapped(self, values: np.ndarray, *, heads: bool) -> np.ndarray:
        """0 and 1 change places, 2 and 3, and so on."""
        count = int((self.heads() if heads else self.channels()).max()) + 1
        order = np.minimum(np.arange(count) ^ 1, count - 1)
        if heads and self._head_axis is not None:
            return values.take(order, self._head_axis)
        return values.reshape(*self.shape[:-1], count, -1).take(order, -2).reshape(self.shape)

    def _along(self, axis: int) -> np.ndarray:
        return np.indices(self.shape, sparse=True)[axis]
