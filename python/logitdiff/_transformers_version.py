"""What an older transformers can still do. The package asks for version 5, but another may be installed."""

from __future__ import annotations

import dataclasses
import re
import sys

from ._errors import refusal

# Before this, `from_pretrained` takes no `dtype`, so a model would not compute in the precision that the report names.
_OLDEST_TO_LOAD = (4, 56)
# Version 5 brought the form of RoPE's settings, of attention and of experts that mistakes and gates rely on.
_OLDEST_FOR_ALL = (5, 0)
_UPGRADE = f'Upgrade it with: {sys.executable} -m pip install "transformers>=5"'


def check_can_load() -> None:
    if _is_before(_OLDEST_TO_LOAD):
        raise refusal(f"transformers {installed()} is too old to load a model in a chosen precision", _UPGRADE)


def check_can_search() -> None:
    if _is_before(_OLDEST_FOR_ALL):
        raise refusal(
            f"the search needs transformers 5, since in {installed()} it would miss mistakes such as those in RoPE",
            f"{_UPGRADE}. `logitdiff compare` gives the verdict without that.",
        )


def check_can_make_twins() -> None:
    """A twin reads a family's defaults from the fields of its configuration, which were no dataclass at first."""
    if _is_before(_OLDEST_FOR_ALL) or not dataclasses.is_dataclass(sys.modules["transformers"].PretrainedConfig):
        next_step = f"Upgrade it with: {sys.executable} -m pip install --upgrade transformers"
        raise refusal(f"transformers {installed()} is too old to make a twin", next_step)


def shows_gates() -> bool:
    return not _is_before(_OLDEST_FOR_ALL)


def installed() -> str:
    """Only for a caller that has imported transformers."""
    return str(sys.modules["transformers"].__version__)


def _is_before(version: tuple[int, int]) -> bool:
    return tuple(map(int, re.findall(r"\d+", installed())[:2])) < version
