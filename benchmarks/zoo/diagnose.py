#!/usr/bin/env python3
"""Run `logitdiff diagnose` on runs whose causes are known, and give its score and its cost.

    diagnose.py ZOO [TEXT]       ZOO is one of make.py or make_blind.py; TEXT chooses the cases whose names hold it

Exits 1 on a wrong answer: a correct run that does not pass, a bug that is not `diverged`, or a proof of another cause.
"""

from __future__ import annotations

import json
import math
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from make import MODELS
from score import PROGRAM

# run: what its first cause must say, or None for a correct run
CAUSES: dict[str, dict[str, Any] | None] = {
    "dense/bf16-split-k8": None,
    "dense/fp32-chunked": None,
    "moe/bf16-fused": None,
    "dense/bf16-rope-theta": {"kind": "rope", "value": 1e4},
    "dense/bf16-rope-theta-slightly": {"kind": "rope", "value": 1.3e5},
    "dense/bf16-rope-interleaved": {"kind": "rope"},
    "dense/fp32-rope-angles-bf16": {"kind": "rope"},
    "dense/fp32-norm-eps": {"kind": "norm", "value": 1e-6},
    "dense/bf16-gelu": {"kind": "activation"},
    "dense/bf16-attention-scale": {"kind": "attention-scale"},
    "dense/bf16-window": {"kind": "mask", "value": 100},
    "dense/bf16-peeks-ahead": {"kind": "mask"},
    "dense/bf16-positions-restart": {"kind": "positions"},
    "dense/bf16-kv-heads-tiled": {"kind": "kv-heads", "layer": 20},
    "dense/bf16-temperature": {"kind": "logits"},
    "dense/bf16-softcap": {"kind": "logits", "value": 50.0},
    "dense/bf16-padding-attended": {"kind": "mask"},
    "dense/bf16-lost-cache-block": {"kind": "cache"},
    "dense/bf16-dead-head": {"layer": 14},
    "dense/fp32-dead-head": {"layer": 14},
    "dense/fp32-stray-adapter": {"layer": 17},
    "moe/bf16-one-expert-short": {"kind": "routing"},
    "moe/bf16-gates-unnormalized": {"kind": "routing"},
    "moe/bf16-rope-theta": {"kind": "rope"},
    "moe/fp32-experts-swapped": {"layer": 12},
}


def cases(zoo: Path) -> list[dict[str, Any]]:
    if (zoo / "causes.jsonl").exists():
        return [json.loads(line) for line in (zoo / "causes.jsonl").read_text().splitlines()]
    return [{"name": name, "model": MODELS[name.split("/")[0]], "cause": cause} for name, cause in CAUSES.items()]


def matches(key: str, wanted: Any, found: Any) -> bool:
    """A list gives alternatives, and a value may be 15% off."""
    if isinstance(wanted, list):
        return found in wanted
    return math.isclose(found or 0, wanted, rel_tol=0.15) if key == "value" else found == wanted


def is_expected_cause(expected: dict[str, Any], found: dict[str, Any]) -> bool:
    return all(matches(key, wanted, found.get(key)) for key, wanted in expected.items())


def diagnose(zoo: Path, case: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """The command's exit code and its report."""
    name = case["name"]
    # As in "dense/bf16-gelu".
    precision = name.split("/")[1][:4]
    command = [PROGRAM, "diagnose", f"hf:{case['model']}", zoo / f"{name}.safetensors", "--precision", precision]
    done = subprocess.run([*command, "--json", "-"], capture_output=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr.decode())
    return done.returncode, json.loads(done.stdout)


def main(zoo: Path, text: str) -> int:
    wrong = named = proven = 0
    passes, seconds = [], []
    for case in cases(zoo):
        if text not in case["name"]:
            continue
        exit_code, report = diagnose(zoo, case)
        diagnosis = report["diagnosis"]
        first_cause = diagnosis["causes"][0] if diagnosis["causes"] else {}
        is_bug = case["cause"] is not None
        is_named = is_bug and is_expected_cause(case["cause"], first_cause)
        is_wrong = exit_code != (1 if is_bug else 0) or (diagnosis["proven"] and not is_named)

        wrong += is_wrong
        named += is_named
        proven += is_named and diagnosis["proven"]
        if is_bug:
            passes.append(diagnosis["forward_passes"])
            seconds.append(diagnosis["seconds"])

        if is_wrong:
            outcome = "WRONG"
        elif is_named:
            outcome = "proven" if diagnosis["proven"] else "named"
        else:
            outcome = report["verdict"]
        cost = f"{diagnosis['forward_passes']:.0f} passes, {diagnosis['seconds']:.0f} s"
        print(f"{case['name']}: {outcome}, {cost}: {first_cause.get('description', report['summary'])}", flush=True)
    print(f"wrong {wrong}, named {named}/{len(passes)}, proven {proven}")
    if passes:
        print(f"median {statistics.median(passes):.0f} passes and {statistics.median(seconds):.0f} s")
        print(f"at most {max(passes):.0f} passes and {max(seconds):.0f} s")
    return int(wrong > 0)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), "".join(sys.argv[2:])))
