"""The steps that make a twin."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

from .._errors import explaining
from .._settings.family import Family
from .._settings.keys import Settings, at, towers_in
from .depth import with_fewer_layers
from .files import write_settings
from .proof import Proof, prove
from .saving import save_tensors
from .tiny import tiny_model
from .tokenizer import copy_tokenizer, files_of_tokenizer, write_small_tokenizer

FORMAT_VERSION = 1
_REPORT_IT = "If transformers runs the original, please report this, with its config.json."


def make_twin(family: Family, name: str, original: Path, folder: Path, seed: int) -> None:
    """Fills the empty `folder`. `original` holds the small files of the model that the user calls `name`."""
    tokenizer_files = files_of_tokenizer(original)
    tokenizer_bytes = sum(file.stat().st_size for file in tokenizer_files) if tokenizer_files else None
    with explaining("build the model that its config.json describes", "Check the settings in that file."):
        settings, layers = with_fewer_layers(family, family.settings)
    with explaining("make its twin", _REPORT_IT):
        tiny = tiny_model(family, settings, tokenizer_bytes, seed)
    settings, model, prompts = tiny.settings, tiny.model, tiny.prompts

    with explaining("write its twin", "Check that there is room for 300 MB."):
        save_tensors(model, settings["model_type"], folder)
        (folder / "generation_config.json").unlink(missing_ok=True)
        write_settings(folder / "config.json", _stored_in_bf16(family.spell(settings)))
        # safetensors lets only the owner read its files, and an engine may run as another user.
        for file in folder.glob("*.safetensors"):
            shutil.copymode(folder / "config.json", file)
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
    write_settings(folder / "twin.json", description | _described(proof))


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
    return {"correct_bf16_run": proof.correct_run, "mistakes": mistakes, "unread": proof.unread, "fatal": proof.fatal}
