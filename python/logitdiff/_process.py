"""What the processes that the command starts have in common: jobs on standard input, answers, and how they end."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from types import FrameType
from typing import Any

from . import _native
from ._errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130

Answer = dict[str, Any]


def serve(work: Callable[[dict[str, Any]], Answer | None]) -> int:
    """Does `work` with the fields of each line, answers each with a line, and returns the exit code."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt_once)
    # Standard output is for the answers, whatever a model's own code prints.
    answers = os.dup(1)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    busy = threading.Event()
    try:
        for line in _lines(busy):
            answer = work(_fields(line)) or {}
            busy.clear()
            os.write(answers, b"\n" + json.dumps(answer).encode() + b"\n")
    except ModuleNotFoundError as error:
        cause = f"an hf: source needs transformers and torch, and {sys.executable} cannot import {error.name}"
        return _fail(f"{cause}.\nInstall them with: {sys.executable} -m pip install torch transformers")
    except InputError as error:
        return _fail(str(error))
    except (KeyboardInterrupt, BrokenPipeError):
        return INTERRUPTED
    return 0


def _fields(line: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(line)
    if (version := fields.pop("version", _native.__version__)) != _native.__version__:
        raise InputError(
            f"the program is logitdiff {version}, and the package in {sys.executable} is {_native.__version__}.\n"
            "Install both from one release, or set LOGITDIFF_PYTHON to a Python that has the program's version."
        )
    return fields


def _lines(busy: threading.Event) -> Iterator[bytes]:
    """Standard input closes when the program that started this one is cancelled or has ended. That stops the work."""
    lines: SimpleQueue[bytes] = SimpleQueue()

    def read() -> None:
        # A reader of its own, since Python cannot end while a thread waits on `sys.stdin`.
        for line in open(0, "rb", closefd=False):  # noqa: SIM115
            busy.set()
            lines.put(line)
        lines.put(b"")
        if busy.is_set() and "--end-with-input" in sys.argv:
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=read, daemon=True).start()
    return iter(lines.get, b"")


def _interrupt_once(_number: int, _frame: FrameType | None) -> None:
    """Raised as an exception, a request to end cleans up. One Ctrl-C comes twice: itself, and from the command."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _fail(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return BAD_INPUT
