"""Scales a twin's weights until each feature is loud.

A feature is heard only if the values that reach it have the right size:

| where | the size | or else |
| --- | --- | --- |
| a norm's input | a few times the root of its epsilon | the epsilon does nothing |
| a block's output | a good share of the residual stream | the block does nothing, or drowns the others |
| the scores of a softmax | a deviation of 1 or 2 | attention is an even mean, which hides RoPE, or is all noise |
| a clamp's input | near its limit | the limit is never reached |
| the logits | a deviation of 2 | all tokens are equally likely |

Families put factors of their own between the weights and those places. So the model is run with every operation of
torch watched, and where a tensor has the wrong size, the weights in its label are scaled. For example, scores with a
deviation of 0.1 in place of 1.5 have the label of the queries' matrix, which is multiplied by about 15.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .labels import FIXED, SUMS, Knob, Labels
from .lengths import SMALLEST_EPSILON
from .weights import is_norm

# A norm's input has this many times its epsilon as its mean square. Then a tenth of the epsilon changes its output
# by 3%, and ten times the epsilon by 19%.
_MEAN_SQUARE_IN_EPSILONS = 16.0
_USUAL_EPSILON = 1e-5
# Quantisers store their scales in fp16. Those of llama.cpp's Q6_K become zero for weights a fifth of this size.
_SMALLEST_WEIGHTS = 2e-4
# To keep its weights that large, a block's output may be up to this many times its share.
_MOST_EXCESS = 3.0
# Where a norm multiplies by 1 + w, bf16 cannot store a much smaller factor.
_SMALLEST_GAIN = 0.5
_LOGITS_DEVIATION = 2.0
_SHARE_OF_LIMIT = 0.6
# A change reaches some of the places that it affects only in the next pass.
_PASSES = 2
# Lower scores are those of masked keys.
_MASKED = -1e4
# It stands for zero in a divisor.
_TINY = 1e-30


@dataclass(frozen=True)
class Levels:
    # The size of a block's output over that of the residual stream.
    block_share: float
    scores_deviation: float


def set_levels(model: Any, ids: Tensor, limits: Iterable[float], levels: Levels) -> None:
    """`limits` are the settings at which the model may clamp values."""
    leveller = _Leveller(model, set(limits), levels)
    with ExitStack() as hooks, torch.no_grad():
        for module in filter(is_norm, model.modules()):
            hooks.enter_context(module.register_forward_pre_hook(leveller.before_norm))
            hooks.enter_context(module.register_forward_hook(leveller.after_norm))
        for _ in range(_PASSES):
            with leveller:
                logits = model(input_ids=ids, use_cache=False).logits
            leveller.end_pass(logits)


class _Leveller(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, model: Any, limits: set[float], levels: Levels) -> None:
        super().__init__()
        self._limits, self._levels = limits, levels
        self._labels = Labels(model)
        self._embedding = model.get_input_embeddings().weight
        self._is_embedding_fixed = False
        self._is_in_norm = False
        self._last_norm = FIXED
        # Each knob with the kinds of place that it has been turned for in this pass.
        self._turned: set[tuple[Knob, str]] = set()

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._is_in_norm:
            return function(*args, **kwargs)
        operation = getattr(function, "__name__", "").strip("_").removesuffix(".default")
        if operation in SUMS and len(args) == 2 and all(isinstance(term, Tensor) for term in args):
            self._level_sum(*args)
        elif operation == "softmax" and args:
            self._level_scores(args[0])
        elif operation in ("clamp", "clip") and args:
            self._level_clamped(args[0], args[2] if len(args) > 2 else kwargs.get("max"))
        result = function(*args, **kwargs)
        self._labels.follow(operation, [*args, *kwargs.values()], result)
        return result

    def before_norm(self, norm: nn.Module, args: tuple[Any, ...]) -> None:
        self._is_in_norm = True
        if args:
            self._level_norms_input(args[0], _epsilon_of(norm))

    def after_norm(self, norm: nn.Module, _args: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            self._last_norm = self._labels.knob_of_norm(norm)
            self._labels.label(output, self._last_norm)
        self._is_in_norm = False

    def end_pass(self, logits: Tensor) -> None:
        if self._labels.depends_on(logits, self._embedding):
            # A head that is also the embedding has its size already, so the last norm makes up for it if it can.
            if self._last_norm is FIXED:
                self._is_embedding_fixed = True
            else:
                self._labels.label(logits, self._last_norm)
        self._labels.scale(logits, _LOGITS_DEVIATION / _deviation(logits))
        self._turned.clear()

    def _claim(self, tensor: Tensor, place: str) -> bool:
        """Whether its knobs may be turned. They serve the first place of each kind, and later ones would undo that."""
        entries = {(knob, place) for knob in self._labels.knobs_of(tensor)}
        is_first = bool(entries) and not entries & self._turned
        self._turned |= entries
        return is_first

    def _level_norms_input(self, values: Tensor, epsilon: float) -> None:
        knobs = self._labels.knobs_of(values)
        is_fixed = self._is_embedding_fixed and self._labels.depends_on(values, self._embedding)
        if is_fixed or any(knob.is_norm for knob in knobs):
            return
        factor = math.sqrt(_MEAN_SQUARE_IN_EPSILONS * epsilon) / _size(values)
        if self._labels.is_part_of_a_product(values):
            if (rows := self._labels.rows_behind(values)) is not None:
                self._labels.scale(values, factor, rows)
        elif self._claim(values, "norm"):
            self._labels.scale(values, factor)

    def _level_sum(self, first: Tensor, second: Tensor) -> None:
        """The later term is a block's output, or a second branch beside the first."""
        labels = self._labels
        if first.shape[-1:] != second.shape[-1:]:
            return
        for term, other in ((first, second), (second, first)):
            if labels.depends_on(term, self._embedding) and labels.is_unlabelled(other):
                labels.label(other, FIXED)
        knobs = [set(labels.knobs_of(term)) for term in (first, second)]
        if not all(knobs) or knobs[0] & knobs[1]:
            return
        later, earlier = sorted((second, first), key=labels.age_of)
        later_knobs = labels.knobs_of(later)
        # Two branches that were set against each other are then set against the stream together.
        if FIXED in later_knobs or not self._claim(later, f"sum of {len(later_knobs)}"):
            return

        factor = self._levels.block_share * _size(earlier) / _size(later)
        if gains := [_size(knob.tensors[0] + knob.offset) for knob in later_knobs if knob.is_norm]:
            least = _SMALLEST_GAIN / min(gains)
            # Where the block cannot be made small enough, the stream grows to match it.
            labels.scale(earlier, max(least / factor, 1.0))
            factor = max(factor, least)
        if matrices := [_size(knob.tensors[0]) for knob in later_knobs if not knob.is_norm]:
            factor = min(max(factor, _SMALLEST_WEIGHTS / max(matrices)), _MOST_EXCESS * factor)
        labels.scale(later, factor)

    def _level_scores(self, scores: Tensor) -> None:
        if self._claim(scores, "softmax"):
            self._labels.scale(scores, self._levels.scores_deviation / _deviation(scores[scores > _MASKED]))

    def _level_clamped(self, values: Tensor, limit: Any) -> None:
        is_setting = isinstance(limit, int | float) and limit in self._limits
        if is_setting and self._claim(values, "clamp"):
            self._labels.scale(values, _SHARE_OF_LIMIT * limit / _size(values))


def _size(values: Tensor) -> float:
    """The root of the mean square."""
    return max(float(values.float().square().mean().sqrt()), _TINY)


def _deviation(values: Tensor) -> float:
    return max(float(values.float().std()), _TINY)


def _epsilon_of(norm: nn.Module) -> float:
    values = [value for name, value in vars(norm).items() if "eps" in name and isinstance(value, float)]
    return max(values[0], SMALLEST_EPSILON) if values else _USUAL_EPSILON
