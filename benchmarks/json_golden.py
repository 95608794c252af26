"""Time `logitdiff compare` on a 1 GB JSON Lines golden against Python's `json` merely parsing it.

    python benchmarks/json_golden.py [--program target/release/logitdiff]

The other side of the comparison is the same logits as npy, so the whole command is timed, not only its reading.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SEQUENCES, POSITIONS, VOCABULARY = 25, 16, 128_256
PARSE = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"


def write_inputs(golden: Path, array: Path) -> None:
    import numpy as np  # A child's peak memory starts from its parent's, so the parent stays small.

    logits = np.random.default_rng(0).normal(0, 3, (SEQUENCES, POSITIONS, VOCABULARY)).astype(np.float32)
    np.save(array, logits)
    with golden.open("w") as file:
        for rows in logits:
            print(json.dumps({"prompt": "", "tokens": list(range(POSITIONS)), "logits": rows.tolist()}), file=file)


def measure(*command: object) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="target/release/logitdiff")
    program = parser.parse_args().program
    with tempfile.TemporaryDirectory() as folder:
        golden, array = Path(folder, "golden.jsonl"), Path(folder, "logits.npy")
        writer = multiprocessing.Process(target=write_inputs, args=(golden, array))
        writer.start()
        writer.join()
        size = golden.stat().st_size
        python = min(measure(sys.executable, "-c", PARSE, golden) for _ in range(2))
        ours = min(measure(program, "compare", golden, array) for _ in range(3))
    print(f"{size / 1e9:.2f} GB in lines of {size / SEQUENCES / 1e6:.0f} MB, on {os.cpu_count()} cores")
    for name, (wall, cpu, peak) in (("json.loads", python), ("logitdiff compare", ours)):
        print(f"{name:18} {wall:6.2f} s  {cpu:6.2f} s of CPU  {peak:5.0f} MB")
    print(f"{python[0] / ours[0]:.1f} times as fast, or {python[1] / ours[1]:.1f} times by CPU time")


if __name__ == "__main__":
    main()
