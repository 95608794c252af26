from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._report import Report


class InputError(ValueError):
    """Bad input or usage: nothing was judged or written. The message gives the cause and the next step."""

    __module__ = "logitdiff"


class TooLittleMemoryError(InputError):
    """It says nothing of the mode or the mistake that was being tried, so nothing may pass over it."""


class ParityError(AssertionError):
    """The candidate diverged, or too little was compared to tell. The message is the report."""

    __module__ = "logitdiff"
    report: Report


class Declined(Exception):
    """The worker cannot give what a sound request asks for. The message is a clause that can follow "since"."""


def refusal(cause: str, next_step: str) -> InputError:
    return InputError(f"{cause.rstrip('.')}.\n{next_step}")


@contextmanager
def explaining(doing: str, next_step: str) -> Iterator[None]:
    """Turns whatever transformers, torch or a model's own code raises into a message."""
    try:
        yield
    except (InputError, Declined, ModuleNotFoundError):
        raise
    except Exception as error:
        cause = str(error).strip() or type(error).__name__
        if "trust_remote_code" in cause:
            cause = "it needs code from its own repository"
            next_step = "If you trust that code, add --trust-remote-code (in Python, trust_remote_code=True)."
        elif isinstance(error, MemoryError) or "out of memory" in cause or "can't allocate memory" in cause:
            next_step = "Give --memory (in Python, memory=) a size that is free, so that an hf: model is streamed."
        raise refusal(f"cannot {doing}: {cause}", next_step) from error
