#!/usr/bin/env python3
"""Time `assert_parity` on tensors in memory against the torch code of speed.py, in one run.

Needs torch and a release build of the package (`pip install .`), and 4 GB of memory at the default size.
"""

from __future__ import annotations

import argparse
from functools import partial

import torch
from speed import CORES, SEQUENCE, VOCABULARY, best_time, torch_figures

import logitdiff


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--positions", type=int, default=2048, help=f"a multiple of {SEQUENCE}")
    shape = (parser.parse_args().positions // SEQUENCE, SEQUENCE, VOCABULARY)
    torch.set_num_threads(CORES)
    torch.manual_seed(0)
    exact = torch.empty(shape).normal_(0, 3)
    runs = [exact, *(torch.empty(shape).normal_(0, 0.05).add_(exact) for _ in range(2))]
    for dtype in (torch.float32, torch.bfloat16):
        reference, candidate, baseline = runs = [run.to(dtype) for run in runs]
        in_torch = best_time(partial(torch_figures, reference, candidate), 3)
        print(f"{dtype}: torch takes {in_torch:.2f} s for two runs, on {CORES} cores")
        for name, floor in {"two runs": None, "with a baseline": baseline}.items():
            seconds = best_time(
                partial(logitdiff.assert_parity, reference, candidate, baseline=floor, precision="bf16")
            )
            print(f"  {name}: {seconds:.3f} s, {in_torch / seconds:.1f} times as fast as torch")


if __name__ == "__main__":
    main()
