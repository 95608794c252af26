#!/usr/bin/env python3
"""Make a mistake in each setting of some families' twins, and see whether `diagnose` proves it and names its key.

    twin_causes.py fp32|bf16 [FAMILY...]

Exits 1 on a wrong proof. One that names another key is not wrong if the two mistakes give the very same logits, and
the report lists the right key as fitting equally.
"""

from __future__ import annotations

import json
import os
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

import torch
import transformers

import logitdiff
from logitdiff._settings.family import Family
from logitdiff._settings.mistakes import mistakes_in

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
# Those of the figures in the docs.
FAMILIES = """
    apertus arcee bitnet cohere cohere2 cwm ernie4_5 ernie4_5_moe exaone4 flex_olmo gemma2 glm4 glm4_moe granite
    granitemoeshared helium jais2 lfm2 minimax_m2 nanochat olmo3 olmoe persimmon phi3 phimoe seed_oss smollm3 stablelm
    starcoder2 vaultgemma
"""


def ports_of(twin: Path, precision: str) -> Iterator[tuple[Any, list[dict[str, Any]]]]:
    """Each mistake that the weights fit, with its run."""
    right = transformers.AutoModelForCausalLM.from_pretrained(twin)
    family = Family(json.loads((twin / "config.json").read_text()), type(right.config), type(right))
    prompts = [torch.tensor(own) for own in json.loads((twin / "prompts.json").read_text())]
    for mistake in mistakes_in(family.settings, family.text, vars(type(right.config)())):
        try:
            options = {"dtype": DTYPES[precision], "attn_implementation": "eager", "output_loading_info": True}
            config = family.config(mistake.made_in(family.settings))
            port, loading = type(right).from_pretrained(twin, config=config, **options)
            with torch.no_grad():
                run = [{"input_ids": ids, "logits": port(ids[None], use_cache=False).logits[0]} for ids in prompts]
        except Exception:
            continue
        if not loading["missing_keys"]:
            yield mistake, run


def outcome_of(diagnosis: dict[str, Any], setting: str) -> str:
    is_named = [cause.get("setting") for cause in diagnosis["causes"] if not cause["suspect"]] == [setting]
    is_listed = any([cause.get("setting") for cause in other] == [setting] for other in diagnosis["equally"])
    if diagnosis["proven"]:
        return "proven" if is_named else "proven by another key" if is_listed else "wrong proof"
    return "named" if is_named or is_listed else "missed"


def main() -> int:
    os.environ["LOGITDIFF_CACHE_GB"] = "0"
    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    precision, counts, seconds = sys.argv[1], Counter[str](), []
    for kind in sys.argv[2:] or FAMILIES.split():
        with tempfile.TemporaryDirectory() as folder, redirect_stderr(StringIO()):
            original, twin = Path(folder, "original"), Path(folder, "twin")
            transformers.CONFIG_MAPPING[kind]().save_pretrained(original)
            try:
                logitdiff.twin(f"hf:{original}", twin)
            except logitdiff.InputError as error:
                print(f"{kind}: no twin: {error}")
                continue
            for mistake, run in ports_of(twin, precision):
                report = logitdiff.diagnose(f"hf:{twin}", run, precision=precision)
                if report.passed:
                    continue
                outcome = outcome_of(report.diagnosis, mistake.setting)
                counts[outcome] += 1
                seconds.append(report.diagnosis["seconds"])
                said = "" if outcome == "proven" else report.summary[:300]
                print(
                    f"{kind}: {mistake.setting} {mistake.description}: {outcome}, {seconds[-1]:.0f} s {said}",
                    flush=True,
                )
    print(
        ", ".join(f"{count} {name}" for name, count in counts.items()), f"; median {statistics.median(seconds):.1f} s"
    )
    return int(counts["wrong proof"] > 0)


if __name__ == "__main__":
    sys.exit(main())
