"""The candidate's activations for one sequence, and what their names say."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ... import _native


class Dump:
    """Tensors are known by their place in `names`, and are read when they are needed."""

    def __init__(self, native: _native.Dump) -> None:
        self._native = native
        self._tensors = native.tensors()
        self.names = [tensor.name for tensor in self._tensors]
        self.shapes = [tensor.shape for tensor in self._tensors]
        self.dtypes = [tensor.dtype for tensor in self._tensors]
        self.scores = len(self.names) - 1
        # Whether `names` is in the order of execution.
        self.is_in_order = native.is_in_order()
        # The call that gave the tensors had `batch` rows of `length` columns. The sequence is some columns of one row.
        self.batch, self.length, self.row, columns = native.grid()
        self.columns = torch.tensor(columns)
        self._layers = [(tensor.layer, tensor.name_in_any_layer) for tensor in self._tensors]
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

    def is_a_whole_block(self, tensor: int) -> bool:
        return self._tensors[tensor].is_a_whole_block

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
        computed = [tensor for tensor in copies if not self._tensors[tensor].is_named_as_a_copy_or_input]
        computed = [tensor for tensor in computed if not self.is_a_whole_block(tensor)] or computed
        return [outer for outer in computed if not any(self.lies_in(inner, outer) for inner in computed)]

    def steps_among(self, copies: Sequence[int]) -> list[int]:
        """Of tensors with the same values, those that seem computed. The first was, even if it is called an input."""
        first = [min(copies)] if self.is_in_order and copies else []
        return sorted({*first, *self.named_as_ops(copies)})

    def lies_in(self, inner: int, outer: int) -> bool:
        """Whether the names are those of a module and of one of its parts."""
        module = self.names[outer].removesuffix("/output")
        return inner != outer and self.names[inner].startswith((module + ".", module + "/"))
