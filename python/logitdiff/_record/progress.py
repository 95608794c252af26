"""Shows how far a recording is: in place on a terminal, and as a line now and then in a log."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from .._native import LogProgress


@contextmanager
def progress(task: str, total: int) -> Iterator[Callable[[int], None]]:
    # transformers brings tqdm along, but a plain torch module does not.
    if sys.stderr.isatty() and find_spec("tqdm"):
        from tqdm import tqdm

        with tqdm(desc=task, total=total, unit=" tokens", leave=False) as bar:
            yield bar.update
    else:
        yield LogProgress(task, total).advance
