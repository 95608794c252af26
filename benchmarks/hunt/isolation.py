"""Runs each step in a process of its own, since an engine may crash, hang, or keep state between families."""

from __future__ import annotations

import importlib
import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from transformers.conversion_mapping import get_checkpoint_conversion_mapping

_MOST_SECONDS = 600
_PROCESSES = multiprocessing.get_context("fork")


class StepFailed(Exception):
    """Its message is one line. The log has the rest."""


def warm_up() -> None:
    """Does once what would take longer than most steps do."""
    for module in ("logitdiff._worker.twins", "logitdiff._worker.worker", "transformers.models.llama.modeling_llama"):
        importlib.import_module(module)
    get_checkpoint_conversion_mapping("llama")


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
        process.kill()
        process.join()
    if isinstance(result, StepFailed):
        raise result
    return result


def _run(sender: Connection, log: Path, step: Callable[..., Any], arguments: tuple[object, ...]) -> None:
    with log.open("a") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    try:
        result = step(*arguments)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        result = StepFailed(" ".join(f"{type(error).__name__}: {error}".split())[:300])
    sys.stderr.flush()
    sender.send(result)
