#!/usr/bin/env python3
"""Hold logitdiff's KL and differences to float64 torch, at every position of a zoo.

    figures.py ZOO      from the project's root, after a release build

Exits 1 if a figure is off by more than 1%.
"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

from safetensors.torch import load_file
from score import PROGRAM
from torch import Tensor

# Under this, float64's own rounding is most of its KL.
SMALLEST = 1e-20


def rows(path: Path) -> Tensor:
    run = load_file(path)
    return run["logits"][run["attention_mask"].bool()].double()


def expected(reference: Tensor, candidate: Tensor) -> dict[str, Tensor]:
    candidate = candidate[:, : reference.shape[1]]
    p, q, difference = reference.log_softmax(-1), candidate.log_softmax(-1), candidate - reference
    return {
        # The plain sum of p (log p - log q) is off by 1e-14 even in float64. Here every term is positive.
        "kl": (p.exp() * ((q - p).expm1() - (q - p))).sum(-1),
        "error": difference.std(-1, correction=0),
        "max_abs_diff": difference.abs().amax(-1),
        "max_rel_diff": (difference.abs() / reference.abs().clamp_min(1e-8)).amax(-1),
    }


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    zoo, worst = Path(sys.argv[1]), {}
    for case in (case for index in sorted(zoo.glob("*.json")) for case in json.loads(index.read_text())):
        paths = [zoo / case["reference"], zoo / case["candidate"]]
        output = subprocess.run([PROGRAM, "compare", *paths, "--positions", "-"], capture_output=True, check=False)
        lines = [json.loads(line) for line in output.stdout.splitlines()]
        reference, candidate = map(rows, paths)
        for start in range(0, len(lines), 8):
            block = slice(start, start + 8)
            for key, values in expected(reference[block], candidate[block]).items():
                for line, value in zip(lines[block], values.tolist(), strict=True):
                    if not line["non_finite"] and value > SMALLEST:
                        worst[key] = max(worst.get(key, (0, "")), (abs(line[key] / value - 1), case["name"]))
    for key, (miss, name) in worst.items():
        print(f"{key}: off by at most {miss:.3%}, in {name}")
    sys.exit(not worst or max(worst.values())[0] > 0.01)
