"""Shows how far a recording is: in place on a terminal, and as a line now and then in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(task: str, total: int) -> Iterator[Callable[[int], None]]:
    if sys.stderr.isatty():
        with tqdm(desc=task, total=total, unit=" tokens", leave=False) as bar:
            yield bar.update
        return
    done, last_line = 0, time.monotonic()

    def advance(tokens: int) -> None:
        nonlocal done, last_line
        done += tokens
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f"{task}: {done} of {total} tokens", file=sys.stderr, flush=True)

    yield advance
