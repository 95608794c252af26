"""A run whose arrays wait in a temporary file."""

from __future__ import annotations

import hashlib
import os
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from .._arrays import HostArray, to_host
from .._errors import InputError
from .._native import VECTORS


class _Piece(NamedTuple):
    batch: int
    offset: int
    dtype: str


class SpilledRun(Mapping[str, Any]):
    """`from_host` makes an array of the model's library, so that the user gets back what the model gave."""

    def __init__(self, from_host: Callable[[HostArray], Any], *, ops: bool, experts_per_token: int | None = None):
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed when the run is no longer used)
        weakref.finalize(self, self._file.close)
        self._from_host = from_host
        self._has_ops = ops
        self._facts = {"experts_per_token": experts_per_token} if experts_per_token else {}
        self._pieces: dict[str, list[_Piece]] = {}
        self._batch = 0
        self._batch_sizes: dict[int, int] = {}
        self._op_counts: Counter[str] = Counter()
        self._op_digests: set[bytes] = set()

    def start_call(self, goes_on: bool) -> None:
        """`goes_on` says that the call adds tokens to the sequences in a cache."""
        if self._has_ops and goes_on and not self._batch:
            raise InputError(
                "the model goes on from a cache that was filled before capture, so its first tokens are unknown.\n"
                "Make the earlier calls inside the with block too. Only the last call's ops are kept."
            )
        if self._has_ops and not goes_on and any(name in self._pieces for name in ("logits", *VECTORS)):
            raise InputError(
                "with ops=True, capture takes one batch, and the model was called again on new sequences.\n"
                "Give each call a with block of its own. For a step through your own cache, then save all input_ids."
            )
        if self._has_ops and self._batch:
            self._forget_last_call(keep_inputs=goes_on)
        self._batch += not goes_on

    def _forget_last_call(self, *, keep_inputs: bool) -> None:
        """Ops have no common axis to join steps along, and a long generation's would fill the disk."""
        is_tokens = (name for name in self._pieces if name.endswith("input_ids") or name == "attention_mask")
        inputs = {name: self._joined(name, self._pieces[name]) for name in is_tokens if keep_inputs}
        self._pieces.clear()
        self._op_counts.clear()
        self._op_digests.clear()
        self._file.truncate(0)
        for name, array in inputs.items():
            self._store(name, array)

    def add(self, name: str, array: Any) -> None:
        host = to_host(array, name)
        self._store(name, host)
        if host.values.ndim == 3:
            self._batch_sizes.setdefault(self._batch, len(host.values))

    def add_op(self, place: str, op: str, array: Any, *, only_if_new: bool = False) -> None:
        """Stores floats as `PLACE/OP`, or as `PLACE/OP:2` and so on. The slash keeps them apart from a run's own names.

        `only_if_new` leaves out values that an earlier op gave. Scalars and vectors have no positions to compare.
        """
        if len(array.shape) < 2 or 0 in array.shape:
            return
        name = f"{place}/{op}".replace("#", "_")
        host = to_host(array, name)
        digest = hashlib.sha256(np.ascontiguousarray(host.values).data).digest()
        if only_if_new and digest in self._op_digests:
            return
        self._op_digests.add(digest)
        self._op_counts[name] += 1
        self._store(name if self._op_counts[name] == 1 else f"{name}:{self._op_counts[name]}", host)

    def _store(self, name: str, array: HostArray) -> None:
        try:
            piece = _Piece(self._batch, self._file.seek(0, os.SEEK_END), array.dtype)
            np.save(self._file, array.values)
        except OSError as error:
            raise InputError(
                f"cannot write {name} to a temporary file in {tempfile.gettempdir()}: {error}.\n"
                "Give fewer tokens, or set TMPDIR to a folder with more room."
            ) from error
        self._pieces.setdefault(name, []).append(piece)

    def _load(self, piece: _Piece) -> np.ndarray:
        self._file.seek(piece.offset)
        values: np.ndarray = np.load(self._file)
        return values

    def _joined(self, name: str, pieces: list[_Piece]) -> HostArray:
        """One batch's steps through a cache, as if it had run at once."""
        # Each step's mask covers the earlier ones too.
        if len(pieces) == 1 or name == "attention_mask":
            return HostArray(self._load(pieces[-1]), pieces[-1].dtype)
        steps = [self._load(piece) for piece in pieces]
        if name.endswith("input_ids"):
            values = np.concatenate(steps, -1)
        else:
            sequences = self._batch_sizes.get(pieces[0].batch, 1)
            values = np.concatenate([step.reshape(sequences, -1, step.shape[-1]) for step in steps], 1)
        # Steps of different types have been widened to one.
        return HostArray(values, "bfloat16" if pieces[0].dtype == "bfloat16" else values.dtype.name)

    def __getitem__(self, name: str) -> Any:
        if name in self._facts:
            return self._facts[name]
        by_batch = groupby(self._pieces[name], attrgetter("batch"))
        batches = [self._from_host(self._joined(name, list(pieces))) for _, pieces in by_batch]
        return batches[0] if len(batches) == 1 else batches

    def __contains__(self, name: object) -> bool:
        return name in self._pieces or name in self._facts

    def __iter__(self) -> Iterator[str]:
        return iter([*self._pieces, *self._facts])

    def __len__(self) -> int:
        return len(self._pieces) + len(self._facts)
