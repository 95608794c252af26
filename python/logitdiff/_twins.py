"""`twin`: a tiny model with the architecture and the features of a large one."""

from __future__ import annotations

import json
import os
from typing import Any

from . import _native
from ._errors import InputError
from ._host import Host

_SEEDS = range(2**32)


def twin(model: str | os.PathLike[str], output: str | os.PathLike[str], *, seed: int = 0) -> dict[str, Any]:
    """Write a tiny random model with the architecture and the features of ``model``, from its configuration alone.

    Returns what the folder's ``twin.json`` holds. Each of its ``mistakes`` names a ``setting``, and says where a small
    mistake in that ``shows``: in ``"bf16"``, only in ``"fp32"``, or ``"never"``.

    Args:
        model: ``"hf:MODEL"``, or a folder with a ``config.json``. No weights are fetched.
        output: The folder to write. It appears whole or not at all, and replaces only an earlier twin.
        seed: Chooses the weights and the prompts.

    Raises:
        InputError: No twin can be made of the model, or the folder cannot be written. Nothing has changed.
    """
    if not all(isinstance(path, str | os.PathLike) for path in (model, output)):
        raise InputError('the model or the output is not a path.\nSave its config.json, or give it as "hf:MODEL".')
    if type(seed) is not int or seed not in _SEEDS:
        raise InputError(f"seed cannot be {seed!r}.\nGive an integer from 0 to {_SEEDS[-1]}.")
    return dict(json.loads(_native.twin(os.fspath(model), os.fspath(output), seed, Host())))
