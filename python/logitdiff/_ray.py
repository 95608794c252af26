"""Compares runs that lie in shards, as tasks of a Ray cluster."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import InputError
from ._options import Options, Settings
from ._report import Report
from ._sources import named_sides, to_run

if TYPE_CHECKING:
    from typing_extensions import Unpack


def compare_shards(
    reference: Sequence[Any],
    candidate: Sequence[Any],
    *,
    baseline: Sequence[Any] | None = None,
    ray_options: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    **options: Unpack[Options],
) -> Report:
    """Like :func:`compare` on all the shards laid end to end, with one Ray task measuring each shard.

    Only a few figures for each position leave a task, and they are judged together. This uses the cluster of an earlier
    ``ray.init``, or else calls it with usage statistics and the dashboard off.

    Args:
        reference: The reference's shards. Each is a path that the task can read, a remote path, a run in memory or a
            ``ray.ObjectRef`` of one.
        candidate: The candidate's shards, with the same sequences in each.
        baseline: Likewise, a correct run that gives the noise floor.
        ray_options: Options of Ray's for every task, or a list with those of each, to send it to the node that has its
            files: ``{"resources": {"node:10.0.0.7": 0.001}}``.
        **options: As for :func:`compare`.
    """
    settings = Settings(options, Options)
    sides = {"reference": reference, "candidate": candidate} | ({} if baseline is None else {"baseline": baseline})
    _check_counts(sides | ({"ray_options": ray_options} if isinstance(ray_options, Sequence) else {}))
    placements = ray_options if isinstance(ray_options, Sequence) else [ray_options or {}] * len(reference)
    ray = _connect()
    measure = ray.remote(_measure)
    tasks = [
        measure.options(**placement).remote(settings, *map(_anchored, shards))
        for placement, *shards in zip(placements, *sides.values(), strict=True)
    ]
    try:
        measurements = ray.get(tasks)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise InputError(str(error.cause)) from None
        raise
    except KeyboardInterrupt:
        # Only here: cancelling a task just as it finishes can trip a fatal check in Ray, which ends the process.
        for task in tasks:
            ray.cancel(task, recursive=False)
        raise
    return Report(_native.conclude(measurements, settings.judging, settings.tokenizer))


def _check_counts(lists: Mapping[str, Any]) -> None:
    for name, shards in lists.items():
        if not isinstance(shards, list | tuple) or not shards:
            raise InputError(f"{name}: this is not a list of shards.\nGive a list with at least one entry.")
        if len(shards) != len(lists["reference"]):
            raise InputError(
                f"{name}: it has {len(shards)} entries and the reference has {len(lists['reference'])} shards.\n"
                "Cut every run into the same shards."
            )


def _connect() -> Any:
    try:
        import ray
    except ModuleNotFoundError as error:
        raise InputError("compare_shards needs Ray.\nInstall it with: pip install ray fsspec") from error
    if not ray.is_initialized():
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        ray.init(include_dashboard=False)
    return ray


def _anchored(shard: Any) -> Any:
    """A task has a working folder of its own."""
    is_relative = isinstance(shard, str | os.PathLike) and "://" not in os.fspath(shard)
    return os.path.abspath(shard) if is_relative else shard


def _measure(settings: Settings, reference: Any, candidate: Any, *baselines: Any) -> bytes:
    runs = [to_run(source, name, {}) for source, name in named_sides(reference, candidate, baselines)]
    return _native.measure(runs, settings.judging, settings.tokenizer)
