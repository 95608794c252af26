"""Runs the `logitdiff` command as a user does."""

from __future__ import annotations

import json
import subprocess
import sys
from typing import Any


def run(*arguments: object, expect: int = 0) -> subprocess.CompletedProcess[str]:
    result = subprocess.run([sys.executable, "-m", "logitdiff", *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == expect, result.stdout + result.stderr
    return result


def report(*arguments: object, expect: int = 0) -> dict[str, Any]:
    return json.loads(run(*arguments, "--json", "-", expect=expect).stdout)
