"""Shows how far a recording is: in place on a terminal, and as a line now and then in a log."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from .._native import LogProgress


@contextmanager
def progress(task: str, total: int) -> Iterator[Callable[[int], None]]:
    if sys.stderr.isatty():
        with tqdm(desc=task, total=total, unit=" tokens", leave=False) as bar:
            yield bar.update
    else:
        yield LogProgress(task, total).advance
