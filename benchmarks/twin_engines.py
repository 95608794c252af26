#!/usr/bin/env python3
"""Give twins to llama.cpp and mlx-lm as they are, and judge what those compute.

    twin_engines.py LLAMA_CPP [FAMILY | FOLDER]...      LLAMA_CPP is its source, as in llama-cpp-python's source package

It needs llama-server on the PATH, and the packages mlx-lm, mlx-cpu and sentencepiece. llama.cpp computes on a bf16 file
from its own converter, and mlx-lm in fp32. The originals are as in twins.py.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import transformers
from huggingface_hub import hf_hub_download
from twins import configurations_from_the_field, original_of

import logitdiff

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from serving import llama_server

DENSE = ["llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "phi3", "granite", "olmo2", "smollm3"]
MIXTURES = ["mixtral", "qwen2_moe", "qwen3_moe", "olmoe", "granitemoe"]
RECURRENT = ["qwen3_next", "jamba", "lfm2", "mamba2"]
# Where a class's defaults are not what the family's checkpoints state.
PUBLISHED = {
    "lfm2": {"block_dim": 2560, "block_ff_dim": 12288},
    "mamba2": {"intermediate_size": 8192},
    "qwen3_moe": {"head_dim": 128, "norm_topk_prob": True, "num_experts": 128},
}
# The converter refuses a byte-level tokenizer that it has not met, and for some families takes no other kind.
KNOWN_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
KNOWN_VOCABULARY, KNOWN_IDS = 49152, {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}


def as_published(name: str, scratch: Path) -> Path:
    """Engines read `rope_theta` where the families' checkpoints have it. transformers now writes it elsewhere."""
    original = original_of(name, scratch)
    if original.is_relative_to(scratch):
        settings = json.loads((original / "config.json").read_text()) | PUBLISHED.get(name, {})
        if settings.get("rope_parameters", {}).get("rope_type") == "default":
            settings |= settings.pop("rope_parameters")
            del settings["rope_type"]
        (original / "config.json").write_text(json.dumps(settings))
    return original


def convert(source: Path, twin: Path, output: Path) -> str | None:
    """Returns the converter's last line if it fails."""
    command = [sys.executable, source / "convert_hf_to_gguf.py", twin, "--outtype", "bf16", "--outfile", output]
    done = subprocess.run(command, capture_output=True, text=True)
    if "opt_num_mtp_layers" in done.stderr:
        # A twin has no layers that predict further tokens, and Qwen's converter must be told so.
        done = subprocess.run([*command, "--no-mtp"], capture_output=True, text=True)
    return done.stderr.strip().splitlines()[-1] if done.returncode else None


def with_known_tokenizer(original: Path, folder: Path) -> Path:
    folder.mkdir()
    shutil.copyfile(hf_hub_download(KNOWN_TOKENIZER, "tokenizer.json"), folder / "tokenizer.json")
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
    settings = json.loads((original / "config.json").read_text())
    for part in (settings, settings.get("text_config", {})):
        part |= {key: KNOWN_VOCABULARY for key in part if key.startswith("vocab_size")}
        part |= {key: token for key, token in KNOWN_IDS.items() if key in part}
    (folder / "config.json").write_text(json.dumps(settings))
    return folder


def through_llama_cpp(source: Path, original: Path, twin: Path) -> tuple[str, str]:
    gguf, remark = twin.with_suffix(".gguf"), "small tokenizer"
    if convert(source, twin, gguf):
        twin, remark = twin.with_name("with-tokenizer"), "known tokenizer"
        logitdiff.twin(with_known_tokenizer(original, twin.with_name("known")), twin)
        if failure := convert(source, twin, gguf):
            return "not converted", failure
    try:
        with llama_server(gguf, "-np", 1) as url:
            report = logitdiff.compare(f"hf:{twin}", url, prompts=twin / "prompts.json", precision="bf16")
    except AssertionError as log:
        return "not served", next((line for line in str(log).splitlines() if "error" in line), "")
    return report.verdict, f"{remark}; {report.summary}"


def through_mlx_lm(twin: Path) -> tuple[str, str]:
    import mlx.core as mx
    import mlx_lm

    try:
        model, _tokenizer = mlx_lm.load(str(twin))
    except Exception as error:
        return "not loaded", repr(error)
    model.set_dtype(mx.float32)
    prompts = json.loads((twin / "prompts.json").read_text())
    run = [{"input_ids": np.array(ids), "logits": np.array(model(mx.array([ids]))[0])} for ids in prompts]
    report = logitdiff.compare(f"hf:{twin}", run, precision="fp32")
    if not report.passed and logitdiff.compare(f"hf:{twin}", run, precision="bf16").passed:
        return "noise for bf16", f"in fp32, {report.summary}"
    return report.verdict, report.summary


def main(source: Path, names: list[str]) -> None:
    os.environ["LOGITDIFF_CACHE_GB"] = "0"
    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    counts: dict[str, Counter[str]] = {"llama.cpp": Counter(), "mlx-lm": Counter()}
    for name in names or [*configurations_from_the_field(), *DENSE, *MIXTURES, *RECURRENT]:
        with tempfile.TemporaryDirectory() as scratch:
            original, twin = as_published(name, Path(scratch)), Path(scratch, "twin")
            logitdiff.twin(original, twin)
            outcomes = {"llama.cpp": through_llama_cpp(source, original, twin), "mlx-lm": through_mlx_lm(twin)}
        for engine, (outcome, remark) in outcomes.items():
            counts[engine][outcome] += 1
            print(f"{Path(name).name:30} {engine:10} {outcome:14} {' '.join(remark.split())[:200]}", flush=True)
    for engine, count in counts.items():
        print(f"{engine}: {dict(count)}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
