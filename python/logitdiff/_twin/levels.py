"""Scales a twin's weights until each feature is loud.

A feature is heard only if the values that reach it have the right size:

| where | the size | or else |
| --- | --- | --- |
| a norm's input | near the root of its epsilon | the epsilon does nothing |
| a block's output | a good share of the residual stream | the block does nothing, or drowns the others |
| the scores of a softmax | a deviation near 2 | attention is an even mean, which hides RoPE, or is all noise |
| a clamp's input | near its limit | the limit is never reached |
| the logits | a deviation near 2 | all tokens are equally likely |

Families put factors of their own between the weights and those places. So the model is run, with every operation of
torch watched. Each tensor is labelled with the weights that it is proportional to, and where it has the wrong size,
those are scaled. For example, scores with a deviation of 0.125 carry the label of the queries' matrix, which is
multiplied by 16.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from .lengths import SMALLEST_EPSILON
from .weights import is_norm

# A norm's input has this many times its epsilon as its mean square. Then a tenth of the epsilon changes its output
# by 3%, and ten times the epsilon by 19%.
_MEAN_SQUARE_IN_EPSILONS = 16.0
# Quantisers store their scales in fp16. Those of llama.cpp's Q6_K become zero for weights a fifth of this size.
_SMALLEST_WEIGHTS = 2e-4
# For that, a block's output may be this many times its share.
_MOST_EXCESS = 3.0
_USUAL_EPSILON = 1e-5
_LOGITS_DEVIATION = 2.0
_SHARE_OF_LIMIT = 0.6
# Where a norm multiplies by 1 + w, bf16 cannot store a much smaller factor.
_SMALLEST_GAIN = 0.5
# A change reaches some of its consumers only in the next pass.
_PASSES = 2
# Lower scores are those of masked keys.
_MASKED = -1e4

_PRODUCTS = {"linear", "matmul", "mm", "addmm", "bmm", "baddbmm", "grouped_mm", "einsum", "conv1d", "embedding"}
# What comes out of these is not proportional to what went in. A soft cap nearly is, so tanh is not among them.
_CURVES = {"sigmoid", "softmax", "softplus", "silu", "gelu", "relu", "exp", "log", "sqrt", "rsqrt", "pow", "square"}


@dataclass(frozen=True)
class Levels:
    # The size of a block's output over that of the residual stream.
    block_share: float
    scores_deviation: float


@dataclass(eq=False)
class _Knob:
    """Weights that are scaled together: a matrix with its bias, or those of a norm."""

    tensors: list[Tensor]
    # What a norm adds to its weight before it multiplies. None for a matrix.
    offset: float | None = None

    def turn(self, factor: float, rows: Tensor | None = None) -> None:
        for index, tensor in enumerate(self.tensors):
            offset = self.offset if self.offset and index == 0 else 0.0
            part = slice(None) if rows is None else rows
            tensor.data[part] = (tensor.data[part] + offset) * factor - offset


# Stands for a term that no weights can scale, such as a table of sines or the output of a norm without weights.
_FIXED = _Knob([], offset=0.0)


@dataclass(frozen=True)
class _Label:
    """Scaling all of a tensor's `knobs` by f scales it by f ** `power`."""

    knobs: tuple[_Knob, ...] = ()
    power: int = 1
    # The weights that it was made of, if no token has gone into it, as in the transpose of a matrix.
    weights: tuple[Tensor, ...] = field(default=(), compare=False)


@torch.no_grad()
def set_levels(model: Any, ids: Tensor, limits: Iterable[float], levels: Levels) -> None:
    """`limits` are the settings at which the model may clamp values."""
    leveller = _Leveller(model, set(limits), levels)
    with ExitStack() as hooks:
        for module in filter(is_norm, model.modules()):
            hooks.enter_context(module.register_forward_pre_hook(leveller.before_norm))
            hooks.enter_context(module.register_forward_hook(leveller.after_norm))
        for _ in range(_PASSES):
            leveller.start_pass()
            with leveller:
                logits = model(input_ids=ids, use_cache=False).logits
            leveller.level_logits(logits)


