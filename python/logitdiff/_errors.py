from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._report import Report


class InputError(ValueError):
    """Bad input or usage: nothing was judged or written. The message gives the cause and the next step."""

    __module__ = "logitdiff"


class ParityError(AssertionError):
    """The candidate diverged, or too little was compared to tell. The message is the report."""

    __module__ = "logitdiff"
    report: Report
