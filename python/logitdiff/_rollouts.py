"""`rollouts`: whether an RL trainer's policy is the one that sampled."""

from __future__ import annotations

import os
from typing import Any

from . import _native
from ._arrays import HostArray, axes, to_host
from ._errors import InputError
from ._options import Settings
from ._report import Report
from ._sources import optional_path

Baseline = Report | str | os.PathLike[str]


def rollouts(
    dump: str | os.PathLike[str] | None = None,
    *,
    trainer: Any = None,
    sampler: Any = None,
    mask: Any = None,
    tokens: Any = None,
    baseline: Baseline | list[Baseline] | None = None,
    precision: object = None,
    tokenizer: str | os.PathLike[str] | None = None,
) -> Report:
    """Judge the trainer's logprobs of sampled tokens against the sampler's own.

    ``report.metrics`` is a flat dict of numbers, for a logger.

    Args:
        dump: A trainer's file, or a job's folder. The next four are then names in it, where its layout is not known.
        trainer: The trainer's logprobs, as [sequence, token] or as a list of sequences. They may be on a GPU.
        sampler: The sampler's logprobs of the same tokens.
        mask: Not 0 for the tokens that were sampled. Without it, those with a sampler's logprob of 0 are left out.
        tokens: Token ids, to show the worst tokens in their context. They may start with the prompt.
        baseline: One or more steps that are known to be good: their reports from this function, or their dumps.
        precision: The sampler's arithmetic, which sets how loud a healthy job may be. It is bf16 if not given.
        tokenizer: A tokenizer.json, a model's folder or a model's name, to show tokens as text.

    Raises:
        InputError: The batch is unusable, and nothing was judged.
    """
    columns = {"trainer": trainer, "sampler": sampler, "mask": mask, "tokens": tokens}
    baselines = list(baseline) if isinstance(baseline, list | tuple) else [] if baseline is None else [baseline]
    if not all(isinstance(one, Report | str | os.PathLike) for one in baselines):
        raise InputError("a baseline is neither a report nor a path.\nGive what rollouts() returned for a good step.")
    report = _native.rollouts(
        _arrays(columns) if dump is None else _path(dump, columns),
        [None if dump is None else key for key in columns.values()],
        [os.fspath(one) for one in baselines if not isinstance(one, Report)],
        [one.to_json() for one in baselines if isinstance(one, Report)],
        Settings({"precision": precision}).judging,
        optional_path(tokenizer),
    )
    return Report(report)


def _path(dump: Any, columns: dict[str, Any]) -> str:
    if not isinstance(dump, str | os.PathLike) or not all(isinstance(key, str | None) for key in columns.values()):
        raise InputError("arrays and a dump are mixed up.\nGive a path, or else arrays as trainer= and sampler=.")
    return os.fspath(dump)


def _arrays(columns: dict[str, Any]) -> dict[str, HostArray]:
    if columns["trainer"] is None or columns["sampler"] is None:
        raise InputError("a side is missing.\nGive both trainer= and sampler=, or the path of a dump.")
    arrays: dict[str, HostArray] = {}
    for name, values in columns.items():
        if getattr(values, "is_nested", False):
            values = values.unbind()
        if isinstance(values, list | tuple) and axes(values) > 1:
            arrays |= {f"{name}.{number}": to_host(row, name) for number, row in enumerate(values)}
        elif values is not None:
            arrays[name] = to_host(values, name)
    return arrays