class _Leveller(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, model: Any, limits: set[float], levels: Levels) -> None:
        super().__init__()
        self._limits, self._levels = limits, levels
        self._labels = WeakIdKeyDictionary()
        for weight in model.parameters():
            self._labels[weight] = _Label(weights=(weight,))
        # By the identity of their first tensor, in the order of their first use.
        self._knobs: dict[int, _Knob] = {id(_FIXED): _FIXED}
        self._embedding = model.get_input_embeddings().weight
        self._is_embedding_fixed = False
        self._in_norm = False
        self._last_norm: _Knob | None = None
        self._last_output: dict[_Knob, Tensor] = {}
        self._settled: set[tuple[_Knob, str]] = set()

    def start_pass(self) -> None:
        self._settled.clear()

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._in_norm:
            return function(*args, **kwargs)
        name = getattr(function, "__name__", "").strip("_").removesuffix(".default")
        if name in ("add", "iadd") and len(args) == 2:
            self._level_sum(*args)
        elif name == "softmax":
            self._level_scores(args[0])
        elif name in ("clamp", "clip"):
            self._level_clamped(args[0], kwargs.get("max", args[2] if len(args) > 2 else None))
        result = function(*args, **kwargs)
        inputs = _floats_in([*args, *kwargs.values()])
        if outputs := _floats_in([args[0] if name == "setitem" else result]):
            label = self._label_of_result(name, inputs, outputs[0])
            for output in outputs:
                if not isinstance(output, nn.Parameter):
                    self._labels[output] = label
        return result

    def _label(self, tensor: Tensor) -> _Label:
        label: _Label = self._labels.get(tensor, _Label())
        return label

    def _label_of_result(self, name: str, inputs: list[Tensor], output: Tensor) -> _Label:
        if name in _CURVES or name.endswith("_like") or name.startswith("new_"):
            return _Label()
        labels = [self._label(tensor) for tensor in inputs]
        if name in ("to", "type_as", "view_as", "expand_as"):
            labels = labels[:1]
        weights = [weight for label in labels for weight in label.weights]
        if weights and name in _PRODUCTS:
            # The matrix comes before its bias.
            knob = self._knob(sorted(weights, key=lambda weight: -weight.ndim))
            self._last_output[knob] = output
            return _Label((knob,))
        if weights and all(label.weights for label in labels):
            return _Label(weights=tuple(weights))
        knobs = tuple(dict.fromkeys(knob for label in labels for knob in label.knobs))
        if name in _PRODUCTS and len(labels) >= 2 and labels[-2].knobs:
            # Queries times keys. Only the queries are scaled, but one matrix may make both.
            queries, keys = labels[-2:]
            return _Label(queries.knobs, power=2 if set(queries.knobs) & set(keys.knobs) else 1)
        if name in ("add", "iadd") and weights and len(knobs) == 1 and knobs[0].offset is None:
            knobs[0].tensors += [bias for bias in weights if all(bias is not known for known in knobs[0].tensors)]
        return _Label(knobs, max((label.power for label in labels), default=1))

    def _knob(self, tensors: list[Tensor], offset: float | None = None) -> _Knob:
        return self._knobs.setdefault(id(tensors[0]), _Knob(tensors, offset))

    def _has_embedding(self, knobs: Sequence[_Knob]) -> bool:
        return self._knobs.get(id(self._embedding)) in knobs

    def _is_new(self, knobs: Iterable[_Knob], place: str) -> bool:
        """A knob serves the first place of each kind that it reaches. Later ones would undo that."""
        entries = {(knob, place) for knob in knobs}
        is_new = bool(entries) and not entries & self._settled
        self._settled |= entries
        return is_new

    def _scale(self, tensor: Tensor, factor: float, rows: Tensor | None = None) -> None:
        """Scales the weights behind a tensor, and the tensor as if they had been so all along."""
        label = self._label(tensor)
        if not 0 < factor < math.inf or _FIXED in label.knobs:
            return
        # In coarse steps, so that machines which round differently make the same twin.
        step = 2 ** (round(4 * math.log2(factor) / label.power) / 4)
        for knob in label.knobs:
            knob.turn(step, rows)
        if 0 not in tensor.stride():
            tensor.mul_(step**label.power)

    def before_norm(self, norm: nn.Module, args: tuple[Any, ...]) -> None:
        self._in_norm = True
        if not args:
            return
        values, knobs = args[0], self._label(args[0]).knobs
        is_fixed = self._is_embedding_fixed and self._has_embedding(knobs)
        if is_fixed or any(knob.offset is not None for knob in knobs) or not self._is_new(knobs, "norm"):
            return
        factor = math.sqrt(_MEAN_SQUARE_IN_EPSILONS * _epsilon_of(norm)) / _size(values)
        whole = self._last_output[knobs[0]]
        if len(knobs) > 1 or values.numel() >= whole.numel():
            self._scale(values, factor)
        elif (rows := _channels_of(values, whole)) is not None and len(knobs[0].tensors[0]) == whole.shape[-1]:
            # One matrix makes more than this norm reads, such as a latent beside the part of the keys that is rotated.
            self._scale(values, factor, rows)
            self._settled.discard((knobs[0], "norm"))

    def after_norm(self, norm: nn.Module, _args: Any, output: Any) -> None:
        weights = list(norm.parameters())
        self._last_norm = None
        if weights and isinstance(output, Tensor):
            is_known = id(weights[0]) in self._knobs
            self._last_norm = self._knob(weights, float(not is_known and weights[0].mean() < 0.5))
            self._labels[output] = _Label((self._last_norm,))
        elif isinstance(output, Tensor):
            self._labels[output] = _Label((_FIXED,))
        self._in_norm = False

    def _level_sum(self, first: Any, second: Any) -> None:
        """The later term is a block's output, or a second branch beside the first."""
        if not (isinstance(first, Tensor) and isinstance(second, Tensor)):
            return
        for term, other in ((first, second), (second, first)):
            if self._has_embedding(self._label(term).knobs) and self._is_table(other):
                self._labels[other] = _Label((_FIXED,))
        knobs = [self._label(term).knobs for term in (first, second)]
        if not all(knobs) or set(knobs[0]) & set(knobs[1]) or first.shape[-1] != second.shape[-1]:
            return
        order = list(self._knobs.values())
        earlier, later = sorted((first, second), key=lambda term: min(map(order.index, self._label(term).knobs)))
        later_knobs = self._label(later).knobs
        if _FIXED in later_knobs or not self._is_new(later_knobs, f"sum of {len(later_knobs)}"):
            return
        factor = self._levels.block_share * _size(earlier) / _size(later)
        gains = [float((knob.tensors[0] + knob.offset).abs().mean()) for knob in later_knobs if knob.offset is not None]
        if gains and factor * min(gains) < _SMALLEST_GAIN:
            self._scale(earlier, _SMALLEST_GAIN / min(gains) / factor)
            factor = _SMALLEST_GAIN / min(gains)
        if matrices := [_size(knob.tensors[0]) for knob in later_knobs if knob.offset is None]:
            factor = min(max(factor, _SMALLEST_WEIGHTS / max(matrices)), _MOST_EXCESS * factor)
        self._scale(later, factor)

    def _is_table(self, term: Tensor) -> bool:
        label = self._label(term)
        return not (label.knobs or label.weights) and term.shape[-1:] == self._embedding.shape[-1:]

    def _level_scores(self, scores: Tensor) -> None:
        if self._is_new(self._label(scores).knobs, "softmax"):
            self._scale(scores, self._levels.scores_deviation / max(float(scores[scores > _MASKED].std()), 1e-30))

    def _level_clamped(self, values: Tensor, limit: Any) -> None:
        if isinstance(limit, int | float) and limit in self._limits and self._is_new(self._label(values).knobs, "clamp"):
            self._scale(values, _SHARE_OF_LIMIT * limit / _size(values))

    def level_logits(self, logits: Tensor) -> None:
        """A head that is also the embedding has its size already, so the last norm makes up for it."""
        knobs = self._label(logits).knobs
        if self._has_embedding(knobs):
            if self._last_norm:
                self._labels[logits] = _Label((self._last_norm,))
            else:
                self._is_embedding_fixed = True
        self._scale(logits, _LOGITS_DEVIATION / max(float(logits.std()), 1e-30))


def _floats_in(values: Iterable[Any]) -> list[Tensor]:
    tensors = []
    for value in values:
        if isinstance(value, list | tuple):
            tensors += _floats_in(value)
        elif isinstance(value, Tensor) and value.is_floating_point():
            tensors.append(value)
    return tensors


def _size(values: Tensor) -> float:
    """The root of the mean square. It is never zero, so that it can divide."""
    return max(float(values.float().square().mean().sqrt()), 1e-30)


def _epsilon_of(norm: nn.Module) -> float:
    values = [value for name, value in vars(norm).items() if "eps" in name and isinstance(value, float)]
    return max(values[0], SMALLEST_EPSILON) if values else _USUAL_EPSILON


def _channels_of(part: Tensor, whole: Tensor) -> Tensor | None:
    """Which channels of a product's output a view of it covers. None if it is no view of that."""
    if part.untyped_storage().data_ptr() != whole.untyped_storage().data_ptr() or not whole.is_contiguous():
        return None
    channels = torch.arange(whole.shape[-1]).expand(whole.shape).contiguous()
    return channels.as_strided(part.shape, part.stride(), part.storage_offset()).unique()
