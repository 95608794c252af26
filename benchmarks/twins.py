#!/usr/bin/env python3
"""Make a twin of every family that transformers has for causal language modelling, and of real configurations.

    twins.py [FAMILY | FOLDER]...       by default, all families and the folders in ../shared/field/configs

A family's original is its class's default configuration, and a folder's is its config.json. Each twin's correct bf16
runs, whole and in chunks through the cache, are then judged by `compare hf:`. Exits 1 if one is `diverged`.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import logitdiff

FIELD = Path(__file__).parent.parent.parent / "shared/field/configs"
# What some classes' defaults leave open, though the family's checkpoints all state it.
STATED = {
    "dbrx": {"attn_config": {"rope_theta": 500000.0, "clip_qkv": 8.0, "kv_n_heads": 8}},
    "deepseek_v2": {"num_experts_per_tok": 6, "first_k_dense_replace": 1},
    "dots1": {"n_routed_experts": 128, "n_shared_experts": 2, "num_experts_per_tok": 6, "first_k_dense_replace": 1},
    "hunyuan_v1_dense": {"head_dim": 128},
    "hunyuan_v1_moe": {"head_dim": 128, "num_experts": 64, "moe_topk": 8},
    "lfm2_moe": {"layer_types": ["conv", "conv", "full_attention", "conv"] * 8},
    "ministral": {"head_dim": 128},
    "nemotron": {"num_key_value_heads": 8},
    "bamba": {"attn_layer_indices": [9, 18, 27]},
    "granitemoehybrid": {"layer_types": (["mamba"] * 5 + ["attention"] + ["mamba"] * 2) * 4},
    "lfm2": {"full_attn_idxs": [2, 5, 8, 10, 12, 14]},
}
MODES = ("sdpa", "chunked")


@dataclass
class Outcome:
    megabytes: float
    seconds: float
    mistakes: list[dict[str, str]]
    unread: list[str]
    # The verdict on a correct bf16 run, for each mode that gives the reference's logits in fp32.
    verdicts: dict[str, str]


def configurations_from_the_field() -> list[str]:
    return [str(file.parent) for file in sorted(FIELD.glob("*/config.json"))]


def original_of(name: str, scratch: Path) -> Path:
    """A folder with the config.json of a family, or else the folder that is named."""
    if name not in transformers.CONFIG_MAPPING:
        return Path(name)
    transformers.CONFIG_MAPPING[name](**STATED.get(name, {})).save_pretrained(scratch / "original")
    return scratch / "original"


def try_twin(name: str, scratch: Path) -> Outcome:
    original = original_of(name, scratch)
    folder, start = scratch / "twin", time.process_time()
    twin = logitdiff.twin(original, folder)
    seconds = time.process_time() - start
    megabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    verdicts = {mode: verdict for mode in MODES if (verdict := judge_correct_run(folder, mode))}
    verdicts = verdicts or {"eager, with no baseline": twin["correct_bf16_run"]}
    return Outcome(megabytes, seconds, twin["mistakes"], twin["unread"], verdicts)


def judge_correct_run(folder: Path, mode: str) -> str | None:
    """None where the mode is not a correct run: the family lacks it, or it computes something else even in fp32."""

    def verdict(precision: str) -> str:
        run = folder.parent / "run.safetensors"
        logitdiff.record(f"hf:{folder}", run, prompts=folder / "prompts.json", precision=precision, mode=mode)
        return logitdiff.compare(f"hf:{folder}", run, precision=precision).verdict

    try:
        in_bf16 = verdict("bf16")
        return in_bf16 if in_bf16 == "noise" or verdict("fp32") != "diverged" else None
    except logitdiff.InputError:
        return None


def describe(outcome: Outcome) -> str:
    quiet = [f"{each['setting']} ({each['shows']})" for each in outcome.mistakes if each["shows"] != "bf16"]
    shown = f"{len(outcome.mistakes) - len(quiet)}/{len(outcome.mistakes)}"
    verdicts = " ".join(f"{mode}={verdict}" for mode, verdict in outcome.verdicts.items())
    return f"{outcome.megabytes:4.0f} MB {outcome.seconds:3.0f} s {shown:>6}  {verdicts}  {', '.join(quiet)}"


def summarise(outcomes: list[Outcome], refused: int) -> None:
    shows = Counter(mistake["shows"] for outcome in outcomes for mistake in outcome.mistakes)
    sizes, seconds = [outcome.megabytes for outcome in outcomes], [outcome.seconds for outcome in outcomes]
    verdicts = Counter(verdict for outcome in outcomes for verdict in outcome.verdicts.values())
    print(f"transformers {transformers.__version__}: {len(outcomes)} twins, {refused} not made")
    print(f"size: median {median(sizes):.0f} MB, largest {max(sizes):.0f} MB")
    print(f"CPU time: median {median(seconds):.0f} s, longest {max(seconds):.0f} s")
    print(f"mistakes: {dict(shows)}, {shows['bf16'] / shows.total():.1%} of {shows.total()} in bf16")
    print(f"settings that transformers does not use: {sum(len(outcome.unread) for outcome in outcomes)}")
    print(f"correct bf16 runs: {dict(verdicts)}")


def main() -> int:
    os.environ["LOGITDIFF_CACHE_GB"] = "0"
    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    originals = sys.argv[1:] or [*configurations_from_the_field(), *MODEL_FOR_CAUSAL_LM_MAPPING_NAMES]
    outcomes = []
    for original in originals:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                outcomes.append(try_twin(original, Path(scratch)))
                remark = describe(outcomes[-1])
            except Exception as error:
                remark = f"not made: {' '.join(str(error).replace(scratch, '').split())[:240]}"
        print(f"{Path(original).name:30} {remark}", flush=True)
    if outcomes:
        summarise(outcomes, len(originals) - len(outcomes))
    return int(any("diverged" in outcome.verdicts.values() for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
