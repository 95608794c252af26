"""Finds the port's tensors that resemble one of the reference's, without reading them.

Each view has a *sketch*: its values at the same few places as every other matrix of its size. Two measures compare
sketches, and neither is swayed by a few huge values:

    agreement = the share of neighbouring values that rise or fall in both, from -1 to 1
    distance  = the mean of |a - b| / (|a| + |b|)

The agreement with all views is one product of a matrix and a vector. It ignores a factor, so it only makes a shortlist.
The distance is about 0.7 for unrelated tensors, 0.05 for a factor of 1.1, and 0.01 for bf16's noise.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from . import limits
from .dump import Dump
from .fit import differences
from .layouts import Columns, Reading, Size, View, columns_of, cut_rows, rows_of

_SKETCH_VALUES = 128
_SHORTLIST = 12
_MATRICES_KEPT = 64
_LARGEST = 1e30


@dataclass
class Wanted:
    """What the reference's tensors look like."""

    row_counts: list[int]
    sizes: set[Size] = field(default_factory=set)
    head_sizes: set[int] = field(default_factory=set)
    entry_counts: set[int] = field(default_factory=lambda: {1})

    def add(self, reading: Reading) -> None:
        self.sizes.add(reading.size)
        self.entry_counts.add(reading.entries)
        if reading.head_size:
            self.head_sizes.add(reading.head_size)


class Resemblance(NamedTuple):
    view: View
    agreement: float
    distance: float


class _Table(NamedTuple):
    views: list[View]
    sketches: Tensor
    steps: Tensor


class Index:
    def __init__(self, dump: Dump, wanted: Wanted) -> None:
        self.dump, self.row_counts = dump, wanted.row_counts
        self.views_of: dict[int, list[View]] = defaultdict(list)
        # Masks and the like, whose values say nothing of where they belong.
        self.trivial: set[int] = set()
        self._wanted = wanted
        self._rows = lru_cache(_MATRICES_KEPT)(lambda tensor, rows: cut_rows(dump.read(tensor), rows, dump).flatten(1))
        self._layouts = cache(self._list_layouts)

        sketches: dict[Size, list[tuple[View, Tensor]]] = defaultdict(list)
        for tensor in range(len(dump)):
            for view, sketch in self._sketch_views(tensor):
                sketches[view.size].append((view, sketch))
                self.views_of[tensor].append(view)
        self._tables = {size: _table(entries) for size, entries in sketches.items()}

    def read(self, view: View) -> Tensor:
        rows: Tensor = self._rows(view.tensor, view.rows)
        return rows if view.columns.is_plain else rows[:, view.columns.indices]

    def resembling(self, matrix: Tensor, size: Size) -> list[Resemblance]:
        """The closest first."""
        if size not in self._tables:
            return []
        table, (rows, columns) = self._tables[size], _places(size)
        sketch = _sketch(matrix[rows, columns])
        agreements = table.steps @ _steps(sketch)
        count = max(min(_SHORTLIST, len(agreements)), int((agreements > limits.CLOSE_AGREEMENT).sum()))
        agreements, shortlist = agreements.topk(count)
        theirs = table.sketches[shortlist]
        shares = (differences(theirs, sketch).abs() / (theirs.abs() + sketch.abs())).nan_to_num(0, 1)
        is_informative = ((theirs != 0) | (sketch != 0)) & (sketch > -_LARGEST)
        distances = (shares.clamp_max(1) * is_informative).sum(1) / is_informative.sum(1).clamp_min(1)
        found = zip(shortlist.tolist(), agreements.tolist(), distances.tolist(), strict=True)
        resemblances = [Resemblance(table.views[own], agreement, distance) for own, agreement, distance in found]
        return sorted(
            (own for own in resemblances if own.agreement > limits.LEAST_AGREEMENT), key=lambda own: own.distance
        )

    def _sketch_views(self, tensor: int) -> list[tuple[View, Tensor]]:
        values, views = self.dump.read(tensor), []
        if _is_mask(values):
            self.trivial.add(tensor)
        for rows in rows_of(values.shape, self.dump, self.row_counts, self._wanted.entry_counts):
            cut = cut_rows(values, rows, self.dump)
            flat = cut.flatten()
            for size, columns, places in self._layouts(*cut.shape):
                if size.is_shuffled == (rows.entries == size.slots > 1):
                    views.append((View(tensor, rows, columns, size), _sketch(flat[places])))
        return views

    def _list_layouts(self, count: int, groups: int, channels: int) -> list[tuple[Size, Columns, Tensor]]:
        """The layouts of a tensor of this shape, each with the flat places of its sketch."""
        layouts = []
        for size in sorted(size for size in self._wanted.sizes if size.rows == count):
            rows, columns = _places(size)
            for own in columns_of(groups, channels, size.width, self._wanted.head_sizes, len(self.dump.columns)):
                layouts.append((size, own, rows * groups * channels + own.indices[columns]))
        return layouts


@cache
def _places(size: Size) -> tuple[Tensor, Tensor]:
    """The rows and columns of a sketch, as [value, slot]."""
    random, slot_width = torch.Generator().manual_seed(0), size.width // size.slots
    rows = torch.randint(size.rows, (_SKETCH_VALUES, 1), generator=random)
    columns = torch.randint(slot_width, (_SKETCH_VALUES, 1), generator=random)
    columns = columns + slot_width * torch.arange(size.slots)
    if size.is_shuffled:
        return torch.arange(size.rows).repeat_interleave(size.slots)[None], columns.repeat(1, size.rows)
    return rows, columns


def _sketch(values: Tensor) -> Tensor:
    """The sum over the experts' parts does not depend on their order."""
    return values.sum(1).nan_to_num(_LARGEST).clamp(-_LARGEST, _LARGEST)


def _steps(sketches: Tensor) -> Tensor:
    """Whether each value is above the one before it, scaled so that the product of two of these is their agreement."""
    return torch.nn.functional.normalize((sketches - sketches.roll(1, -1)).sign(), dim=-1)


def _table(entries: list[tuple[View, Tensor]]) -> _Table:
    sketches = torch.stack([sketch for _, sketch in entries])
    return _Table([view for view, _ in entries], sketches, _steps(sketches))


def _is_mask(values: Tensor) -> bool:
    low, high = values.aminmax()
    return bool((low < 0 or high > 0) and ((values == low) | (values == high)).all())
