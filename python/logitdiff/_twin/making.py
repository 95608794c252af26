"""The steps that make a twin."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch

from .._errors import explaining
from .depth import with_fewer_layers
from .family import Family
from .keys import Role, Settings, at, groups_in, role_of, towers_in
from .levels import set_levels
from .proof import Proof, prove
from .shrinking import shrink
from .tokenizer import copy_tokenizer, files_of_tokenizer, write_small_tokenizer
from .vocabulary import draw_prompts
from .weights import draw_weights

FORMAT_VERSION = 1
# Enough tokens to fill a window several times.
_TOKENS_FOR_LEVELS = 96
_REPORT_IT = "If transformers runs the original, please report this, with its config.json."


def make_twin(family: Family, name: str, original: Path, folder: Path, seed: int) -> None:
    """Fills the empty `folder`. `original` holds the small files of the model that the user calls `name`."""
    tokenizer_files = files_of_tokenizer(original)
    tokenizer_bytes = sum(file.stat().st_size for file in tokenizer_files) if tokenizer_files else None
    with explaining("build the model that its config.json describes", "Check the settings in that file."):
        settings, layers = with_fewer_layers(family, family.settings)
    with explaining("make its twin", _REPORT_IT):
        settings = shrink(family, settings, tokenizer_bytes)
        model = _random_model(family, settings, seed)
        prompts = draw_prompts(settings, len(model.get_input_embeddings().weight), seed)
        set_levels(model, torch.tensor([prompts[0][:_TOKENS_FOR_LEVELS]]), _limits(at(settings, family.text)))

    with explaining("write its twin", "Check that there is room for 300 MB."):
        model.to(torch.bfloat16).save_pretrained(folder)
        (folder / "generation_config.json").unlink(missing_ok=True)
        _write_json(folder / "config.json", _stored_in_bf16(family.spell(settings)))
        (folder / "prompts.json").write_text(json.dumps(prompts) + "\n")
        if tokenizer_files:
            copy_tokenizer(original, folder)
        else:
            write_small_tokenizer(settings, at(settings, family.text), folder)

    with explaining("run its twin", _REPORT_IT):
        proof = prove(family, settings, folder, prompts)
    description = {
        "format_version": FORMAT_VERSION,
        "original": name,
        "seed": seed,
        "layers": layers,
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "tokenizer": "original" if tokenizer_files else "small",
        "files": sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()),
    }
    _write_json(folder / "twin.json", description | _described(proof))


def _random_model(family: Family, settings: Settings, seed: int) -> Any:
    config = family.config(settings)
    # `levels` must see the scores of attention, which a fused kernel hides.
    config._attn_implementation = "eager"
    config._experts_implementation = "eager"
    # The process may be the user's own, whose random numbers must go on as they would have.
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        model = family.model_class(config).float().eval()
    draw_weights(model, seed)
    return model


def _limits(text: Settings) -> list[float]:
    limits = []
    for _, group in groups_in(text):
        for key, value in group.items():
            if role_of(key) is Role.LIMIT:
                limits += value if isinstance(value, list) else [value]
    return [limit for limit in limits if isinstance(limit, int | float) and limit > 0]


def _stored_in_bf16(spelt: Settings) -> Settings:
    for tower in towers_in(spelt):
        tower |= {key: "bfloat16" for key in ("dtype", "torch_dtype") if tower.get(key)}
    if not (spelt.get("dtype") or spelt.get("torch_dtype")):
        spelt["dtype" if "dtype" in spelt else "torch_dtype"] = "bfloat16"
    return spelt


def _described(proof: Proof) -> dict[str, Any]:
    mistakes = [
        {"setting": mistake.setting, "mistake": mistake.description, "value": mistake.value, "shows": shows}
        for mistake, shows in proof.outcomes
    ]
    return {"correct_bf16_run": proof.correct_run, "mistakes": mistakes, "unread": proof.unread}


def _write_json(file: Path, contents: Settings) -> None:
    file.write_text(json.dumps(contents, indent=2) + "\n", encoding="utf-8")
