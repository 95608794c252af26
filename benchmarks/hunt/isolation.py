"""Runs each step in a process of its own, since an engine may crash, hang, or keep state from one family to the next."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

_MOST_SECONDS = 600
# The imports take longer than most steps, so the processes are forked from one that has done them.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["logitdiff._worker.twins", "logitdiff._worker.worker", "transformers.models.llama.modeling_llama"])


class StepFailed(Exception):
    """Its message is one line. The log has the rest."""


def isolated(log: Path, step: Callable[..., Any], *arguments: object) -> Any:
    receiver, sender = _PROCESSES.Pipe(duplex=False)
    process = _PROCESSES.Process(target=_run, args=(sender, log, step, arguments))
    process.start()
    sender.close()
    try:
        if not receiver.poll(_MOST_SECONDS):
            raise StepFailed(f"it took over {_MOST_SECONDS} s")
        result = receiver.recv()
    except EOFError:
        raise StepFailed("its process died") from None
    finally:
        _end(process)
    if isinstance(result, StepFailed):
        raise result
    return result


def _end(process: Any) -> None:
    """A step that is terminated unwinds, and so ends the server that it has started."""
    process.terminate()
    process.join(10)
    process.kill()


def _run(sender: Connection, log: Path, step: Callable[..., Any], arguments: tuple[object, ...]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("ended"))
    with log.open("a") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    try:
        result = step(*arguments)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        result = StepFailed(" ".join(f"{type(error).__name__}: {error}".split())[:300])
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sender.send(result)
