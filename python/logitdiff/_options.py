"""The keyword arguments that the comparing functions share."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from ._errors import InputError


class Options(TypedDict, total=False):
    """Each has the meaning of the flag of `logitdiff compare` with the same name."""

    precision: object
    atol: float | None
    rtol: float | None
    max_kl: float | None
    clip_logits_epsilon: float | None
    two_tier: bool
    top_n: int | None
    skip_first_token: bool
    token_size: int | None
    ignore_token_ids: Sequence[int]
    accept_kl: float | None
    accept_perplexity: float | None
    experts_per_token: int | None
    layer_map: Mapping[str, str]
    tokenizer: str | os.PathLike[str] | None


class SourceOptions(Options, total=False):
    """What the sides were given to score."""

    input_ids: Any
    attention_mask: Any
    prompts: str | os.PathLike[str] | None
    checkpoint: str | os.PathLike[str] | None
    trust_remote_code: bool
    memory: int | str | None
    long_prompt: bool


class Settings:
    """Options, checked and sorted by who needs them. The Rust code reads the attributes."""

    def __init__(self, options: Mapping[str, Any], known: type = SourceOptions) -> None:
        if unknown := options.keys() - known.__annotations__.keys():
            raise TypeError(
                f"unexpected keyword argument {min(unknown)!r}; there are {', '.join(known.__annotations__)}"
            )
        given = {key: value for key, value in options.items() if value is not None}
        self.inputs = {key: given.pop(key, None) for key in ("input_ids", "attention_mask")}
        self.tokenizer = os.fspath(given.pop("tokenizer")) if "tokenizer" in given else None
        self.prompts = os.fspath(given.pop("prompts")) if "prompts" in given else None
        self.token_ids: list[list[int]] | None = None
        self.checkpoint = os.fspath(given.pop("checkpoint")) if "checkpoint" in given else None
        self.trust_remote_code = given.pop("trust_remote_code", False) is True
        self.memory = str(given.pop("memory")) if "memory" in given else None
        self.long_prompt = given.pop("long_prompt", False) is True
        if "precision" in given:
            given["precision"] = precision_name(given["precision"])
        self.judging = "{" + ",".join(_member(key, value) for key, value in given.items()) + "}"


def precision_name(precision: object) -> str:
    """A dtype of torch prints as its name, and one of numpy or JAX may be a class."""
    return getattr(precision, "__name__", None) or str(precision)


def _member(key: str, value: Any) -> str:
    try:
        return f'"{key}":{json.dumps(value, allow_nan=False, default=_plain)}'
    except (TypeError, ValueError) as error:
        raise InputError(f"{key} cannot be {value!r}.\nSee help(logitdiff.compare); a limit must be finite.") from error


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else list(value)


def all_baselines(baseline: Any, baselines: Sequence[Any]) -> list[Any]:
    if not isinstance(baselines, list | tuple):
        raise InputError("baselines is not a list.\nGive one run as baseline=, or a list of runs as baselines=.")
    return [*([] if baseline is None else [baseline]), *baselines]
