"""A tiny random LLaVA for transformers and vLLM, and the same as llama.cpp's two files."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file

from chat_models import HIDDEN, TEMPLATES, write_chat_model
from to_gguf import convert, finish

PATCH = 16
GGUF_NAMES = {
    "embeddings.class_embedding": "v.class_embd",
    "embeddings.patch_embedding": "v.patch_embd",
    "embeddings.position_embedding": "v.position_embd",
    "pre_layrnorm": "v.pre_ln",
    "encoder.layers": "v.blk",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.out_proj": "attn_out",
    "layer_norm": "ln",
    "mlp.fc1": "ffn_up",
    "mlp.fc2": "ffn_down",
    "linear_1": "mm.0",
    "linear_2": "mm.2",
}


def write_llava(folder: Path, size: int = 64) -> Path:
    """Pictures are padded to a square of `size`. The folder also gets text.gguf and pictures.gguf."""
    template = (TEMPLATES / "pictures.jinja").read_text()
    text = write_chat_model(folder / "text", template, special=["<image>"])
    convert(text, folder / "text.gguf")
    tokenizer = transformers.AutoTokenizer.from_pretrained(text)
    widths = {"hidden_size": HIDDEN, "intermediate_size": 2 * HIDDEN, "num_attention_heads": 1}
    config = transformers.LlavaConfig(
        text_config=json.loads((text / "config.json").read_text()),
        vision_config={"image_size": size, "patch_size": PATCH, "num_hidden_layers": 2, **widths},
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    model = transformers.LlavaForConditionalGeneration(config)
    weights = {name.removeprefix("model."): value for name, value in load_file(text / "model.safetensors").items()}
    model.model.language_model.load_state_dict(weights)
    for linear in model.model.multi_modal_projector.linear_1, model.model.multi_modal_projector.linear_2:
        torch.nn.init.normal_(linear.weight, std=0.15)
    model.save_pretrained(folder)
    _rename_as_on_the_hub(folder / "model.safetensors")
    square = {"height": size, "width": size}
    pictures = transformers.LlavaImageProcessorPil(do_pad=True, size={"shortest_edge": size}, crop_size=square)
    transformers.LlavaProcessor(pictures, tokenizer, PATCH, "default", template, "<image>", 1).save_pretrained(folder)
    _write_projector(model, pictures, folder / "pictures.gguf")
    shutil.rmtree(text)
    return folder


def answer_of(folder: Path, request: dict, pads: bool) -> dict:
    """A greedy reply of the chat route, by transformers. Unless it `pads`, pictures are cropped to a square."""
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.image_processor.do_pad = pads
    inputs = processor.apply_chat_template(
        request["messages"], add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )
    generated = transformers.AutoModelForImageTextToText.from_pretrained(folder).generate(
        **inputs, max_new_tokens=request["max_tokens"], output_logits=True, return_dict_in_generate=True
    )
    entries = []
    for logits in generated.logits:
        logprobs, ids = logits[0].log_softmax(-1).topk(request["top_logprobs"])
        row = [{"token": "", "id": int(id), "logprob": float(own)} for id, own in zip(ids, logprobs, strict=True)]
        entries.append(row[0] | {"top_logprobs": row})
    return {"choices": [{"logprobs": {"content": entries}}]}


def _rename_as_on_the_hub(path: Path) -> None:
    """vLLM knows only those names, and transformers takes both."""
    tensors = {name.replace("vision_model.", ""): value.clone() for name, value in load_file(path).items()}
    renamed = {name.replace("vision_tower.", "vision_tower.vision_model."): value for name, value in tensors.items()}
    save_file(renamed, path, {"format": "pt"})


def _write_projector(model, pictures, out: Path) -> None:
    config, writer = model.config.vision_config, gguf.GGUFWriter(out, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("mlp")
    writer.add_vision_image_size(config.image_size)
    writer.add_vision_patch_size(config.patch_size)
    writer.add_vision_embedding_length(config.hidden_size)
    writer.add_vision_feed_forward_length(config.intermediate_size)
    writer.add_vision_projection_dim(HIDDEN)
    writer.add_vision_block_count(config.num_hidden_layers)
    writer.add_vision_head_count(config.num_attention_heads)
    writer.add_vision_attention_layernorm_eps(config.layer_norm_eps)
    writer.add_vision_image_mean(list(pictures.image_mean))
    writer.add_vision_image_std(list(pictures.image_std))
    for name, tensor in (
        model.model.vision_tower.state_dict() | model.model.multi_modal_projector.state_dict()
    ).items():
        for ours, theirs in GGUF_NAMES.items():
            name = name.removeprefix("vision_model.").replace(ours, theirs)
        if name.startswith(("v.", "mm.")):
            writer.add_tensor(name, np.ascontiguousarray(tensor.numpy()))
    finish(writer)
