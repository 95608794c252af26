"""What the processes that the command starts have in common: a job on standard input, and how they end."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stdout
from types import FrameType

from ._errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130


def serve(work: Callable[[bytes], None]) -> int:
    """Does `work` with the job's line, and returns the exit code."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt_once)
    try:
        line = sys.stdin.buffer.readline()
        if "--end-with-input" in sys.argv:
            threading.Thread(target=_end_with_input, daemon=True).start()
        # Standard output belongs to the command's report, whatever a model's own code prints.
        with redirect_stdout(sys.stderr):
            work(line)
    except ModuleNotFoundError as error:
        return _fail(
            f"an hf: source needs transformers and torch, and {sys.executable} cannot import {error.name}.\n"
            f"Install them with: {sys.executable} -m pip install 'logitdiff[transformers]'"
        )
    except InputError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _interrupt_once(_number: int, _frame: FrameType | None) -> None:
    """Raised as an exception, a request to end cleans up. One Ctrl-C comes twice: itself, and from the command."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _end_with_input() -> None:
    """Standard input closes when the program that started this one is cancelled or has ended."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def _fail(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return BAD_INPUT
