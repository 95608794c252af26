"""Models and logits that several test files use."""

from __future__ import annotations

import json
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parent.parent
BUILT_IN_PROMPTS = ROOT / "crates" / "logitdiff-sources" / "src" / "prompts.json"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VOCABULARY = 211
BLOCKS = 3
HIDDEN = 32
EXPERTS = 6
EXPERTS_PER_TOKEN = 2


def tiny_model(kind: str, **overrides: Any) -> Any:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    settings = {
        "vocab_size": VOCABULARY,
        "hidden_size": HIDDEN,
        "intermediate_size": 48,
        "num_hidden_layers": BLOCKS,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "initializer_range": 0.2,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    if kind in ("granitemoe", "mixtral"):
        settings |= {"num_local_experts": EXPERTS, "num_experts_per_tok": EXPERTS_PER_TOKEN}
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **settings | overrides)
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def save_first_blocks(folder: Path, blocks: int) -> Path:
    """The real model as it is published, without its later blocks."""
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file, save_file

    original = Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
    for file in original.glob("*.json"):
        shutil.copyfile(file, folder / file.name)
    config = json.loads((folder / "config.json").read_text()) | {"num_hidden_layers": blocks}
    (folder / "config.json").write_text(json.dumps(config))
    kept = {}
    for name, weight in load_file(original / "model.safetensors").items():
        if not name.startswith("model.layers.") or int(name.split(".")[2]) < blocks:
            kept[name] = weight
    save_file(kept, folder / "model.safetensors", {"format": "pt"})
    return folder


def random_tokens(*lengths: int) -> list[list[int]]:
    generator = np.random.default_rng(0)
    return [generator.integers(3, VOCABULARY, length).tolist() for length in lengths]


def random_logits(*shape: int, seed: int = 0) -> np.ndarray:
    return 3 * np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def with_noise(logits: np.ndarray, seed: int, size: float = 0.03) -> np.ndarray:
    """The same logits as another implementation might give them, by default in bf16."""
    return logits + size * np.random.default_rng(seed).standard_normal(logits.shape, dtype=np.float32)


def fields_of(report: Any) -> dict[str, Any]:
    """What `--json` writes. A call in this process saves the seconds in which a worker imports torch."""
    return json.loads(report.to_json())


def examples_in(page: str) -> str:
    """A page's Python examples as one program, in which each line keeps its number."""
    (path,) = (ROOT / "docs").glob(f"*/{page}")
    parts = re.split(r"(?ms)(?<=^```python\n)(.*?)(?=^```$)", path.read_text(encoding="utf-8"))
    assert len(parts) > 1, f"{page} has no example"
    return "".join(part if index % 2 else "\n" * part.count("\n") for index, part in enumerate(parts))
