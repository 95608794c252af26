"""Reads a dump in the order of its data, without logitdiff."""

from __future__ import annotations

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np

Dump = dict[str, np.ndarray]

_TYPES = {"F64": "f8", "F32": "f4", "F16": "f2", "BF16": ml_dtypes.bfloat16, "I64": "i8", "I32": "i4", "U32": "u4"}
_LAYER = re.compile(r"(?:(?<=layers\.)|(?<=\bh\.)|(?<=blk\.)|(?<=-)|(?<=cache_[kv]_l))\d+")


def read_dump(path: Path) -> Dump:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    dump = {}
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        first, end = entry["data_offsets"]
        dump[name] = np.frombuffer(data[start + first : start + end], _TYPES[entry["dtype"]]).reshape(entry["shape"])
    return dump


def copies_of(name: str, dump: Dump) -> list[str]:
    """The tensor, and the later ones that hold exactly its values, in any order."""
    values = _sorted(dump[name])
    later = list(dump)[list(dump).index(name) :]
    same_size = (other for other in later if dump[other].size == values.size)
    return [other for other in same_size if np.array_equal(_sorted(dump[other]), values, equal_nan=True)]


def originals(dump: Dump) -> list[str]:
    """The tensors that are no copy of an earlier one."""
    first_names: dict[int, str] = {}
    for name, values in dump.items():
        first_names.setdefault(hash(_sorted(values).tobytes()), name)
    return list(first_names.values())


def layer_of(name: str) -> int | None:
    found = _LAYER.search(name)
    return int(found[0]) if found else None


def in_any_layer(name: str) -> str:
    return _LAYER.sub("N", name, count=1)


def _sorted(values: np.ndarray) -> np.ndarray:
    return np.sort(values.astype(np.float32), axis=None)
