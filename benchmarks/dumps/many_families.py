#!/usr/bin/env python3
"""Spoil one module in tiny models of many families, and see whether `diagnose` names it in a dump made by hooks.

    many_families.py SEED FAMILY...

Each family gets a correct dump and three spoiled ones, in fp32 and bf16 by turns. Half the files have sorted names,
as the safetensors library saves them. Exits 1 if a wrong op is named.
"""

from __future__ import annotations

import os
import random
import sys
import tempfile
from collections import Counter
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

import logitdiff

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from engine_dumps.hooked import dump_of, own_name
from families import load, save_tiny, tiny_config

TOKENS = 43


def some_channels_lost(values: torch.Tensor) -> torch.Tensor:
    values[..., : max(values.shape[-1] // 4, 1)] = 0
    return values


FAULTS = {
    "noise": lambda values: values * (1 + 0.3 * torch.randn_like(values)),
    "lost channels": some_channels_lost,
    "rolled channels": lambda values: values.roll(1, -1),
    "an offset": lambda values: values + 0.3 * values.std() * torch.randn_like(values[..., :1, :]),
}


def outcome_of(folder: Path, precision: str, is_spoiled: bool, is_sorted: bool, rng: random.Random) -> tuple[str, str]:
    model = load(folder, precision)
    ids = torch.randint(3, 100, (1, TOKENS))
    correct = dump_of(model, ids)
    paths = [path for path, _ in model.named_modules() if correct.get(own_name(path), ids).ndim > 2]
    path, fault = rng.choice(paths), rng.choice(list(FAULTS))
    dump = dump_of(model, ids, {path: FAULTS[fault]} if is_spoiled else None)
    if is_spoiled and torch.equal(dump["logits"], correct["logits"]):
        return "without effect", ""
    file = folder / "dump"
    if is_sorted:
        save_file({name: values.contiguous().clone() for name, values in dump.items()}, file)
    else:
        logitdiff.save(file, dump)
    with redirect_stderr(StringIO()):
        report = logitdiff.diagnose(f"hf:{folder}", file, precision=precision, budget=60)
    named = report.diagnosis.get("first_wrong_op", {}).get("tensor")
    case = f"{path}, {fault}" if is_spoiled else "correct"
    remark = f"{precision}, {'sorted' if is_sorted else 'in order'}, {case}: {report.summary[:150]}"
    if named is None:
        return "missed" if is_spoiled else "none named", remark
    # A dropout hands its input on, so either name is right.
    is_right = (
        is_spoiled and dump[named].shape == dump[own_name(path)].shape and dump[named].equal(dump[own_name(path)])
    )
    return "named" if is_right else "wrong", remark


def main(seed: int, kinds: list[str]) -> int:
    os.environ["LOGITDIFF_CACHE_GB"] = "0"
    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    counts = Counter[str]()
    for kind in kinds:
        rng = random.Random(f"{seed} {kind}")
        with tempfile.TemporaryDirectory() as folder:
            save_tiny(tiny_config(kind), Path(folder))
            torch.manual_seed(seed)
            first = rng.randrange(4)
            for case in range(4):
                precision, is_sorted = ("fp32", "bf16")[(first + case) % 2], (first + case) % 4 > 1
                outcome, remark = outcome_of(Path(folder), precision, case > 0, is_sorted, rng)
                counts[outcome] += 1
                if outcome in ("missed", "wrong"):
                    print(f"{kind}: {outcome}: {remark}", flush=True)
    print(", ".join(f"{count} {name}" for name, count in counts.items()))
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
