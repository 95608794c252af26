"""The models that are dumped, and their GGUF files."""

from __future__ import annotations

import json
import logging
import random
import sys
import tempfile
from pathlib import Path

import transformers
from huggingface_hub import snapshot_download

import logitdiff

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL = "smollm2"
# What each family's checkpoints state, where its class's defaults differ.
FAMILIES = {
    "llama": {"num_key_value_heads": 8},
    "qwen3": {"num_key_value_heads": 8},
    "gemma3_text": {},
    "gpt2": {"n_ctx": 1024},
    "phi3": {},
    "qwen3_moe": {"head_dim": 128, "norm_topk_prob": True, "num_experts": 128},
}
# Primes, so that no other axis has the length of the positions'.
LENGTHS = (41, 43, 47, 53, 59, 61)
TEXT = (
    "The ferry left the harbour at six, with forty passengers, two lorries and a crate of hens. By noon the wind had "
    "turned, and the captain chose the longer way round the island. Nobody complained, since the cook had made soup, "
    "and the lighthouse keeper, who was going home after nine weeks, told stories until the coast came into view."
)


def make_model(name: str, folder: Path) -> None:
    """A twin of the family, or a link to the real model."""
    if name == REAL:
        folder.symlink_to(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
        return
    with tempfile.TemporaryDirectory() as scratch:
        transformers.CONFIG_MAPPING[name](**FAMILIES[name]).save_pretrained(scratch)
        file = Path(scratch, "config.json")
        file.write_text(json.dumps(_as_published(json.loads(file.read_text()) | FAMILIES[name])))
        logitdiff.twin(scratch, folder)


def tokens_for(folder: Path, chance: random.Random) -> list[int]:
    length = chance.choice(LENGTHS)
    if folder.name == REAL:
        return transformers.AutoTokenizer.from_pretrained(folder)(TEXT).input_ids[:length]
    return chance.sample(range(10, transformers.AutoConfig.from_pretrained(folder).vocab_size), length)


def head_size_of(folder: Path) -> int:
    config = transformers.AutoConfig.from_pretrained(folder)
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def _as_published(settings: dict) -> dict:
    """Engines read RoPE's base where the families' checkpoints have it, and transformers now writes it elsewhere."""
    rope = settings.pop("rope_parameters", None) or {}
    if "sliding_attention" in rope:
        settings["rope_local_base_freq"] = rope["sliding_attention"]["rope_theta"]
        rope = rope["full_attention"]
    return settings | {key: value for key, value in rope.items() if key != "rope_type"}


def convert_to_gguf(source: Path, folder: Path, output: Path, weights: str) -> None:
    """`source` is llama.cpp's. The file gets no tokenizer, since the converter refuses those that it has not met."""
    sys.path.insert(0, str(source))
    import conversion
    import gguf

    logging.disable(logging.WARNING)
    types = gguf.LlamaFileType
    file_type = {"f32": types.ALL_F32, "f16": types.MOSTLY_F16, "bf16": types.MOSTLY_BF16}[weights]
    settings = conversion.ModelBase.load_hparams(folder, False)
    kind = conversion.get_model_class(conversion.get_model_architecture(settings, conversion.ModelType.TEXT))
    converter = kind(folder, file_type, output, eager=True)

    def add_only_the_size() -> None:
        converter.gguf_writer.add_tokenizer_model("none")
        converter.gguf_writer.add_vocab_size(settings["vocab_size"])

    converter.set_vocab = add_only_the_size
    converter.write()
