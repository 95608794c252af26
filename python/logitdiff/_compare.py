"""`compare`, `assert_parity` and `pack`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native, _running_test
from ._errors import InputError, ParityError
from ._host import Host
from ._options import Settings, SourceOptions, all_baselines
from ._remote import is_remote, local_stand_in
from ._report import Report
from ._sides import to_sides
from ._sources import to_run

if TYPE_CHECKING:
    from typing_extensions import Unpack


def compare(
    reference: Any,
    candidate: Any,
    *,
    baseline: Any = None,
    baselines: Sequence[Any] = (),
    **options: Unpack[SourceOptions],
) -> Report:
    """Judge whether ``candidate`` differs from ``reference`` by numeric noise or by a bug.

    Each side is one of these:

    - an array of torch, numpy, JAX or MLX: [batch, position, vocabulary] or [position, vocabulary];
    - a list of such arrays, which may differ in length;
    - a dict with ``logits`` or ``logprobs``, and perhaps ``input_ids``, ``attention_mask`` and ``layers.N``, or a list
      of such dicts;
    - the output of a transformers model or of its ``generate``, the result of :func:`capture`, or a server's reply;
    - a path, a list of paths, a remote path such as ``s3://...``, ``hf:MODEL`` or a server's URL;
    - a torch module, or any function from token ids [1, position] to logits. It scores the other side's tokens, or else
      ``input_ids``. A module as the reference runs in fp32 and gives its own baseline, and is left as it was found.

    Arrays in host memory are read in place, so no other thread may write to them during the call.

    Args:
        reference: The run taken as the truth, or a golden.
        candidate: The run on trial.
        baseline: A correct run that differs from the reference as the candidate may, such as the reference model in
            bf16. It gives the noise floor. Without one, the floor is assumed from the precision.
        baselines: Several such runs.
        **options: ``precision`` is the arithmetic that the candidate is meant to use, as ``"bf16"`` or a dtype.
            ``input_ids`` and ``attention_mask`` apply to each run in memory that lacks its own. The others are the
            flags of ``logitdiff compare``, such as ``max_kl=0.03``, ``checkpoint="model.gguf"`` or ``tokenizer=MODEL``.

    Raises:
        InputError: A run or an option is unusable, and nothing was judged.
    """
    settings, host = Settings(options), Host()
    sides = to_sides(reference, candidate, all_baselines(baseline, baselines), settings, host)
    return Report(_native.compare(sides, settings, host))


def assert_parity(
    reference: Any,
    candidate: Any,
    *,
    baseline: Any = None,
    baselines: Sequence[Any] = (),
    **options: Unpack[SourceOptions],
) -> Report:
    """Like :func:`compare`, but raise unless the verdict is ``identical`` or ``noise``.

    Raises:
        ParityError: The verdict is ``diverged`` or ``inconclusive``. It is an ``AssertionError`` whose message is the
            terminal report.
        InputError: A run or an option is unusable, and nothing was judged.
    """
    __tracebackhide__ = True
    return require(compare(reference, candidate, baseline=baseline, baselines=baselines, **options))


def pack(
    path: str | os.PathLike[str],
    reference: Any,
    *,
    baseline: Any = None,
    baselines: Sequence[Any] = (),
    precision: object = None,
    input_ids: Any = None,
    attention_mask: Any = None,
) -> None:
    """Write a golden: a small file that stands for ``reference`` and its noise floor in later comparisons.

    The arguments are those of :func:`compare`, with runs in memory or in files. The file appears whole or not at all.
    """
    settings = Settings({"precision": precision, "input_ids": input_ids, "attention_mask": attention_mask})
    if is_remote(os.fspath(path)) and _names(path, [reference, baseline, baselines]):
        raise InputError(f"{os.fspath(path)}: it is an input, and writing there would destroy it.\nGive another path.")
    runs = [to_run(run, "baseline", settings.inputs) for run in all_baselines(baseline, baselines)]
    with local_stand_in(os.fspath(path)) as local:
        _native.pack(local, to_run(reference, "reference", settings.inputs), runs, settings.judging)


def _names(path: str | os.PathLike[str], source: Any) -> bool:
    """Whether a remote `path` is `source` or lies in it. The library itself guards local files."""
    if isinstance(source, list | tuple):
        return any(_names(path, part) for part in source)
    return isinstance(source, str) and f"{os.fspath(path)}/".startswith(source.rsplit("#", 1)[0].rstrip("/") + "/")


def require(report: Report, advice: str = "") -> Report:
    __tracebackhide__ = True
    excused, ruling = _running_test.review(report) if _running_test.review else (False, "")
    if report.passed or excused:
        return report
    error = ParityError("\n\n".join(filter(None, [str(report), ruling, advice])))
    error.report = report
    raise error
