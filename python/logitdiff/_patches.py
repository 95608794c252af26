"""Tells whether transformers or torch has been changed in this process.

People try a new kernel by patching it into transformers. An `hf:` reference that ran here would then have that kernel
too, bugs and all, and would agree with the candidate.
"""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

# The modules that a model's arithmetic comes from.
_WATCHED = re.compile(
    r"transformers\.(.*(modeling|configuration)_.*|activations|cache_utils|masking_utils|integrations\.\w+)"
    r"|torch\.nn\.(functional|modules\.\w+)"
)
# The packages whose functions belong in those modules.
_EXPECTED = {"transformers", "torch", "huggingface_hub", "safetensors", "numpy", "typing_extensions", "logitdiff"}
_EXPECTED |= {"accelerate", "kernels", "peft", "packaging", "tqdm", *sys.stdlib_module_names}

_FIRST_USE = time.time()
# Once a file was edited, the loaded code stays out of date, even if another process compiles that file again.
_edited_files: set[str] = set()


def is_patched() -> bool:
    """A false alarm only costs the start of another Python."""
    watched = [module for name, module in list(sys.modules.items()) if _is_watched(name)]
    # Many modules import the same classes, and each needs only one look.
    values = {id(value): value for module in watched for value in list(vars(module).values())}
    return any(map(_was_edited, watched)) or _has_foreign_code(values.values())


@cache
def _is_watched(module: str) -> bool:
    return _WATCHED.fullmatch(module) is not None


def _was_edited(module: ModuleType) -> bool:
    """Whether its file is newer than the code that was loaded from it."""
    file, compiled = vars(module).get("__file__"), vars(module).get("__cached__")
    if not file or not os.path.exists(file):
        return False
    loaded_by = min(_FIRST_USE, os.path.getmtime(compiled)) if compiled and os.path.exists(compiled) else _FIRST_USE
    if os.path.getmtime(file) > loaded_by:
        _edited_files.add(file)
    return file in _edited_files


def _has_foreign_code(values: Iterable[Any]) -> bool:
    # A decorator copies `__module__` from what it wraps, but a function's globals show where it was written.
    origins = {function.__globals__.get("__name__", "") for function in _functions_in(values)}
    return any(origin.partition(".")[0] not in _EXPECTED for origin in origins)


def _functions_in(values: Iterable[Any]) -> Iterator[FunctionType]:
    """Functions themselves, the methods of modules' classes, and the entries of tables such as that of RoPE's kinds."""
    members: list[Any] = []
    for value in values:
        if isinstance(value, type) and hasattr(value, "forward"):
            members += vars(value).values()
        elif type(value) is dict:
            members += value.values()
        else:
            members.append(value)
    for member in members:
        if type(member) is partial:
            member = member.func
        elif type(member) in (staticmethod, classmethod):
            member = member.__func__
        if type(member) is FunctionType:
            yield member
