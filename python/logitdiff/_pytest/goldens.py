"""The `golden` fixture."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .. import _native
from .._compare import compare, require
from .._host import Host
from .._options import Settings, SourceOptions, all_baselines
from .._report import Report
from .._sides import is_module, to_sides

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Golden:
    """Checks logits against the running test's golden. A second call in one test has a second golden."""

    def __init__(self, stem: Path, test: str, *, update: bool, note: Callable[[str], None]) -> None:
        self._stem, self._update, self._note = stem, update, note
        self._command = f"pytest {shlex.quote(test)} --logitdiff-update"
        self._calls = 0

    def __call__(
        self, candidate: Any, *, reference: Any = None, baseline: Any = None, **options: Unpack[SourceOptions]
    ) -> Report:
        """Like :func:`logitdiff.assert_parity`, with the golden in the place of the reference and the baseline.

        Args:
            candidate: The run on trial.
            reference: What ``--logitdiff-update`` packs: a run, a torch module, or a function that returns a run. No
                other run of the test touches it. By default the candidate itself, which makes the test one of
                regression.
            baseline: Likewise, the run that gives the noise floor. With an ``hf:`` reference it is recorded for you.
            **options: As for :func:`logitdiff.compare`.
        """
        __tracebackhide__ = True
        self._calls += 1
        path = Path(f"{self._stem}{f'~{self._calls}' if self._calls > 1 else ''}.safetensors")
        if self._update:
            reference = candidate if reference is None else _made(reference)
            self._write(path, reference, candidate, _made(baseline), Settings(options))
        elif not path.exists():
            pytest.fail(f"There is no golden {path}.\nWrite it with: {self._command}", pytrace=False)
        options.pop("prompts", None)
        options.pop("checkpoint", None)
        report = compare(path, candidate, **options)
        return require(report, "" if self._update else f"If the change is meant: {self._command}")

    def _write(self, path: Path, reference: Any, candidate: Any, baseline: Any, settings: Settings) -> None:
        host = Host()
        sides = to_sides(reference, candidate, all_baselines(baseline, ()), settings, host)
        packed, *baselines = _native.trusted_runs(sides, settings, host)
        path.parent.mkdir(parents=True, exist_ok=True)
        _native.pack(str(path), packed, baselines, settings.judging)
        self._note(f"Wrote {path}")


def _made(run: Any) -> Any:
    return run() if callable(run) and not is_module(run) else run
