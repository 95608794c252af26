#!/usr/bin/env python3
"""Run `compare hf:` on a tiny random model of every family that transformers has for causal language modelling.

    sweep_families.py [FAMILY...]

Each is judged in fp32 and bf16, with layers, on a correct and on a damaged run. Exits 1 on a wrong verdict.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import logitdiff

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from families import DAMAGED_BLOCK, DTYPES, damage, load, run_of, save_tiny, tiny_config, tokens


def try_family(kind: str, folder: str) -> tuple[str, str]:
    """The outcome, and what there is to say about it."""
    try:
        save_tiny(tiny_config(kind), folder)
        models = {precision: load(folder, precision) for precision in DTYPES}
        with torch.inference_mode():
            assert all(model(input_ids=tokens(), use_cache=False).logits.isfinite().all() for model in models.values())
    except Exception as error:
        return "not built", repr(error)

    outcomes = {}
    for precision, model in models.items():
        try:
            correct = logitdiff.compare(f"hf:{folder}", run_of(model), precision=precision)
            damaged = logitdiff.compare(f"hf:{folder}", run_of(damage(model)), precision=precision)
        except logitdiff.InputError as error:
            return "refused", str(error)
        said = f"{precision}: {correct.summary}; damaged: {damaged.summary}"
        if correct.verdict == "diverged" or damaged.passed:
            outcomes["wrong"] = said
        elif not correct.passed or damaged.verdict != "diverged":
            outcomes["inconclusive"] = said
        elif (damaged.layers or {}).get("first_divergent") != DAMAGED_BLOCK:
            outcomes["right, layer not named"] = said
    worst = next((name for name in ("wrong", "inconclusive", "right, layer not named") if name in outcomes), "right")
    return worst, outcomes.get(worst, "")


def main() -> int:
    os.environ["LOGITDIFF_CACHE_GB"] = "0"
    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    counts: Counter[str] = Counter()
    for kind in sys.argv[1:] or MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        with tempfile.TemporaryDirectory() as folder:
            outcome, remark = try_family(kind, folder)
        counts[outcome] += 1
        print(f"{kind:28} {outcome:12} {' '.join(remark.split())[:260]}", flush=True)
    print(f"transformers {transformers.__version__}:", ", ".join(f"{count} {name}" for name, count in counts.items()))
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
