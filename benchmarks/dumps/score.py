#!/usr/bin/env python3
"""Run `diagnose` on the dumps that make.py has written, and count the ops that it names.

    score.py FOLDER [PATTERN]      PATTERN chooses cases by their group or their file

Exits 1 if a wrong op is named, or a correct dump is `diverged`.
"""

from __future__ import annotations

import json
import os
import re
import statistics
import sys
from collections import Counter, defaultdict
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

import transformers

import logitdiff


def outcome_of(report: logitdiff.Report, expected: dict[str, Any] | None) -> str:
    op = report.diagnosis.get("first_wrong_op")
    if expected is None:
        return "wrong" if op or report.verdict == "diverged" else f"correct and {report.verdict}"
    if op is None:
        return "missed"
    return "named" if op["tensor"] in expected["tensor"] and op["layer"] == expected.get("layer") else "wrong"


def main(folder: Path, pattern: str = "") -> int:
    os.chdir(folder)
    os.environ["LOGITDIFF_CACHE_GB"] = "0"
    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    seconds = []
    for case in map(json.loads, Path("cases.jsonl").read_text().splitlines()):
        _, reference, dump, _, precision = case["run"]
        if not re.search(pattern, f"{case['group']} {dump}"):
            continue
        with redirect_stderr(StringIO()):
            report = logitdiff.diagnose(reference, dump, precision=precision)
        outcome = outcome_of(report, case.get("op"))
        counts[f"{case['group']}, {'fp32' if precision == 'fp32' else '16 bits'}"][outcome] += 1
        if reference.startswith("hf:") and "op" in case:
            seconds.append(report.diagnosis["seconds"])
        if outcome in ("missed", "wrong"):
            doubt = report.diagnosis.get("pairing", {}).get("doubt") or ""
            print(f"{outcome}: {reference} {dump}: {case.get('op')} {case.get('fault')}\n    {report.summary} {doubt}")
            sys.stdout.flush()
    for group, count in counts.items():
        print(f"{group}: {dict(count)}")
    if seconds:
        print(f"With a model, the median search took {statistics.median(seconds):.1f} s.")
    return int(any(count["wrong"] for count in counts.values()))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:3]))
