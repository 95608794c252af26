"""Counts the readings of a model's weights, and says how long the present one will take."""

from __future__ import annotations

import sys
import time

_SECONDS_BETWEEN_LINES = 10


class Meter:
    def __init__(self, blocks: int) -> None:
        self.readings = 0
        self._blocks = blocks
        self._block: int | None = None
        # A reading that goes on after an interruption starts at a later block.
        self._first_block = 0
        self._start = self._last_line = 0.0

    def reach(self, block: int, further_readings: float) -> None:
        """`further_readings` are needed for the lanes that had no room in this one."""
        now = time.monotonic()
        if self._block is None or block < self._block:
            self.readings += 1
            self._first_block, self._start, self._last_line = block, now, now
        self._block = block
        if block > self._first_block and now - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = now
            blocks_left = self._blocks * (1 + further_readings) - block
            seconds = blocks_left * (now - self._start) / (block - self._first_block)
            note(f"reading {self.readings} of the weights: block {block} of {self._blocks}, {_duration(seconds)} left")

    def end_reading(self) -> None:
        self._block = None


def note(text: str) -> None:
    print(f"logitdiff: {text}", file=sys.stderr, flush=True)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"about {seconds:.0f} s"
    return f"about {seconds / 60:.0f} min" if seconds < 6000 else f"about {seconds / 3600:.1f} h"
