"""Names a model's modules while they run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any


def modules_with_paths(named_modules: Iterable[tuple[str, Any]]) -> list[tuple[Any, list[str]]]:
    """Each module once, though layers may share it. The model itself goes by the name of its class."""
    modules: dict[int, tuple[Any, list[str]]] = {}
    for path, module in named_modules:
        modules.setdefault(id(module), (module, []))[1].append(path or type(module).__name__)
    return list(modules.values())


def path_of_call(paths: Sequence[str], running_modules: Sequence[str]) -> str:
    """Of a shared module's paths, the one within the module that is calling it."""
    within_caller = (path for caller in reversed(running_modules) for path in paths if path.startswith(f"{caller}."))
    return next(within_caller, paths[0])
