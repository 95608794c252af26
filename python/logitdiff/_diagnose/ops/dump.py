"""The candidate's activations for one sequence, and what their names say."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ... import _native

# Some people count their tensors, as in "0017_Qcur-3", to keep them in order.
_COUNTER = re.compile(r"^\d+[_:\- ]")
_COPY = re.compile(r"view|reshape|permute|transpose|cont\b|cache|copy|cast|set_rows|[/._]in(put)?s?$", re.IGNORECASE)
# `capture` stores a block's output once more under this name.
_LAYER = re.compile(r"layers\.\d+")


class Dump:
    """Tensors are known by their place in `names`, and are read when they are needed."""

    def __init__(self, native: _native.Dump) -> None:
        self._native = native
        self.names, layers, self.shapes, self.dtypes = zip(*native.tensors(), strict=True)
        self.scores = len(self.names) - 1
        # Whether `names` is in the order of execution.
        self.is_in_order = native.is_in_order()
        # The call that gave the tensors had `batch` rows of `length` columns. The sequence is some columns of one row.
        self.batch, self.length, self.row, columns = native.grid()
        self.columns = torch.tensor(columns)
        patterns = map(_pattern, self.names, layers)
        self._layers: list[tuple[int | None, str]] = list(zip(layers, patterns, strict=True))
        self._by_layer_and_pattern = {own: tensor for tensor, own in enumerate(self._layers)}

    def __len__(self) -> int:
        return len(self.names)

    def read(self, tensor: int) -> Tensor:
        values = np.frombuffer(self._native.read(tensor), np.float32)
        return torch.from_numpy(values).view(self.shapes[tensor])

    def layer_of(self, tensor: int) -> int | None:
        return self._layers[tensor][0]

    def pattern_of(self, tensor: int) -> str:
        """Its name without its layer, as "Qcur-*"."""
        return self._layers[tensor][1]

    def sibling(self, tensor: int, layers_later: int) -> int | None:
        """The tensor of the same name in another layer."""
        layer, pattern = self._layers[tensor]
        return None if layer is None else self._by_layer_and_pattern.get((layer + layers_later, pattern))

    def first_of(self, copies: Sequence[int], layer: int | None) -> int:
        """Of tensors that hold the same values, the one that computed them."""
        if self.is_in_order:
            return min(copies)

        def likelihood(tensor: int) -> tuple[bool, bool, int]:
            is_wide = self.dtypes[tensor] not in ("float16", "bfloat16")
            return self.layer_of(tensor) == layer, is_wide, -len(self.names[tensor])

        return max(self.named_as_ops(copies) or copies, key=likelihood)

    def named_as_ops(self, copies: Sequence[int]) -> list[int]:
        """Those that by their names are neither a copy, nor a module that hands on the output of its last part."""
        computed = [tensor for tensor in copies if not _COPY.search(self.names[tensor])]
        computed = [tensor for tensor in computed if not _LAYER.fullmatch(self.names[tensor])] or computed
        return [outer for outer in computed if not any(self.lies_in(inner, outer) for inner in computed)]

    def steps_among(self, copies: Sequence[int]) -> list[int]:
        """Of tensors with the same values, those that seem computed. The first was, even if it is called an input."""
        first = [min(copies)] if self.is_in_order and copies else []
        return sorted({*first, *self.named_as_ops(copies)})

    def lies_in(self, inner: int, outer: int) -> bool:
        """Whether the names are those of a module and of one of its parts."""
        module = self.names[outer].removesuffix("/output")
        return inner != outer and self.names[inner].startswith((module + ".", module + "/"))


def _pattern(name: str, layer: int | None) -> str:
    return re.sub(rf"(?:(?<![A-Za-z\d])|(?<=_l)|(?<=layer)){layer}(?![A-Za-z\d])", "*", _COUNTER.sub("", name), count=1)
