#!/usr/bin/env python3
"""Judge ten simulated healthy RL jobs of 1,000 steps each, and count the steps that do not pass.

    healthy_jobs.py FOLDER      needs numpy, and 30 MB there for each job

A sharpening policy's logits double over the job. Its noise grows with them, as rounding does.
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from measuring import PROGRAM

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from policies import batch

STEPS = 1000
SHAPE = (32, 96)


def sharpening(progress: float, start: float = 1.0) -> dict:
    return {"sharpness": start * (1 + progress), "noise": 0.025 * (1 + progress)}


# The arguments of each job's batch, given how much of the job has gone by.
JOBS = {
    "plain": lambda _: {},
    "quiet": lambda _: {"noise": 0.004},
    "greedy": lambda _: {"greedy": True},
    "tail-of-3": lambda _: {"tail": 3},
    "tail-of-2": lambda _: {"tail": 2, "noise": 0.025},
    "low-entropy": lambda _: {"sharpness": 3},
    "low-entropy-with-tail": lambda _: {"sharpness": 3, "tail": 3},
    "sharpening": sharpening,
    "sharpening-with-tail": lambda progress: sharpening(progress) | {"tail": 3},
    "sharpening-from-low-entropy": lambda progress: sharpening(progress, 2),
}


def main(folder: Path) -> None:
    for number, (name, arguments) in enumerate(JOBS.items()):
        job = folder / name
        if not job.exists():
            job.mkdir(parents=True)
            for step in range(STEPS):
                sides = batch(SHAPE, number * STEPS + step, **arguments(step / STEPS))
                np.savez(job / f"step_{step}.npz", **sides, mask=np.ones(SHAPE, bool))
        done = subprocess.run([PROGRAM, "rollouts", job, "--json", "-"], capture_output=True, text=True)
        report = json.loads(done.stdout)
        steps = Counter(step["verdict"] for step in report["steps"])
        print(f"{name}: {report['verdict']}, {dict(steps)}; {report['summary']}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
