"""How a parameter's values are made from a checkpoint's tensors.

transformers renames, stacks, joins and transposes tensors as it loads them. A recipe is a record of those steps, from
which some rows can be made without the rest. For example, the experts of a block are

    Step(cat, [Stack(gate of each expert), Stack(up of each expert)], dim=1)

and row 5 of that reads two of the checkpoint's tensors. *Rows* are indices of the first axis.

A recipe gives exact values, but perhaps in a narrower dtype than its own, since widening last moves the fewest bytes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .._native import Decoded

# None stands for all.
Rows = range | None

# These only move values, and treat each row alike unless their arguments name the first axis.
_MOVES = {"cat", "concat", "chunk", "split", "transpose", "permute"}


class Recipe:
    # A tensor without values, of the same shape and dtype.
    meta: Tensor

    @property
    def has_rows(self) -> bool:
        """Whether some rows cost less than all."""
        return bool(self.meta.ndim)

    def read(self, rows: Rows) -> Tensor:
        """`rows` must be None unless it `has_rows`."""
        raise NotImplementedError


class Stored(Recipe):
    def __init__(self, checkpoint: Decoded, name: str, dtype: str, shape: list[int]) -> None:
        self._checkpoint, self._name = checkpoint, name
        self.meta = torch.empty(shape, dtype=getattr(torch, dtype), device="meta")

    def read(self, rows: Rows) -> Tensor:
        shape = self.meta.shape
        if not self.meta.numel():
            return torch.empty(shape, dtype=self.meta.dtype)
        if rows is not None:
            shape = (len(rows), *shape[1:])
        start = rows.start if rows else 0
        contents = self._checkpoint.read(self._name, start, start + (shape[0] if shape else 1))
        return torch.frombuffer(contents, dtype=self.meta.dtype).view(shape)


class Held(Recipe):
    """Values that are small enough to stay in memory."""

    def __init__(self, values: Tensor) -> None:
        self._values, self.meta = values, values.to("meta")

    def read(self, rows: Rows) -> Tensor:
        return self._values if rows is None else self._values[rows.start : rows.stop]


@dataclass(frozen=True)
class Cast(Recipe):
    """Two casts of one recipe to one dtype are equal, so that lanes share the result."""

    of: Recipe
    dtype: torch.dtype

    @cached_property
    def meta(self) -> Tensor:
        return torch.empty(self.of.meta.shape, dtype=self.dtype, device="meta")

    @property
    def has_rows(self) -> bool:
        return self.of.has_rows

    def read(self, rows: Rows) -> Tensor:
        return self.rounded(self.of.read(rows))

    def rounded(self, values: Tensor) -> Tensor:
        is_exact = values.is_floating_point() and torch.promote_types(values.dtype, self.dtype) == self.dtype
        return values if is_exact else values.to(self.dtype)


class Stack(Recipe):
    def __init__(self, items: list[Recipe]) -> None:
        first = items[0].meta
        if any(item.meta.shape != first.shape for item in items):
            raise ValueError("the tensors of a stack differ in their shapes")
        self._items = items
        self.meta = first.new_empty(len(items), *first.shape)

    def read(self, rows: Rows) -> Tensor:
        items = [self._items[row].read(None) for row in rows or range(len(self._items))]
        return items[0][None] if len(items) == 1 else torch.stack(items)


class Step(Recipe):
    """Any other function of recipes. `output` says which of its results is meant, if it has several."""

    def __init__(self, function: Callable[..., Any], arguments: Any, output: int | None = None) -> None:
        self._function, self._arguments, self._output = function, arguments, output
        self._only_moves = getattr(function, "__name__", None) in _MOVES
        self.meta = self._call(lambda recipe: recipe.meta)

    @cached_property
    def has_rows(self) -> bool:
        def first_row(recipe: Recipe) -> Tensor:
            if not recipe.has_rows or len(recipe.meta) != len(self.meta):
                raise IndexError
            return recipe.meta[:1]

        try:
            return self._only_moves and self._call(first_row).shape == (1, *self.meta.shape[1:])
        except (IndexError, RuntimeError):
            return False

    def read(self, rows: Rows) -> Tensor:
        if self._only_moves:
            return self._call(lambda recipe: recipe.read(rows))
        return self._call(lambda recipe: recipe.read(None).to(recipe.meta.dtype))

    def _call(self, value_of: Callable[[Recipe], Tensor]) -> Tensor:
        args, kwargs = tree_map_only(Recipe, value_of, self._arguments)
        result = self._function(*args, **kwargs)
        return result if self._output is None else result[self._output]


class Changed(Recipe):
    """A mistake in the weights. It keeps their shape, and treats each expert of a stack alike."""

    def __init__(self, of: Recipe, change: Callable[[Tensor], Tensor]) -> None:
        self._of, self._change, self.meta = of, change, of.meta

    @property
    def has_rows(self) -> bool:
        return self.meta.ndim > 2 and self._of.has_rows

    def read(self, rows: Rows) -> Tensor:
        return self._change(self._of.read(rows).to(self.meta.dtype))


def cast(recipe: Recipe, dtype: torch.dtype) -> Recipe:
    return recipe if recipe.meta.dtype == dtype else Cast(recipe, dtype)


def stored_in(checkpoint: Decoded) -> dict[str, Recipe]:
    return {name: Stored(checkpoint, name, dtype, shape) for name, dtype, shape in checkpoint.tensors()}


def slices_of(recipe: Recipe, most_bytes: int) -> list[Rows]:
    """Rows that make up the whole, each of at most so many bytes in fp32 where that can be."""
    size = 4 * recipe.meta.numel()
    if size <= most_bytes or not recipe.has_rows:
        return [None]
    count = len(recipe.meta)
    step = max(most_bytes * count // size, 1)
    return [range(start, min(start + step, count)) for start in range(0, count, step)]
