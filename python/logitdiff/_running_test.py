"""How the pytest plugin hears of a check without `assert_parity` knowing of pytest."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._report import Report

# Set while a test with a waiver runs. It says whether a failure is excused, and what to add to the message if not.
review: Callable[[Report], tuple[bool, str]] | None = None
