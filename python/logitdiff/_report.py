"""The result of a comparison."""

from __future__ import annotations

import html
import json
from functools import cached_property
from typing import Any, Literal, cast

from . import _native

Verdict = Literal["identical", "noise", "diverged", "inconclusive"]


class Report:
    """A verdict and its evidence. It prints as the terminal report, and a notebook shows it as the HTML report."""

    __module__ = "logitdiff"

    def __init__(self, native: _native.Report) -> None:
        self._native = native

    @property
    def verdict(self) -> Verdict:
        """``identical``, ``noise``, ``diverged`` or ``inconclusive``."""
        return cast(Verdict, self._fields["verdict"])

    @property
    def passed(self) -> bool:
        """Whether the verdict is ``identical`` or ``noise``. This is also the report's truth value."""
        return self.verdict in ("identical", "noise")

    @property
    def summary(self) -> str:
        """The answer in a few words."""
        return str(self._fields["summary"])

    @property
    def metrics(self) -> dict[str, Any]:
        """The figures, such as ``metrics["kl"]["mean"]``."""
        return dict(self._fields["metrics"])

    @property
    def findings(self) -> list[dict[str, Any]]:
        """The shapes that the error has, best explanation first. Each names its ``pattern`` or ``relation``."""
        return list(self._fields["findings"])

    @property
    def layers(self) -> dict[str, Any] | None:
        """Where the runs hold layers, their figures, with ``first_divergent``."""
        return self._fields.get("layers")

    @property
    def diagnosis(self) -> dict[str, Any] | None:
        """From :func:`diagnose`: whether it is ``proven``, and the ``causes``, best first."""
        return self._fields.get("diagnosis")

    @property
    def checkpoint(self) -> dict[str, Any] | None:
        """With ``checkpoint=``: its own ``verdict`` and ``findings``, and its ``cost``."""
        return self._fields.get("checkpoint")

    def to_json(self) -> str:
        """Everything in the report, as ``logitdiff compare --json`` writes it."""
        return self._native.json()

    def to_html(self) -> str:
        """One page that works offline."""
        return self._native.html()

    def to_markdown(self) -> str:
        """A summary for a pull request."""
        return self._native.markdown()

    def to_junit(self) -> str:
        """One JUnit test case."""
        return self._native.junit()

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return dict(json.loads(self.to_json()))

    def __reduce__(self) -> tuple[type[Report], tuple[_native.Report]]:
        """The parsed fields are left out, since the native report has them as JSON."""
        return Report, (self._native,)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._native.text().rstrip()

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and script apart from the notebook's.
        page = html.escape(self.to_html())
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:720px;border:0" srcdoc="{page}"></iframe>'
