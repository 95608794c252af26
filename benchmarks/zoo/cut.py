#!/usr/bin/env python3
"""Cut every run of a zoo down to what a server or a trainer keeps, as a zoo that score.py takes.

cut.py ZOO OUT K      K top logprobs and the actual token's; 0 for the actual token's alone
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

from safetensors.torch import load_file

SIDES = ("reference", "baseline", "candidate")


def cut(source: Path, target: Path, k: int) -> None:
    run = load_file(source)
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("w") as out:
        for logits, ids, mask in zip(run["logits"], run["input_ids"], run["attention_mask"].bool(), strict=True):
            logprobs, ids = logits[mask][:-1].float().log_softmax(-1), ids[mask]
            line = {"tokens": ids.tolist(), "logprobs": [None, *logprobs.gather(1, ids[1:, None])[:, 0].tolist()]}
            if k:
                values, top = (part.tolist() for part in logprobs.topk(k))
                line["top_logprobs"] = [None, *(list(zip(*row, strict=True)) for row in zip(top, values, strict=True))]
            print(json.dumps(line), file=out)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    zoo, out, k = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    for index in zoo.glob("*.json"):
        cases = json.loads(index.read_text())
        renamed = {case[side]: str(Path(case[side]).with_suffix(".jsonl")) for case in cases for side in SIDES}
        for name, new_name in renamed.items():
            cut(zoo / name, out / new_name, k)
        cases = [case | {side: renamed[case[side]] for side in SIDES} for case in cases]
        (out / index.name).write_text(json.dumps(cases, indent=1) + "\n")
