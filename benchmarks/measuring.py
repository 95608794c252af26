"""Runs the command, for its verdict, its seconds and its peak of memory in MB."""

from __future__ import annotations

import os
import subprocess
import sys

PROGRAM = os.environ.get("LOGITDIFF", "target/release/logitdiff")
# A child starts with its parent's peak of memory, so a small process in between does the measuring.
MEASURE = """import resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.run(sys.argv[1:], capture_output=True, text=True).stdout
print(output.split()[0], time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"""


def measured(*arguments: object) -> tuple[str, float, float]:
    command = [sys.executable, "-c", MEASURE, PROGRAM, *map(str, arguments)]
    verdict, seconds, megabytes = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return verdict, float(seconds), float(megabytes)
