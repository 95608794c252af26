"""Keeps what a torch model computes while it runs."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._arrays import to_host

if TYPE_CHECKING:
    import torch


@contextmanager
def capture(
    model: torch.nn.Module, *, blocks: Sequence[torch.nn.Module] | None = None, sublayers: bool = False
) -> Iterator[Mapping[str, Any]]:
    """Record a torch model's inputs, logits, layers and routers while the ``with`` block calls it.

    The result goes to :func:`compare` or :func:`save`. It maps ``logits``, ``layers.N`` and so on to a tensor, or to a
    list with one for each batch where there were several. Calls that go on through a cache of transformers, as in
    ``generate``, are one batch. The tensors wait in a temporary file, not in memory.

    Args:
        model: Any module. Its output, or the output's ``logits``, is taken as the logits.
        blocks: The modules whose outputs are the layers. By default, the list of modules with the most weights.
        sublayers: Also record each block's attention and MLP.
    """
    from ._hooks import experts_per_token, find_blocks, watch, watch_calls

    run = _SpilledRun(experts_per_token(model))
    blocks = find_blocks(model) if blocks is None else blocks
    with watch(blocks, run.add, sublayers=sublayers), watch_calls(model, run.add, run.new_batch):
        yield run


class _Piece(NamedTuple):
    batch: int
    offset: int
    dtype: str


class _SpilledRun(Mapping[str, Any]):
    def __init__(self, experts_per_token: int | None) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed when the run is no longer used)
        weakref.finalize(self, self._file.close)
        self._facts = {"experts_per_token": experts_per_token} if experts_per_token else {}
        self._pieces: dict[str, list[_Piece]] = {}
        self._batch = 0
        # The shape of the running call's tokens.
        self._grid: tuple[int, ...] = ()
        self._batch_sizes: dict[int, int] = {}

    def new_batch(self) -> None:
        self._batch += 1

    def add(self, name: str, tensor: torch.Tensor) -> None:
        if name == "input_ids":
            self._grid = tensor.shape
        elif name.startswith("layers.") and tensor.ndim > 3 and len(self._grid) == 2:
            from ._hooks import as_rows

            rows = as_rows(tensor, *self._grid)
            tensor = tensor if rows is None else rows.unflatten(0, self._grid)
        array = to_host(tensor, name)
        self._pieces.setdefault(name, []).append(_Piece(self._batch, self._file.seek(0, os.SEEK_END), array.dtype))
        np.save(self._file, array.values)
        if tensor.ndim == 3:
            self._batch_sizes.setdefault(self._batch, len(tensor))

    def _load(self, piece: _Piece) -> torch.Tensor:
        import torch

        self._file.seek(piece.offset)
        return torch.from_numpy(np.load(self._file)).view(getattr(torch, piece.dtype))

    def _join(self, name: str, pieces: list[_Piece]) -> torch.Tensor:
        """One batch's steps through a cache, as if it had run at once."""
        import torch

        # Each step's mask covers the earlier ones too.
        if len(pieces) == 1 or name == "attention_mask":
            return self._load(pieces[-1])
        steps = [self._load(piece) for piece in pieces]
        if name == "input_ids":
            return torch.cat(steps, -1)
        sequences = self._batch_sizes.get(pieces[0].batch, 1)
        return torch.cat([step.reshape(sequences, -1, step.shape[-1]) for step in steps], 1)

    def __getitem__(self, name: str) -> Any:
        if name in self._facts:
            return self._facts[name]
        batches = [self._join(name, list(pieces)) for _, pieces in groupby(self._pieces[name], attrgetter("batch"))]
        return batches[0] if len(batches) == 1 else batches

    def __contains__(self, name: object) -> bool:
        return name in self._pieces or name in self._facts

    def __iter__(self) -> Iterator[str]:
        return iter([*self._pieces, *self._facts])

    def __len__(self) -> int:
        return len(self._pieces) + len(self._facts)
