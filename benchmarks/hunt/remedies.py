"""A remedy makes one side compute what the other does. If the pair then passes, the cause is confirmed."""

from __future__ import annotations

import importlib.util
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Edit:
    """Replaces text in a module of mlx-lm, of the converter or of transformers. No file changes."""

    module: str
    old: str
    new: str


@dataclass(frozen=True)
class Like:
    """The value of another setting in the same group."""

    key: str


@dataclass(frozen=True)
class Remedy:
    # What the reference's decoder of text gets in place of the twin's settings. A dot leads into a group.
    settings: dict[str, Any] = field(default_factory=dict)
    edits: tuple[Edit, ...] = ()
    # Whether llama.cpp gets gelu_in_fp32.cpp.
    has_fp32_gelu: bool = False


def combined(remedies: Iterable[Remedy]) -> Remedy:
    whole = Remedy()
    for remedy in remedies:
        whole = Remedy(
            whole.settings | remedy.settings, whole.edits + remedy.edits, whole.has_fp32_gelu or remedy.has_fp32_gelu
        )
    return whole


def change_settings(settings: dict[str, Any], changes: dict[str, Any]) -> None:
    for place, value in changes.items():
        *groups, key = place.split(".")
        group = settings.get("text_config", settings)
        for name in groups:
            group = group[name]
        group[key] = group[value.key] if isinstance(value, Like) else value


def make_edits(edits: Iterable[Edit]) -> None:
    """For the rest of this process, and before anything has taken names from those modules."""
    by_module = defaultdict(list)
    for edit in edits:
        by_module[edit.module].append(edit)
    for name, own_edits in by_module.items():
        spec = importlib.util.find_spec(name)
        source = Path(spec.origin).read_text()
        for edit in own_edits:
            if edit.old not in source:
                raise LookupError(f"{name} no longer has {edit.old!r}")
            source = source.replace(edit.old, edit.new)
        module = sys.modules.setdefault(name, importlib.util.module_from_spec(spec))
        exec(compile(source, spec.origin, "exec", dont_inherit=True), vars(module))
