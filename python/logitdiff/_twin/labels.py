"""Follows a forward pass, and labels each tensor with the weights that it is proportional to.

For example, `silu(gate(x)) * up(x)` has the label of `up`: doubling that matrix doubles it, and doubling `gate` does
something else. `levels` uses this to give a tensor a size, whatever factors a family has put on the way.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

_PRODUCTS = {"linear", "matmul", "mm", "addmm", "bmm", "baddbmm", "grouped_mm", "einsum", "conv1d", "embedding"}
# What comes out of these is not proportional to what went in. A soft cap nearly is, so tanh is not among them.
_CURVES = {"sigmoid", "softmax", "softplus", "silu", "gelu", "relu", "exp", "log", "sqrt", "rsqrt", "pow", "square"}
# These take only a shape or a dtype from their second tensor.
_CASTS = {"to", "type_as", "view_as", "expand_as"}
SUMS = {"add", "iadd"}
# Factors are powers of the fourth root of two, so that machines which round differently still make the same twin.
_STEPS_PER_DOUBLING = 4


@dataclass(eq=False)
class Knob:
    """Weights that are scaled together: a matrix and its bias, or those of a norm."""

    tensors: list[Tensor]
    is_norm: bool = False
    # Some norms multiply by 1 + w.
    offset: float = 0.0

    def turn(self, factor: float, rows: Tensor | None = None) -> None:
        part = slice(None) if rows is None else rows
        first, *biases = self.tensors
        first.data[part] = (first.data[part] + self.offset) * factor - self.offset
        for bias in biases:
            bias.data[part] *= factor


# Stands for a term that no weights can scale, such as a table of sines or the output of a norm without weights.
FIXED = Knob([], is_norm=True)


@dataclass(frozen=True, eq=False)
class _Label:
    # Turning all of these by f scales the tensor by f ** power.
    knobs: tuple[Knob, ...] = ()
    power: int = 1
    # For a tensor that no token has gone into, such as the transpose of a matrix: the weights that it is made of.
    weights: tuple[Tensor, ...] = ()


class Labels:
    def __init__(self, model: nn.Module) -> None:
        self._labels = WeakIdKeyDictionary()
        for weight in model.parameters():
            self._labels[weight] = _Label(weights=(weight,))
        # By the identity of their first tensor, in the order of their first use.
        self._knobs: dict[int, Knob] = {id(FIXED): FIXED}
        self._latest_products: dict[Knob, Tensor] = {}

    def knobs_of(self, tensor: Tensor) -> tuple[Knob, ...]:
        return self._label(tensor).knobs

    def is_unlabelled(self, tensor: Tensor) -> bool:
        return not (self._label(tensor).knobs or self._label(tensor).weights)

    def depends_on(self, tensor: Tensor, matrix: Tensor) -> bool:
        return self._knobs.get(id(matrix)) in self.knobs_of(tensor)

    def age_of(self, tensor: Tensor) -> int:
        """Greater for a tensor whose weights were first used earlier in the model."""
        return -min(map(list(self._knobs.values()).index, self.knobs_of(tensor)))

    def label(self, tensor: Tensor, knob: Knob) -> None:
        self._labels[tensor] = _Label((knob,))

    def knob_of_norm(self, norm: nn.Module) -> Knob:
        weights = list(norm.parameters())
        if not weights:
            return FIXED
        # When it is first met, its weights still scatter about the value that makes it multiply by 1.
        offset = 1.0 if weights[0].mean() < 0.5 else 0.0
        return self._knobs.setdefault(id(weights[0]), Knob(weights, is_norm=True, offset=offset))

    def follow(self, operation: str, arguments: list[Any], result: Any) -> None:
        """Labels the result of one of torch's operations."""
        outputs = _floats_in([arguments[0] if operation == "setitem" else result])
        if outputs:
            label = self._label_of_result(operation, _floats_in(arguments), outputs[0])
            for output in outputs:
                if not isinstance(output, nn.Parameter):
                    self._labels[output] = label

    def scale(self, tensor: Tensor, factor: float, rows: Tensor | None = None) -> None:
        """Scales the weights behind a tensor, and the tensor itself as if they had been so all along."""
        label = self._label(tensor)
        if FIXED in label.knobs or not 0 < factor < math.inf:
            return
        step = 2 ** (round(_STEPS_PER_DOUBLING * math.log2(factor) / label.power) / _STEPS_PER_DOUBLING)
        for knob in label.knobs:
            knob.turn(step, rows)
        is_broadcast = 0 in tensor.stride()
        if not is_broadcast:
            tensor.mul_(step**label.power)

    def is_part_of_a_product(self, tensor: Tensor) -> bool:
        """Whether its one matrix makes more than this, such as a latent and the keys' rotated part beside it."""
        knobs = self.knobs_of(tensor)
        return len(knobs) == 1 and tensor.numel() < self._latest_products[knobs[0]].numel()

    def rows_behind(self, part: Tensor) -> Tensor | None:
        """The rows of the matrix that make a part of a product. None unless that is a view of the product."""
        [knob] = self.knobs_of(part)
        whole = self._latest_products[knob]
        is_view = part.untyped_storage().data_ptr() == whole.untyped_storage().data_ptr() and whole.is_contiguous()
        if not is_view or len(knob.tensors[0]) != whole.shape[-1]:
            return None
        # The same view of a tensor that holds each value's channel.
        channels = torch.arange(whole.shape[-1]).expand(whole.shape).contiguous()
        return channels.as_strided(part.shape, part.stride(), part.storage_offset()).unique()

    def _label(self, tensor: Tensor) -> _Label:
        label: _Label = self._labels.get(tensor, _Label())
        return label

    def _label_of_result(self, operation: str, inputs: list[Tensor], output: Tensor) -> _Label:
        if operation in _CURVES or operation.endswith("_like") or operation.startswith("new_"):
            return _Label()
        labels = [self._label(tensor) for tensor in (inputs[:1] if operation in _CASTS else inputs)]
        weights = [weight for label in labels for weight in label.weights]
        if weights and operation in _PRODUCTS:
            matrix_and_bias = sorted(weights, key=lambda weight: -weight.ndim)
            knob = self._knobs.setdefault(id(matrix_and_bias[0]), Knob(matrix_and_bias))
            self._latest_products[knob] = output
            return _Label((knob,))
        if weights and all(label.weights for label in labels):
            return _Label(weights=tuple(weights))
        if operation in _PRODUCTS and len(labels) >= 2 and labels[-2].knobs:
            # Queries times keys. Only the queries are scaled, but one matrix may make both.
            queries, keys = labels[-2:]
            return _Label(queries.knobs, power=2 if set(queries.knobs) & set(keys.knobs) else 1)
        knobs = tuple(dict.fromkeys(knob for label in labels for knob in label.knobs))
        if operation in SUMS and len(knobs) == 1 and not knobs[0].is_norm:
            # A bias that is added apart from its product.
            knobs[0].tensors += [bias for bias in weights if all(bias is not known for known in knobs[0].tensors)]
        return _Label(knobs, max((label.power for label in labels), default=1))


def _floats_in(values: Iterable[Any]) -> list[Tensor]:
    tensors = []
    for value in values:
        if isinstance(value, list | tuple):
            tensors += _floats_in(value)
        elif isinstance(value, Tensor) and value.is_floating_point():
            tensors.append(value)
    return tensors
