"""Tiny random chat models with SmolLM2's vocabulary and any template, which real servers answer for at once."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from tokenizers import AddedToken, Tokenizer
from tokenizers.processors import TemplateProcessing

from to_gguf import convert

REAL_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
HIDDEN = 64
TEMPLATES = Path(__file__).with_name("templates")
TEMPLATE = (TEMPLATES / "tools.jinja").read_text()
BOS, SECOND_STOP = "<|begin|>", "<|stop|>"
# Each with its pattern, and words of its summary.
FAULTS = {
    "wrong template": ("template", "another chat template"),
    "lost generation prompt": ("template", "leaves out the generation prompt"),
    "trimmed content": ("template", "trims the content"),
    "reordered tool keys": ("template", "reorders the keys of tools"),
    "wrong splitter": ("tokens", "split"),
    "doubled BOS": ("special-tokens", "doubles the BOS"),
    "lost stop id": ("stop", f'does not end a turn at "{SECOND_STOP}"'),
}
_TOOL_IN_ANOTHER_ORDER = "{'function': tool.function, 'type': tool.type} | tojson"
_OTHER_TEMPLATE = "{% for m in messages %}[{{ m.role }}]: {{ m.content }}\n{% endfor %}[assistant]:"
FAULTY_TEMPLATES = {
    "wrong template": _OTHER_TEMPLATE,
    "lost generation prompt": TEMPLATE.replace("if add_generation_prompt", "if false"),
    "trimmed content": TEMPLATE.replace("text_of(message.content)", "text_of(message.content) | trim"),
    "reordered tool keys": TEMPLATE.replace("tool | tojson", _TOOL_IN_ANOTHER_ORDER),
    "doubled BOS": TEMPLATE.replace("bos_token or ''", f"'{BOS}{BOS}'"),
}


def write_usual_model(folder: Path) -> Path:
    """It has tools, reasoning, a BOS, two stop ids and sampling of its own."""
    markers = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
    return write_chat_model(folder, TEMPLATE, added=markers, bos=BOS, stops=["<|im_end|>", SECOND_STOP], top_k=20)


def write_gguf(model: Path, out: Path, fault: str | None = None) -> Path:
    def edit(writer):
        if fault != "lost stop id":
            writer.add_eot_token_id(json.loads((model / "generation_config.json").read_text())["eos_token_id"][-1])
        if fault == "wrong splitter":
            writer.add_tokenizer_pre("gpt-2")
        if fault in FAULTY_TEMPLATES:
            writer.add_chat_template(FAULTY_TEMPLATES[fault])

    convert(model, out, edit=edit)
    return out


def assert_named(report, pattern: str, words: str) -> None:
    assert report.verdict == "diverged" and report.findings[0]["pattern"] == pattern, report
    assert words in report.summary, report


def parts_of(report) -> dict[str, dict]:
    return {part["part"]: part for part in json.loads(report.to_json())["parts"]}


def write_chat_model(
    folder: Path,
    template: str,
    *,
    special: Sequence[str] = (),
    added: Sequence[str] = (),
    bos: str | None = None,
    stops: Sequence[str] = ("<|im_end|>",),
    **sampling: float,
) -> Path:
    """With a `bos`, the tokenizer puts that before every text. The first of `stops` is the EOS."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REAL_TOKENIZER, "tokenizer.json"))
    tokenizer.add_special_tokens([*special, *stops, *filter(None, [bos])])
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in added])
    if bos:
        tokenizer.post_processor = TemplateProcessing(["[BOS]", "$A"], None, [_named_bos(tokenizer, bos)])
    stop_ids = [tokenizer.token_to_id(token) for token in stops]
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": tokenizer.get_vocab_size(),
        "hidden_size": HIDDEN,
        "intermediate_size": HIDDEN,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": True,
        "bos_token_id": tokenizer.token_to_id(bos or "<|im_start|>"),
        "eos_token_id": stop_ids[0],
    }
    files = {
        "config": config,
        "generation_config": {"eos_token_id": stop_ids, "do_sample": True} | sampling,
        "tokenizer_config": {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": bos, "eos_token": stops[0]},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, fields in files.items():
        (folder / f"{name}.json").write_text(json.dumps(fields))
    (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
    tokenizer.save(str(folder / "tokenizer.json"))
    save_file(_weights(config["vocab_size"]), folder / "model.safetensors")
    return folder


def _named_bos(tokenizer: Tokenizer, bos: str) -> dict:
    return {"id": "[BOS]", "ids": [tokenizer.token_to_id(bos)], "tokens": [bos]}


def _weights(vocabulary: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    weights = {"model.embed_tokens.weight": 0.2 * random.standard_normal((vocabulary, HIDDEN), "f")}
    for name in ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"]:
        weights[f"model.layers.0.{name}_proj.weight"] = 0.3 * random.standard_normal((HIDDEN, HIDDEN), "f")
    for name in ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"]:
        weights[f"model.{name}.weight"] = np.ones(HIDDEN, "f")
    return weights
