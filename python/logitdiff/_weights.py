"""`weights`: whether one checkpoint is a faithful copy of another."""

from __future__ import annotations

import os

from . import _native
from ._errors import InputError
from ._host import Host
from ._report import Report


def weights(reference: str | os.PathLike[str], candidate: str | os.PathLike[str]) -> Report:
    """Judge whether ``candidate`` holds the weights of ``reference``, to within its formats' rounding.

    Each is ``"hf:MODEL"``, or the path of a folder, safetensors, GGUF, a torch file or npz. No model is run. Each of
    ``report.findings`` has a ``pattern``, and the ``tensor`` that it is about.

    Raises:
        InputError: A checkpoint is unusable, and nothing was judged.
    """
    if not all(isinstance(side, str | os.PathLike) for side in (reference, candidate)):
        raise InputError('a checkpoint is not a path.\nSave it first, or give it as "hf:MODEL".')
    return Report(_native.weights(os.fspath(reference), os.fspath(candidate), Host()))
