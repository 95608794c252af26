"""Tells whether transformers or torch has been changed in this process.

People try a new kernel by patching it into transformers. An `hf:` reference that ran here would then have that kernel
too, bugs and all, and would agree with the candidate.
"""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterator
from functools import partial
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
    for name, module in list(sys.modules.items()):
        if _WATCHED.fullmatch(name) and (_was_edited(module) or _has_foreign_code(module)):
            return True
    return False


def _was_edited(module: ModuleType) -> bool:
    """Whether its file is newer than the code that was loaded from it."""
    file, compiled = vars(module).get("__file__"), vars(module).get("__cached__")
    if not file or not os.path.exists(file):
        return False
    loaded_by = min(_FIRST_USE, os.path.getmtime(compiled)) if compiled and os.path.exists(compiled) else _FIRST_USE
    if os.path.getmtime(file) > loaded_by:
        _edited_files.add(file)
    return file in _edited_files


def _has_foreign_code(module: ModuleType) -> bool:
    for value in list(vars(module).values()):
        for function in _functions_in(value):
            # A decorator copies `__module__` from what it wraps, but a function's globals show where it was written.
            if function.__globals__.get("__name__", "").partition(".")[0] not in _EXPECTED:
                return True
    return False


def _functions_in(value: Any) -> Iterator[FunctionType]:
    """A function itself, the methods of a module's class, or the entries of a table such as that of RoPE's kinds."""
    members = [value]
    if isinstance(value, type) and hasattr(value, "forward"):
        members = list(vars(value).values())
    elif type(value) is dict:
        members = list(value.values())
    for member in members:
        if type(member) is partial:
            member = member.func
        elif type(member) in (staticmethod, classmethod):
            member = member.__func__
        if type(member) is FunctionType:
            yield member
