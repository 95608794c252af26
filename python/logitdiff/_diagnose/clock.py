"""The search's budget of time, and its progress."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 10


class OutOfTimeError(Exception):
    """The budget is spent. It ends the search from wherever that is."""


class Clock:
    """Progress is whole lines on standard error, so that a log shows it as well as a terminal."""

    def __init__(self, budget: float) -> None:
        self._budget = self._deadline = budget
        self._start = self._last_line = time.monotonic()
        self._stage = ""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    def begin(self, stage: str) -> None:
        """Prints what the search does next."""
        self._stage = stage
        self._print(stage)

    @contextmanager
    def within_a_share(self, share: float) -> Iterator[None]:
        """Within it, the time runs out once this share of the budget is spent."""
        self._deadline = share * self._budget
        try:
            yield
        finally:
            self._deadline = self._budget

    def check(self, trials: int) -> None:
        """Raises `OutOfTimeError` once the budget is spent. Until then it prints the count of trials now and then."""
        if self.seconds > self._deadline:
            raise OutOfTimeError
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._print(f"{self._stage}: {trials} trials so far")

    def _print(self, text: str) -> None:
        self._last_line = time.monotonic()
        print(f"[{self.seconds:3.0f} of {self._budget:.0f} s] {text}", file=sys.stderr, flush=True)
