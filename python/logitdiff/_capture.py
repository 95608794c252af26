"""Keeps what a torch model computes while it runs."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import to_host

if TYPE_CHECKING:
    import torch


@contextmanager
def capture(
    model: torch.nn.Module, *, blocks: Sequence[torch.nn.Module] | None = None, sublayers: bool = False
) -> Iterator[Mapping[str, Any]]:
    """Record a torch model's tokens, logits, layers and routers while the ``with`` block calls it.

    The result goes to :func:`compare` or :func:`save`. It maps ``logits``, ``layers.N`` and so on to a tensor, or to a
    list with one for each call where the model was called several times. They wait in a temporary file, not in memory.

    Args:
        model: Any module. Its output, or the output's ``logits``, is taken as the logits.
        blocks: The modules whose outputs are the layers. By default, the list of modules with the most weights.
        sublayers: Also record each block's attention and MLP.
    """
    from ._hooks import experts_per_token, find_blocks, watch, watch_calls

    run = _SpilledRun(experts_per_token(model))
    with (
        watch(find_blocks(model) if blocks is None else blocks, run.add, sublayers=sublayers),
        watch_calls(model, run.add),
    ):
        yield run


class _SpilledRun(Mapping[str, Any]):
    def __init__(self, experts_per_token: int | None) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed when the run is no longer used)
        weakref.finalize(self, self._file.close)
        self._facts = {"experts_per_token": experts_per_token} if experts_per_token else {}
        self._calls: dict[str, list[tuple[int, str]]] = {}

    def add(self, name: str, tensor: torch.Tensor) -> None:
        array = to_host(tensor, name)
        self._calls.setdefault(name, []).append((self._file.seek(0, os.SEEK_END), array.dtype))
        np.save(self._file, array.values)

    def _load(self, offset: int, dtype: str) -> torch.Tensor:
        import torch

        self._file.seek(offset)
        return torch.from_numpy(np.load(self._file)).view(getattr(torch, dtype))

    def __getitem__(self, name: str) -> Any:
        if name in self._facts:
            return self._facts[name]
        calls = [self._load(*call) for call in self._calls[name]]
        return calls[0] if len(calls) == 1 else calls

    def __contains__(self, name: object) -> bool:
        return name in self._calls or name in self._facts

    def __iter__(self) -> Iterator[str]:
        return iter([*self._calls, *self._facts])

    def __len__(self) -> int:
        return len(self._calls) + len(self._facts)
