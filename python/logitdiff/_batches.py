"""Sorts out what a user holds in memory: an array, a list of them, a dict, a list of dicts or a model's output."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ._arrays import HostArray, axes, to_host
from ._capture.spilled_run import SpilledRun
from ._errors import InputError
from ._native import VECTORS, field_aliases

_WITHOUT_ALIASES = ("logits", "logprobs", "sequence_lengths", "prompt_lengths", "experts_per_token")
_NAMES = field_aliases() | {name: name for name in _WITHOUT_ALIASES}
_SCORES = ("logits", "topk_logprobs", "topk_logits", "logprobs", *VECTORS)
_STATES = ("layers.", "routers.", "gates.")

# A value is fetched when its turn comes, so that states that wait on disk are loaded one at a time.
Fields = dict[str, Callable[[], Any]]


class Batches:
    """A run in memory as one or more batches, each of which has its own shape."""

    def __init__(self, source: Any, name: str, inputs: Mapping[str, Any]) -> None:
        self.name = name
        self._fields = _fields(source, name)
        self._scores = next((name for name in _SCORES if name in self._fields), "logits")
        if self._scores not in self._fields and isinstance(source, SpilledRun):
            raise InputError(
                f"{name}: capture saw no call of the model that gave logits.\n"
                "Call the model itself inside the with block, as model(ids). model.forward(ids) goes past its hooks."
            )
        if self._scores not in self._fields:
            raise InputError(f'{name}: there are no logits in it.\nPut them under the key "logits", or "embeddings".')
        if "sequence_lengths" not in self._fields:
            self._fields = _fields(inputs, name) | self._fields
        experts = self._fields.pop("experts_per_token", None)
        self.metadata = {"experts_per_token": str(np.max(experts()))} if experts else {}
        logits = self._fields[self._scores]()
        self.is_list = self._has_batches(logits)
        self.logits = [to_host(batch, name) for batch in (logits if self.is_list else [logits])]
        self.names = [field for field in self._fields if _is_own(field) or self._fits(field)]
        # Only our own names are known to have a row for each token.
        self.has_other_shapes = self._scores in VECTORS or not all(map(_is_own, self.names))

    def _fits(self, field: str) -> bool:
        """Whether a model's other input or activation has an array for each batch. Anything else is the user's own."""
        if field == self._scores:
            return True
        value = self._fields[field]()
        if self._scores not in ("logits", *VECTORS) or isinstance(value, list) != self.is_list:
            return False
        arrays = value if self.is_list else [value]
        return len(arrays) == len(self.logits) and all(map(_holds_numbers, arrays))

    def _has_batches(self, scores: Any) -> bool:
        sequence_axes = 1 if self._scores == "logprobs" else 2
        if isinstance(scores, list | tuple) and axes(scores) > sequence_axes:
            return True
        # The last token's logits, for prompts of different lengths.
        ids = self._fields.get("input_ids", list)()
        return axes(scores) == sequence_axes == axes(ids) == 2 and len({len(tokens) for tokens in ids}) > 1

    def __getitem__(self, field: str) -> list[HostArray]:
        """One array for each batch."""
        if field == self._scores:
            return self.logits
        arrays = self._split(field)
        if self.is_list and field in ("input_ids", "attention_mask") and "attention_mask" in self._fields:
            return list(map(_fit_padding, arrays, self._split("attention_mask"), self.logits))
        return arrays

    def _split(self, field: str) -> list[HostArray]:
        value, place = self._fields[field](), f"{self.name}: {field}"
        if not self.is_list:
            return [to_host(value, place)]
        if not axes(value) or len(value) != len(self.logits):
            raise InputError(
                f"{place}: the logits are a list of {len(self.logits)}, and this is not.\n"
                "Give an entry for each entry of the logits."
            )
        return [to_host(entry, place) for entry in value]


def _fit_padding(row: HostArray, mask: HostArray, logits: HostArray) -> HostArray:
    """Removes the padding from a row of ids or of the mask, where the sequence's logits have none."""
    rows = logits.values.shape[-2:][0]
    if row.values.shape != mask.values.shape or mask.values.ndim != 1 or rows == len(mask.values):
        return row
    return row._replace(values=row.values[mask.values != 0])


def holds_arrays(source: Any) -> bool:
    """False for plain lists of logprobs and for servers' replies."""
    first = source[0] if isinstance(source, list | tuple) else source
    if not isinstance(first, Mapping):
        return not hasattr(first, "choices")
    return "logits" in first or any(_is_array(first[key]) for key in first if _NAMES.get(key) != "input_ids")


def _is_array(value: Any) -> bool:
    return hasattr(value[0] if isinstance(value, list | tuple) and value else value, "shape")


def _is_own(name: str) -> bool:
    return name in _NAMES.values() or name.startswith(_STATES)


def _holds_numbers(value: Any) -> bool:
    kind = str(getattr(value, "dtype", ""))
    return bool(getattr(value, "shape", ())) and any(word in kind for word in ("float", "int", "bool"))


def _is_record(source: Any) -> bool:
    return isinstance(source, Mapping) or hasattr(source, "logits")


def _fields(source: Any, name: str) -> Fields:
    if _is_record(source):
        return _record_fields(source)
    if not (isinstance(source, list | tuple) and source and _is_record(source[0])):
        return {"logits": lambda: source}
    records = [_fields(entry, name) for entry in source]
    for index, record in enumerate(records):
        if differing := set(filter(_is_own, record.keys() ^ records[0].keys())):
            raise InputError(
                f"{name}: only one of entries 0 and {index} has {min(differing)}.\nGive all the same keys."
            )
    return {field: partial(_gather, records, field) for field in records[0] if all(field in own for own in records)}


def _gather(records: list[Fields], field: str) -> list[Any]:
    values = [record[field]() for record in records]
    # A record with one row of logits is a sequence of its own, not a position of a common one.
    return [[value] if field == "logits" and axes(value) == 1 else value for value in values]


def _record_fields(source: Any) -> Fields:
    if not isinstance(source, Mapping):
        source = {key: getattr(source, key, None) for key in ("logits", "hidden_states")}
    if isinstance(source, dict):
        source = {key: value for key, value in source.items() if value is not None}
        # transformers puts the embeddings first, and passes the last block's output through the final norm.
        if isinstance(hidden := source.get("hidden_states"), tuple):
            source = {f"layers.{number}": state for number, state in enumerate(hidden[1:-1])} | source
    return {_NAMES.get(key, key): partial(source.__getitem__, key) for key in source if isinstance(key, str)}
