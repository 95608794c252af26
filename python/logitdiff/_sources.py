"""Turns whatever a user gives as one side into a native run."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from ._arrays import to_host
from ._batches import Batches, holds_arrays
from ._errors import InputError
from ._remote import is_remote, open_remote


def optional_path(path: str | os.PathLike[str] | None) -> str | None:
    return None if path is None else os.fspath(path)


def to_run(source: Any, name: str, inputs: Mapping[str, Any]) -> _native.Run:
    if is_name(source):
        path = os.fspath(source)
        return open_remote(path) if is_remote(path) else _native.Run.open(path)
    if source is None or (isinstance(source, list | tuple) and not source):
        raise InputError(f"{name}: it is {source!r}, so there is nothing to compare.\nCheck the code that made it.")
    if isinstance(source, list | tuple) and is_name(source[0]):
        return _native.Run.join(name, [to_run(part, name, inputs) for part in source])
    if isinstance(source, Mapping) and "sequences" in source:
        return _from_generation(source, name)
    if not holds_arrays(source):
        return _native.Run.from_bytes(name, to_json_lines(source, name))
    batches = Batches(source, name, inputs)
    columns = {field: batches[field] for field in batches.names}
    parts = (dict(zip(columns, arrays, strict=True)) for arrays in zip(*columns.values(), strict=True))
    return _native.Run.join(name, [_native.Run.from_arrays(name, arrays, batches.metadata) for arrays in parts])


def named_sides(reference: Any, candidate: Any, baselines: Sequence[Any]) -> list[tuple[Any, str]]:
    names = ["baseline"] if len(baselines) == 1 else [f"baseline {index}" for index in range(len(baselines))]
    return [(reference, "reference"), (candidate, "candidate"), *zip(baselines, names, strict=True)]


def is_name(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _from_generation(output: Mapping[str, Any], name: str) -> _native.Run:
    """What transformers' `generate` returns: the sequences, and a tensor for each step."""
    kind = "logits" if output.get("logits") is not None else "scores"
    if not isinstance(steps := output.get(kind), list | tuple):
        raise InputError(f"{name}: the generation has no logits.\nGenerate with output_logits=True.")
    arrays = {f"{kind}.{index}": to_host(step, name) for index, step in enumerate(steps)}
    return _native.Run.from_arrays(name, arrays | {"sequences": to_host(output["sequences"], name)}, {})


def to_json_lines(source: Any, name: str) -> bytes:
    """Lists of logprobs and servers' replies are read as their saved form would be."""

    def plain(value: Any) -> Any:
        if hasattr(value, "model_dump"):
            return value.model_dump()
        if hasattr(value, "tolist"):
            return value.tolist()
        raise InputError(f"{name}: a {type(value).__name__} in it cannot be read.\nGive numbers, lists and dicts.")

    records = source if isinstance(source, list | tuple) else [source]
    return "\n".join(json.dumps(record, default=plain) for record in records).encode()
