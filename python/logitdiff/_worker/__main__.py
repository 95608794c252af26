"""The worker as a process: a request on each line of standard input, and its answer on standard output."""

from __future__ import annotations

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from queue import SimpleQueue
from types import FrameType

from .worker import Worker, error_answer

_INTERRUPTED = 130


def main() -> int:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt_once)
    if "--without-torch" in sys.argv:
        _hide_torch()
    # Standard output is for the answers, whatever a model's own code prints.
    answers = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    worker, busy = Worker(is_own_process=True), threading.Event()
    try:
        for line in _lines(busy):
            answer = _answer(worker, line)
            busy.clear()
            # Whatever was printed while Python started may lack its line end.
            print(f"\n{answer}", file=answers, flush=True)
    except (KeyboardInterrupt, BrokenPipeError):
        return _INTERRUPTED
    return 0


def _hide_torch() -> None:
    """transformers then says that it lacks torch, and the hub's library draws bars for files that it has already."""
    sys.modules["torch"] = None  # type: ignore[assignment]
    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def _answer(worker: Worker, line: bytes) -> str:
    try:
        return worker.answer(line)
    except Exception as error:
        traceback.print_exc()
        next_step = "This may be a bug in logitdiff. Please report it with the traceback above."
        return error_answer(f"Python raised {type(error).__name__}: {error}", next_step)


def _lines(busy: threading.Event) -> Iterator[bytes]:
    """Standard input closes when the program that started this one is cancelled or has ended. That stops the work."""
    lines: SimpleQueue[bytes] = SimpleQueue()

    def read() -> None:
        # A reader of its own, since Python cannot end while a thread waits on `sys.stdin`.
        for line in open(0, "rb", closefd=False):  # noqa: SIM115
            busy.set()
            lines.put(line)
        lines.put(b"")
        if busy.is_set():
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=read, daemon=True).start()
    return iter(lines.get, b"")


def _interrupt_once(_number: int, _frame: FrameType | None) -> None:
    """Raised as an exception, a request to end cleans up. One Ctrl-C comes twice: itself, and from the command."""
    for number in (signal.SIGINT, signal.SIGTERM):
        # With SIG_IGN, Python would complain of a signal that has come already.
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


if __name__ == "__main__":
    sys.exit(main())
