"""Hands out pieces of the weights, each to all the lanes that want it before the next is read.

The order of the pieces is that of their parameters' paths, in which numbers sort as numbers and names as they were
first asked for. So `layers.3.mlp.experts.7.down_proj` comes after expert 6 and before layer 4. A wrong order could only
cost time, since a piece that is wanted again is read again.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from .lanes import Lanes, Turn
from .memory import PARTS_OF_UNFINISHED_LOGITS, Allowance
from .meter import Meter
from .recipes import Cast, Recipe, Rows

# The parts of a parameter's name.
Path = tuple[str, ...]

# Asking the system for the memory in use takes as long as reading a small piece does.
_BYTES_BETWEEN_LOOKS = 16 << 20


class Stream:
    """`block_paths` are those of the model's blocks, and `owners` the objects that each lane has its own view of."""

    def __init__(
        self, owners: Sequence[object], block_paths: Sequence[Path], device: torch.device, allowance: Allowance
    ) -> None:
        self.lanes = Lanes(owners, self._begin_turn)
        self.meter = Meter(len(block_paths))
        self.device, self.allowance = device, allowance
        self.part_bytes = 0
        self._ranks: dict[Path, int] = {}
        self._order = cache(self._order_of)
        self._block_numbers = {path: number for number, path in enumerate(block_paths)}
        self._block_by_order: dict[Turn, int] = {}
        self._turn: Turn = ()
        # This turn's values, in each dtype that was asked for, and those that must be read whole to get at some rows.
        self._pieces: dict[tuple[object, ...], Tensor] = {}
        self._wholes: dict[Recipe, Tensor] = {}
        self._unfinished_bytes: dict[tuple[int, Path], int] = {}
        self._bytes_since_look = 0

    def piece(self, recipe: Recipe, path: Path, rows: Rows = None, group: int = 0) -> Tensor:
        """Waits for its turn. The values are shared, and must not be changed."""
        turn = (self.lanes.current.calls, self._order(path), group, rows.start if rows else 0)
        if turn != self._turn:
            self.lanes.wait_for(turn)
        key = (recipe, rows, "as wanted")
        if key not in self._pieces:
            self._pieces[key] = self._values(recipe, rows).to(recipe.meta.dtype)
        return self._pieces[key]

    def group_for(self, path: Path, output_bytes: int) -> int:
        """A lane holds its whole output while a matrix passes in slices, so only some lanes may at once."""
        key = (self.lanes.current.calls, path)
        self._unfinished_bytes[key] = self._unfinished_bytes.get(key, 0) + output_bytes
        return (self._unfinished_bytes[key] - 1) // max(PARTS_OF_UNFINISHED_LOGITS * self.part_bytes, output_bytes, 1)

    def rest(self) -> None:
        """Drops what was kept for the lanes that have ended."""
        self._turn = ()
        self.meter.end_reading()
        for kept in (self._pieces, self._wholes, self._unfinished_bytes):
            kept.clear()

    def _begin_turn(self, turn: Turn) -> None:
        self._pieces.clear()
        # An expert's path ends in its number and its matrix.
        if not self._turn or turn[1][:-2] != self._turn[1][:-2]:
            self._wholes.clear()
        self._turn = turn
        if (block := self._block_by_order.get(turn[1])) is not None:
            self.meter.reach(block, self.lanes.share_unstarted)

    def _order_of(self, path: Path) -> Turn:
        order, block = [], None
        for length, part in enumerate(path, 1):
            rank = int(part) if part.isdecimal() else self._ranks.setdefault(path[:length], len(self._ranks))
            order.append(rank)
            block = self._block_numbers.get(path[:length], block)
        if block is not None:
            self._block_by_order[tuple(order)] = block
        return tuple(order)

    def _values(self, recipe: Recipe, rows: Rows) -> Tensor:
        if (recipe, rows) not in self._pieces:
            if isinstance(recipe, Cast):
                values = recipe.rounded(self._values(recipe.of, rows))
            elif rows is None or recipe.has_rows:
                values = self._read(recipe, rows)
            else:
                if recipe not in self._wholes:
                    self._wholes[recipe] = self._read(recipe, None)
                values = self._wholes[recipe][rows.start : rows.stop]
            self._pieces[recipe, rows] = values
        return self._pieces[recipe, rows]

    def _read(self, recipe: Recipe, rows: Rows) -> Tensor:
        # As it is stored, and in fp32.
        size = 6 * recipe.meta.numel() * len(rows) // len(recipe.meta) if rows else 6 * recipe.meta.numel()
        self._bytes_since_look += size
        if self._bytes_since_look > _BYTES_BETWEEN_LOOKS:
            self._bytes_since_look = 0
            self.allowance.make_room_for(size)
        return recipe.read(rows).contiguous().to(self.device)
