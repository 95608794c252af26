#!/usr/bin/env python3
"""Run `logitdiff check` on a sound server with many seeds, and count the verdicts.

    live_checks.py URL SEEDS BUDGET [--traffic]

With --traffic, another client keeps sending requests of mixed lengths meanwhile.
"""

from __future__ import annotations

import json
import random
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from measuring import PROGRAM

WITHOUT_PROXY = build_opener(ProxyHandler({}))


def keep_busy(url: str) -> None:
    root, _, model = url.partition(",model=")
    while True:
        prompt = " ".join(map(str, random.choices(range(10), k=random.randint(2, 20))))
        body = {"prompt": prompt, "max_tokens": random.randint(4, 24)} | ({"model": model} if model else {})
        request = Request(f"{root}/v1/completions", json.dumps(body).encode(), {"Content-Type": "application/json"})
        with suppress(OSError):
            WITHOUT_PROXY.open(request).read()
        time.sleep(2 * random.random())


def main(url: str, seeds: int, budget: str, has_traffic: bool) -> None:
    if has_traffic:
        threading.Thread(target=keep_busy, args=[url], daemon=True).start()
    verdicts, start = Counter(), time.perf_counter()
    for seed in range(seeds):
        command = [Path(PROGRAM).resolve(), "check", url, "--budget", budget, "--seed", str(seed), "--json", "-"]
        with tempfile.TemporaryDirectory() as folder:
            report = json.loads(subprocess.run(command, capture_output=True, cwd=folder).stdout)
        verdicts[report["verdict"]] += 1
        print(f"seed {seed}: {report['verdict']}, {report['summary']}; {report['metrics']}", flush=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    share = (used.ru_utime + used.ru_stime) / (time.perf_counter() - start)
    print(f"{dict(verdicts)}; logitdiff's CPU time is {share:.1%} of the wall time")


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3], "--traffic" in sys.argv)
