"""This process as the place where models run, for the length of one call."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import _native
from ._patches import is_patched

if TYPE_CHECKING:
    from ._diagnose.mistakes import KnownMistake
    from ._worker.worker import Worker


class Host:
    """The Rust code reads `other_python` and calls `answer`. A model that is loaded is freed with the host."""

    def __init__(self, own_mistakes: Sequence[KnownMistake] = ()) -> None:
        self.live_modules: list[Any] = []
        self._own_mistakes = own_mistakes

    @cached_property
    def other_python(self) -> str | None:
        """The Python that must run `hf:` models in a process of its own, if they cannot run in this one."""
        named = os.environ.get("LOGITDIFF_PYTHON")
        if named and not _is_this_python(named):
            return named
        return sys.executable if is_patched() else None

    def answer(self, request: str, candidate: _native.Run | None) -> str:
        return self._worker.answer(request, candidate)

    @cached_property
    def _worker(self) -> Worker:
        from ._worker.worker import Worker

        return Worker(self.live_modules, self._own_mistakes)


def _is_this_python(named: str) -> bool:
    """The Pythons of two virtual environments are links to one file, so the folder counts too."""
    path = shutil.which(named)
    if path is None:
        return False
    is_beside = os.path.samefile(os.path.dirname(os.path.abspath(path)), os.path.dirname(sys.executable))
    return is_beside and os.path.samefile(path, sys.executable)
