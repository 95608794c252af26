"""What saving and recording share: a file that appears whole or not at all, and the names and counts in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ._arrays import HostArray
from ._native import AtomicFile, TensorWriter


@contextmanager
def replacing(path: str) -> Iterator[AtomicFile]:
    """Yields a new file that takes the place of `path` once the block has finished and the data is on disk."""
    file = AtomicFile(path)
    try:
        yield file
        file.commit()
    finally:
        file.discard()


def batch_endings(count: int, *, as_list: bool) -> list[str]:
    """What follows a tensor's name for each batch. A list of batches is stored as `NAME.0`, `NAME.1` and so on."""
    return [f".{index}" for index in range(count)] if as_list else [""]


def put_counts(tensors: TensorWriter, name: str, counts: Sequence[int]) -> None:
    tensors.append(name, HostArray(np.array(counts, dtype=np.int64), "int64"), [len(counts)])
