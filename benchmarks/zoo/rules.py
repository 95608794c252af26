#!/usr/bin/env python3
"""Score other tools' rules on a zoo, as logitdiff's flags apply them.

rules.py ZOO      from the project's root, after a release build
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

from score import compare

RULES = {
    "TensorRT-LLM, at first": "--atol 1e-3 --rtol 1e-3",
    "TensorRT-LLM, loosened": "--atol 0.5 --rtol 5e-2",
    "TensorRT-LLM, against transformers": "--two-tier",
    "MaxText, its median limit": "--max-kl 0.03",
    "MaxText, the same without the first token": "--max-kl 0.03 --skip-first-token",
}

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    zoo = Path(sys.argv[1])
    cases = [case for index in sorted(zoo.glob("*.json")) for case in json.loads(index.read_text())]
    for name, flags in RULES.items():
        failed: dict[str, list[bool]] = {"noise": [], "bug": [], "lossy": []}
        for case in cases:
            report = compare(zoo / case["reference"], zoo / case["candidate"], *flags.split())
            failed[case["answer"]].append(report["verdict"] == "diverged")
        alarms, caught = (f"{sum(failed[answer])}/{len(failed[answer])}" for answer in ("noise", "bug"))
        print(f"{name} ({flags}): false alarms {alarms}, caught {caught}")
