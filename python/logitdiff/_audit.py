"""`audit`: whether the logprobs of a server's reply carry the right text."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any, Literal, cast

from . import _native
from ._sources import optional_path, to_json_lines

Verdict = Literal["passed", "failed", "nothing-to-check"]


class Audit:
    """What :func:`audit` found. It prints as the terminal report, and can be pickled."""

    __module__ = "logitdiff"

    def __init__(self, as_json: str, text: str) -> None:
        self._json = as_json
        self._text = text
        self._fields: dict[str, Any] = json.loads(as_json)

    @property
    def verdict(self) -> Verdict:
        """``passed``, ``failed`` or ``nothing-to-check``."""
        return cast(Verdict, self._fields["verdict"])

    @property
    def passed(self) -> bool:
        """Whether there are logprobs, and no finding is an error. This is also the audit's truth value."""
        return self.verdict == "passed"

    @property
    def findings(self) -> list[dict[str, Any]]:
        """Errors and then warnings. Each has its ``check``, ``severity``, ``message`` and place."""
        return list(self._fields["findings"])

    def to_json(self) -> str:
        """Everything in the audit, as ``logitdiff audit --json`` writes it."""
        return self._json

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._text.rstrip()


def audit(
    reply: Any,
    *,
    request: Any = None,
    tokenizer: str | os.PathLike[str] | None = None,
    repair: str | os.PathLike[str] | None = None,
) -> Audit:
    """Check that the logprobs of a reply, or of a live server, carry the right text.

    Args:
        reply: The path of a saved reply, the URL of a server to probe, or a reply in memory: its bytes, its parsed
            JSON, an object of OpenAI's client, or a list or a stream of those two.
        request: The request that the reply answers, as a path, bytes or a dict. To a server, it is sent in place of
            the probes.
        tokenizer: A tokenizer.json, a model's folder or a model's name, to check strings against ids.
        repair: A path at which to write the reply again, with its text made from its ids. It needs ``tokenizer``.

    Raises:
        InputError: The reply or an option is unusable, and nothing was checked.
    """
    sent = None if request is None else _document(request, "request")
    return Audit(*_native.audit(_document(reply, "reply"), sent, optional_path(tokenizer), optional_path(repair)))


def _document(given: Any, name: str) -> str | bytes:
    """A path or a URL stays a name, and all else becomes what a file of it would hold."""
    if isinstance(given, str) and given.lstrip().startswith(("{", "data:")):
        return given.encode()
    if isinstance(given, str | os.PathLike):
        return os.fsdecode(given)
    if isinstance(given, bytes | bytearray):
        return bytes(given)
    return to_json_lines(list(given) if isinstance(given, Iterator) else given, name)
