#!/usr/bin/env python3
"""Time `logitdiff rollouts` on steps of 10 million tokens, beside numpy computing k3 and two quantiles of the file.

    rollouts.py FOLDER      needs numpy and torch, and 2 GB there

It also checks that healthy steps of that size pass, and that a folder takes no more memory than one step.
"""

from __future__ import annotations

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from measuring import measured

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from policies import batch

SEQUENCES, TOKENS, PART = 5000, 2000, 100
KINDS = {"plain": {}, "heavy-tails": {"tail": 2}, "greedy": {"greedy": True}}


def write_verl(path: Path, how: dict) -> None:
    parts = [batch((PART, TOKENS), seed, **how) for seed in range(SEQUENCES // PART)]
    trainer, sampler = (torch.from_numpy(np.concatenate([part[side] for part in parts])) for side in parts[0])
    mask = torch.ones(SEQUENCES, TOKENS, dtype=torch.long)
    tensors = {"old_log_probs": trainer, "rollout_log_probs": sampler, "response_mask": mask, "responses": mask * 1234}
    torch.save(tensors, path)


def write_nemo(path: Path, verl: Path) -> None:
    names = ("prev_logprobs", "generation_logprobs", "token_loss_mask", "token_ids")
    with path.open("w") as file:
        for row in zip(*torch.load(verl).values(), strict=True):
            print(json.dumps({name: [values.tolist()] for name, values in zip(names, row, strict=True)}), file=file)


def with_numpy(path: Path) -> float:
    start = time.perf_counter()
    if path.suffix == ".pt":
        trainer, sampler, mask, _ = (tensor.numpy() for tensor in torch.load(path, mmap=True).values())
        d = (trainer - sampler)[mask != 0]
    else:
        with path.open() as file:
            rows = ([np.array(values[0]) for values in list(json.loads(line).values())[:3]] for line in file)
            d = np.concatenate([(trainer - sampler)[mask != 0] for trainer, sampler, mask in rows])
    np.mean(np.expm1(d) - d), np.quantile(np.abs(d), [0.5, 0.99])
    return time.perf_counter() - start


def main(folder: Path) -> None:
    (folder / "job").mkdir(parents=True, exist_ok=True)
    for kind, how in KINDS.items():
        if not (folder / f"{kind}.pt").exists():
            write_verl(folder / f"{kind}.pt", how)
    if not (folder / "plain.jsonl").exists():
        write_nemo(folder / "plain.jsonl", folder / "plain.pt")
        for step in range(20):
            os.link(folder / "plain.pt", folder / f"job/{step}.pt")
    for path in [*(folder / f"{kind}.pt" for kind in KINDS), folder / "plain.jsonl"]:
        verdict, seconds, megabytes = sorted(measured("rollouts", path) for _ in range(3))[1]
        ratio = seconds / sorted(with_numpy(path) for _ in range(3))[1]
        print(f"{path.name}: {verdict}, {seconds:.2f} s, {ratio:.2f} times numpy's, {megabytes:.0f} MB", flush=True)
    verdict, seconds, megabytes = measured("rollouts", folder / "job")
    print(f"20 steps: {verdict}, {seconds:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
