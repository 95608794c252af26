"""Converts a twin with llama.cpp's converter, and runs it in llama-server, in fp32."""

from __future__ import annotations

import logging
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import torch
from serving import LLAMA_SERVER, llama_server

import logitdiff

_IN_FP32 = ("-ctk", "f32", "-ctv", "f32", "-fa", "off")


def release() -> str:
    said = subprocess.run([str(LLAMA_SERVER), "--version"], capture_output=True, text=True)
    return "llama.cpp " + re.findall("version: (.*)", said.stdout + said.stderr)[0]


def run(checkpoint: Path, folder: Path, flags: Sequence[str] = ()) -> dict[str, Path]:
    """One run holds both paths: each prompt is scored a token at a time, then filled whole and continued."""
    gguf, file = checkpoint / "twin.gguf", folder / "run.jsonl"
    convert(checkpoint, gguf, has_small_tokenizer=True)
    try:
        with llama_server(gguf, "-np", 1, "--no-warmup", "--fit", "off", "--cache-ram", 0, *_IN_FP32, *flags) as url:
            logitdiff.record(f"{url},concurrency=1,retries=0", file, prompts=checkpoint / "prompts.json")
    except (AssertionError, logitdiff.InputError) as error:
        log = next(checkpoint.glob("twin.*.log")).read_text(errors="replace")
        complaints = re.findall(r"(?:error loading model|GGML_ASSERT|failed to|fatal error).*", log)
        raise RuntimeError(complaints[0] if complaints else str(error)[-300:]) from error
    return {"prefill and decode": file}


def convert(checkpoint: Path, gguf: Path, *, has_small_tokenizer: bool = False) -> None:
    """As `convert_hf_to_gguf.py --outtype f32 --no-mtp` does."""
    import conversion
    from gguf import LlamaFileType

    logging.disable(logging.WARNING)
    settings = conversion.ModelBase.load_hparams(checkpoint, False)
    name = conversion.get_model_architecture(settings, conversion.ModelType.TEXT)
    if name not in conversion.TEXT_MODEL_MAP:
        name = next((known for known in conversion.TEXT_MODEL_MAP if known.lower() == name.lower()), name)
    converter_class = conversion.get_model_class(name)
    converter_class.no_mtp = converter_class.supports_mtp_export
    with torch.inference_mode():
        converter = converter_class(checkpoint, LlamaFileType.ALL_F32, gguf)
        if has_small_tokenizer:
            # Most families take only the tokenizers that the converter has met. Prompts go as ids, so any will do.
            for part in (converter, getattr(converter, "impl", converter)):
                part.set_vocab = part._set_vocab_sentencepiece
        converter.write()
