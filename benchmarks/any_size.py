#!/usr/bin/env python3
"""Measure `compare hf:` on a mixture that is larger than memory, and on a long sequence.

    any_size.py FOLDER large [BLOCKS]     a Qwen3-30B-A3B with random weights; 24 blocks take 31 GB in FOLDER
    any_size.py FOLDER long               32,768 tokens through two blocks with 16 heads

For the mixture, the time is set beside reading its files plus the arithmetic. That is the time of the same two forward
passes in memory, taken from models of one and of two blocks.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import torch
from measuring import PROGRAM, measured
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, LlamaConfig, Qwen3MoeConfig

SEQUENCES, TOKENS, MEMORY = 8, 128, "4GB"
HIDDEN, HEAD, HEADS, KV_HEADS, EXPERTS, INNER, VOCABULARY = 2048, 128, 32, 4, 128, 768, 151_936
LONG = 32_768


def mixture(blocks: int) -> Qwen3MoeConfig:
    return Qwen3MoeConfig(
        architectures=["Qwen3MoeForCausalLM"],
        vocab_size=VOCABULARY,
        hidden_size=HIDDEN,
        head_dim=HEAD,
        num_attention_heads=HEADS,
        num_key_value_heads=KV_HEADS,
        num_experts=EXPERTS,
        moe_intermediate_size=INNER,
        num_hidden_layers=blocks,
        norm_topk_prob=True,
        dtype="bfloat16",
    )


def write_mixture(folder: Path, blocks: int) -> None:
    # Drawing 15 billion numbers would take minutes, so each matrix is cut from one pool at a place of its own.
    pool = (0.01 * torch.randn(VOCABULARY * HIDDEN + 10**7)).bfloat16()

    def matrix(rows: int, columns: int) -> torch.Tensor:
        start = int(torch.randint(len(pool) - rows * columns, ()))
        return pool[start : start + rows * columns].view(rows, columns).clone()

    def ones(length: int) -> torch.Tensor:
        return torch.ones(length, dtype=torch.bfloat16)

    def block(prefix: str) -> dict[str, torch.Tensor]:
        own = {f"{name}_layernorm": ones(HIDDEN) for name in ("input", "post_attention")}
        own |= {f"self_attn.{name}_norm": ones(HEAD) for name in "qk"}
        own |= {f"self_attn.{name}_proj": matrix(KV_HEADS * HEAD, HIDDEN) for name in "kv"}
        own |= {"self_attn.q_proj": matrix(HEADS * HEAD, HIDDEN), "self_attn.o_proj": matrix(HIDDEN, HEADS * HEAD)}
        own["mlp.gate"] = matrix(EXPERTS, HIDDEN)
        for expert in range(EXPERTS):
            own |= {f"mlp.experts.{expert}.{name}_proj": matrix(INNER, HIDDEN) for name in ("gate", "up")}
            own[f"mlp.experts.{expert}.down_proj"] = matrix(HIDDEN, INNER)
        return {f"{prefix}.{name}": tensor for name, tensor in own.items()}

    def ends() -> dict[str, torch.Tensor]:
        embeddings, head = 100 * matrix(VOCABULARY, HIDDEN), 5 * matrix(VOCABULARY, HIDDEN)
        return {"model.embed_tokens": embeddings, "model.norm": ones(HIDDEN), "lm_head": head}

    mixture(blocks).save_pretrained(folder)
    files = {}
    for number in range(blocks + 1):
        tensors = block(f"model.layers.{number}") if number < blocks else ends()
        save_file(
            {f"{name}.weight": tensor for name, tensor in tensors.items()}, folder / f"model-{number}.safetensors"
        )
        files |= {f"{name}.weight": f"model-{number}.safetensors" for name in tensors}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))


def forget_cached_pages(folder: Path) -> None:
    for path in folder.glob("*.safetensors"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def seconds_to_read(folder: Path) -> float:
    buffer, start = bytearray(16 << 20), time.perf_counter()
    for path in folder.glob("*.safetensors"):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return time.perf_counter() - start


def seconds_of_arithmetic(folder: Path, blocks: int, sequences: torch.Tensor) -> float:
    seconds = [0.0, 0.0]
    for dtype in (torch.float32, torch.bfloat16):
        options = {"dtype": dtype, "num_hidden_layers": 2, "attn_implementation": "eager"}
        model = AutoModelForCausalLM.from_pretrained(folder, **options)
        # The first round only brings the weights into memory.
        for count, is_timed in ((2, False), (2, True), (1, True)):
            model.model.layers = model.model.layers[:count]
            start = time.perf_counter()
            with torch.no_grad():
                for ids in sequences:
                    model(ids[None], use_cache=False)
            seconds[count - 1] += is_timed * (time.perf_counter() - start)
        del model
    return seconds[0] + (blocks - 1) * (seconds[1] - seconds[0])


def record_a_port(folder: Path, sequences: torch.Tensor, *flags: str) -> Path:
    prompts, port = folder.with_suffix(".json"), folder.with_suffix(".port")
    prompts.write_text(json.dumps(sequences.tolist()))
    command = [
        PROGRAM,
        "record",
        f"hf:{folder},precision=bf16,mode=padded:100",
        "--prompts",
        prompts,
        "-o",
        port,
        *flags,
    ]
    subprocess.run(command, check=True)
    return port


def large(folder: Path, blocks: int) -> None:
    if not (folder / "model.safetensors.index.json").exists():
        write_mixture(folder, blocks)
    size = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    sequences = torch.randint(VOCABULARY, (SEQUENCES, TOKENS), generator=torch.Generator().manual_seed(0))
    port = record_a_port(folder, sequences, "--memory", MEMORY)
    forget_cached_pages(folder)
    verdict, seconds, megabytes = measured("compare", f"hf:{folder}", port, "--memory", MEMORY)
    forget_cached_pages(folder)
    reading, arithmetic = seconds_to_read(folder), seconds_of_arithmetic(folder, blocks, sequences)
    print(f"{size / 1e9:.1f} GB: {verdict} in {seconds:.0f} s and {megabytes:.0f} MB")
    ratio = seconds / (reading + arithmetic)
    print(f"reading {reading:.0f} s, arithmetic {arithmetic:.0f} s: {ratio:.2f} times their sum")


def long(folder: Path) -> None:
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 16}
    config = LlamaConfig(vocab_size=32_000, max_position_embeddings=LONG, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    port = record_a_port(folder, torch.randint(config.vocab_size, (1, LONG)))
    verdict, seconds, megabytes = measured("compare", f"hf:{folder}", port)
    print(f"{LONG:,} tokens: {verdict} in {seconds:.0f} s and {megabytes:.0f} MB")


if __name__ == "__main__":
    os.environ["LOGITDIFF_CACHE_GB"] = "0"
    torch.manual_seed(0)
    place = Path(sys.argv[1]) / sys.argv[2]
    if sys.argv[2] == "large":
        large(place, int(sys.argv[3]) if sys.argv[3:] else 24)
    else:
        long(place)
