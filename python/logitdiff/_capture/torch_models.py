"""Records a torch module through hooks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from .._arrays import HostArray
from .._errors import InputError
from .._hooks import as_rows, experts_per_token, find_blocks, watch, watch_calls
from .spilled_run import SpilledRun
from .torch_ops import OpRecorder


@contextmanager
def record(model: Any, blocks: Sequence[Any] | None, *, sublayers: bool, ops: bool) -> Iterator[SpilledRun]:
    run = SpilledRun(_from_host, ops=ops, experts_per_token=experts_per_token(model))
    blocks = _default_blocks(model, are_needed=not ops) if blocks is None else blocks
    # The shape of the running call's tokens.
    grid: tuple[int, ...] = ()

    def add(name: str, tensor: Tensor) -> None:
        nonlocal grid
        if name == "input_ids":
            grid = tensor.shape
        elif name.startswith("layers.") and tensor.ndim > 3 and len(grid) == 2:
            rows = as_rows(tensor, *grid)
            tensor = tensor if rows is None else rows.unflatten(0, grid)
        run.add(name, tensor)

    @contextmanager
    def states() -> Iterator[None]:
        with watch(blocks, add, sublayers=sublayers), watch_calls(model, add, run.start_call):
            yield

    with OpRecorder(model, run).around(states()) if ops else states():
        yield run


def _default_blocks(model: nn.Module, *, are_needed: bool) -> list[nn.Module]:
    try:
        return find_blocks(model)
    except InputError:
        if are_needed:
            raise
        return []


def _from_host(array: HostArray) -> Tensor:
    return torch.from_numpy(array.values).view(getattr(torch, array.dtype))
