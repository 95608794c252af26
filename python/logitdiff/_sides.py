"""Sorts the sides of a comparison into runs, names, live modules and functions, as the Rust code takes them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native
from ._arrays import HostArray, to_host
from ._errors import InputError
from ._host import Host
from ._logits import logits_in, wrong_dtype, wrong_shape
from ._options import Settings
from ._remote import is_remote, open_remote
from ._sources import is_name, named_sides, to_run


@dataclass(frozen=True)
class LiveModule:
    """A torch module, which the host's worker runs."""

    index: int
    name: str
    tokenizer: str | None
    runs_as_given: bool


@dataclass(frozen=True)
class Function:
    """Any other callable from token ids to logits."""

    name: str
    function: Callable[[Any], Any]
    # The user's own `input_ids` or one of their sequences, if any. The function gets the same kind of array.
    example_ids: Any

    def score(self, sequences: list[list[int]]) -> _native.Run:
        return _native.Run.join(self.name, [self._score_one(tokens) for tokens in sequences])

    def _score_one(self, tokens: list[int]) -> _native.Run:
        ids = self.example_ids.new_tensor([tokens]) if _is_tensor(self.example_ids) else np.array([tokens])
        output = self.function(ids)
        try:
            rows = _rows_in(output, len(tokens))
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        return _native.Run.from_arrays(self.name, {"logits": rows, "input_ids": to_host(tokens, self.name)}, {})


def _rows_in(output: Any, positions: int) -> HostArray:
    logits = to_host(logits_in(output), "its result")
    shape = logits.values.shape
    if shape[:-1] not in ((1, positions), (positions,)) or shape[-1] == 0:
        raise wrong_shape((1, positions), shape)
    if "float" not in logits.dtype:
        raise wrong_dtype(logits.dtype)
    # An engine may write the next call's logits into the same buffer.
    return HostArray(logits.values.reshape(shape[-2:]).copy(), logits.dtype)


Side = _native.Run | str | LiveModule | Function


def to_sides(reference: Any, candidate: Any, baselines: Sequence[Any], settings: Settings, host: Host) -> list[Side]:
    """Where no side is in memory, `input_ids` becomes what the others are asked to score."""
    if callable(candidate) and any(baseline is candidate for baseline in baselines):
        raise InputError(
            "baseline: it is the candidate itself, whose error would then set its own limit.\n"
            "Give a run that is known to be correct, or leave it out."
        )
    sides = [
        to_side(source, name, settings.inputs, host) for source, name in named_sides(reference, candidate, baselines)
    ]
    if settings.inputs["input_ids"] is not None and not any(isinstance(side, _native.Run) for side in sides):
        if settings.prompts is not None:
            raise InputError("input_ids= and prompts= both say what to score.\nGive one of them.")
        settings.token_ids = _without_padding(settings.inputs["input_ids"], settings.inputs["attention_mask"])
    return sides


def to_side(source: Any, name: str, inputs: Mapping[str, Any], host: Host) -> Side:
    """A local path, a model and a server stay names, since what they must score depends on the other sides."""
    if is_name(source):
        path: str = os.fspath(source)
        return open_remote(path) if is_remote(path) else path
    if is_module(source):
        host.live_modules.append(source)
        loaded_from = getattr(source, "name_or_path", None) or None
        index = len(host.live_modules) - 1
        return LiveModule(index, loaded_from or type(source).__name__, loaded_from, runs_as_given=name != "reference")
    if callable(source):
        ids = inputs["input_ids"]
        return Function(name, source, ids[0] if isinstance(ids, list | tuple) and ids else ids)
    return to_run(source, name, inputs)


def is_module(source: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.nn.Module)


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _without_padding(input_ids: Any, attention_mask: Any) -> list[list[int]]:
    sequences = _as_lists(input_ids, "input_ids")
    if attention_mask is None:
        return sequences
    masks = _as_lists(attention_mask, "attention_mask")
    if list(map(len, masks)) != list(map(len, sequences)):
        raise InputError("attention_mask has another shape than input_ids.\nGive a 1 or a 0 for every token.")
    for index, mask in enumerate(masks):
        if not any(mask):
            raise InputError(f"attention_mask leaves no token of sequence {index}.\nLeave that sequence out.")
    pairs = zip(sequences, masks, strict=True)
    return [[token for token, is_real in zip(tokens, mask, strict=True) if is_real] for tokens, mask in pairs]


def _as_lists(rows: Any, name: str) -> list[list[int]]:
    """From one sequence or several, which may differ in length."""
    is_several = isinstance(rows, list | tuple) and len(rows) > 0 and hasattr(rows[0], "__len__")
    lists: list[list[int]] = []
    for part in rows if is_several else [rows]:
        values = np.atleast_2d(to_host(part, name).values)
        if (
            values.ndim > 2
            or values.size == 0
            or (values % 1 != 0).any()
            or not 0 <= values.min() <= values.max() < 2**31
        ):
            raise InputError(f"{name} does not hold sequences of whole numbers from 0 up.\nGive [batch, position].")
        lists += values.astype(np.int64).tolist()
    return lists
