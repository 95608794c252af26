"""`check`: find the bugs in a running engine."""

from __future__ import annotations

import os

from . import _native
from ._errors import InputError
from ._host import Host
from ._options import precision_name
from ._report import Report

_SEEDS = 2**32


def check(
    url: str,
    *,
    budget: float | None = None,
    replay: str | os.PathLike[str] | None = None,
    reference: str | os.PathLike[str] | None = None,
    precision: object = None,
    seed: int | None = None,
    allow_changes: bool = False,
    trust_remote_code: bool = False,
) -> Report:
    """Ask the server at ``url`` for the same rows in different ways, and judge whether it agrees with itself.

    Each of ``report.findings`` has a ``relation``, such as ``"cache"``. Its ``replay`` names a new file in the current
    folder, which shows the fault again.

    Args:
        url: A running server, with any options after commas, as in ``"http://localhost:8000,model=NAME"``.
        budget: The most seconds to spend, 120 by default. More makes it a soak test, which spends them all.
        replay: Send only the requests of this file.
        reference: Also compare with this model, such as ``"hf:MODEL"``.
        precision: The server's coarsest arithmetic, which bounds its noise.
        seed: That of an earlier report, to choose the same scenarios.
        allow_changes: Allow changes that other clients would notice, such as that of an adapter's scale.
        trust_remote_code: Let the reference run the code in its repository.

    Raises:
        InputError: The server cannot be reached or an argument is unusable, and nothing was judged.
    """
    if not isinstance(url, str):
        raise InputError("url is not text.\nGive a running server, like http://localhost:8000.")
    if seed is not None and not (isinstance(seed, int) and 0 <= seed < _SEEDS):
        raise InputError(f"seed cannot be {seed!r}.\nGive a whole number from 0 to {_SEEDS - 1}.")
    native = _native.check(
        url,
        budget,
        None if replay is None else os.fspath(replay),
        None if reference is None else os.fspath(reference),
        None if precision is None else precision_name(precision),
        seed,
        allow_changes,
        trust_remote_code,
        Host(),
    )
    return Report(native)
