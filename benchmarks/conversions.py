#!/usr/bin/env python3
"""Check each pair that converting.py has written, as it is and spoiled in every way that the tests know.

conversions.py FOLDER [SEEDS]
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from measuring import PROGRAM

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from spoiling import SPOILERS, spoil

PASSES = ("identical", "noise")


def check(reference: Path, candidate: Path) -> dict:
    done = subprocess.run([PROGRAM, "weights", reference, candidate, "--json", "-"], capture_output=True, text=True)
    return json.loads(done.stdout) if done.stdout else {"verdict": "refused", "summary": done.stderr}


def main(folder: Path, seeds: int) -> None:
    sound, spoiled = Counter(), Counter()
    for converted in sorted(folder.glob("*.gguf")):
        kind, model = converted.stem, converted.with_suffix("")
        report = check(model, converted)
        sound[report["verdict"]] += 1
        if report["verdict"] not in PASSES:
            print(f"{kind}: {report['verdict']}, {report['summary']}", flush=True)
        for spoiler in SPOILERS:
            for seed in range(seeds):
                spoil(converted, spoiler, seed, folder / "spoiled")
                verdict = check(model, folder / "spoiled")["verdict"]
                spoiled[verdict] += 1
                if verdict in PASSES:
                    print(f"{kind}: PASSES with {spoiler.__name__}, seed {seed}", flush=True)
    print(f"{sound.total()} families: {dict(sound)}")
    print(f"spoiled in {len(SPOILERS)} ways: {dict(spoiled)}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1)
