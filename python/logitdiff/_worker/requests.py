"""Reads a request from its line of JSON, and checks it before anything slow is loaded."""

from __future__ import annotations

import json
import sys
from dataclasses import is_dataclass
from functools import cache
from typing import Any, get_args, get_type_hints

from .. import _native
from .._errors import refusal
from .._executor.mode import AS_GIVEN, DTYPE_NAMES, ROUNDED_PRECISIONS, Mode, check_choice
from .._protocol import Decode, Draw, Encode, Fetch, FetchSettings, Process, Render, Score, Search, Tokenize, Twin

Request = Tokenize | Score | Fetch | Search | FetchSettings | Encode | Decode | Render | Draw | Process | Twin
_BY_TAG = {kind.__name__.lower(): kind for kind in get_args(Request)}
_field_types = cache(get_type_hints)


def parse(line: str | bytes) -> Request:
    envelope = json.loads(line)
    if envelope["version"] != _native.__version__:
        raise refusal(
            f"the program is logitdiff {envelope['version']}, and the package in {sys.executable} is "
            f"{_native.__version__}",
            "Install both from one release, or set LOGITDIFF_PYTHON to a Python that has the program's version.",
        )
    [(tag, fields)] = envelope["request"].items()
    request: Request = _build(_BY_TAG[tag.replace("_", "")], fields)
    return request


def _build(kind: Any, fields: dict[str, Any]) -> Any:
    """The dataclass `kind`, with those of its fields that are dataclasses built in turn."""
    hints = _field_types(kind)
    values = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            [inner] = filter(is_dataclass, get_args(hints[name]) or [hints[name]])
            value = _build(inner, value)
        values[name] = value
    return kind(**values)


def check(request: Score) -> None:
    """Refuses the options that a user may have typed wrongly."""
    mode, outputs = Mode.parse(request.arithmetic.mode), request.outputs
    precisions = list(DTYPE_NAMES)
    if request.model.weights:
        precisions += ROUNDED_PRECISIONS
    if request.model.live_index is not None:
        precisions.append(AS_GIVEN)
    check_choice("precision", request.arithmetic.precision, precisions)
    check_choice("layers", outputs.layers or "blocks", ("blocks", "all"))
    check_choice("pooling", (outputs.pooling or "mean").removesuffix(":unit"), ("mean", "cls", "last", "max"))
    if outputs.layers and mode.is_graph:
        raise refusal(
            f"watching layers would break up the graph that the mode {mode.name} is there to test",
            "Leave out the layers, or choose another mode.",
        )
    if outputs.layers and outputs.top_k is not None:
        raise refusal("a file of top logprobs cannot hold layers", "Ask for layers or the top k, not both.")
