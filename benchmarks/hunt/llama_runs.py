"""Converts a twin with llama.cpp's converter, and runs it in llama.cpp's library, in fp32.

llama-server would give only the top logprobs, and only a prefill's last row.
"""

from __future__ import annotations

import copy
import json
import logging
import os
import re
import subprocess
import sys
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from paths import Chunks, save_runs

from serving import LLAMA_SERVER

_PLAIN, _WITH_FP32_GELU = "llama_logits", "llama_logits_fp32_gelu"
_SOURCES = {_PLAIN: ["llama_logits.cpp"], _WITH_FP32_GELU: ["llama_logits.cpp", "gelu_in_fp32.cpp"]}


def release() -> str:
    said = subprocess.run([str(LLAMA_SERVER), "--version"], capture_output=True, text=True)
    return "llama.cpp " + re.findall("version: (.*)", said.stdout + said.stderr)[0]


def compile_programs(programs: Path) -> None:
    """Against the libraries that lie beside llama-server, as they do in a build of llama.cpp."""
    source, libraries = Path(os.environ["LLAMA_CPP"]), Path(str(LLAMA_SERVER)).resolve().parent
    # They use the older calls for a batch, which earlier releases have too.
    compiler = ["c++", "-std=c++17", "-Wno-deprecated-declarations", f"-I{source}/include", f"-I{source}/ggml/include"]
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lllama", "-lggml", "-lggml-base"]
    for name, files in _SOURCES.items():
        subprocess.run([*compiler, *map(Path(__file__).with_name, files), *linking, "-o", programs / name], check=True)


def run(checkpoint: Path, folder: Path, programs: Path, *, has_fp32_gelu: bool) -> dict[str, Path]:
    gguf, program = checkpoint / "twin.gguf", programs / (_WITH_FP32_GELU if has_fp32_gelu else _PLAIN)
    convert(checkpoint, gguf, has_small_tokenizer=True)
    return save_runs(checkpoint, folder, partial(_logits_of, program, gguf))


def _logits_of(program: Path, gguf: Path, prompts: list[Chunks]) -> list[np.ndarray]:
    lines = [" ".join(map(str, ids)) + "\n" for chunks in prompts for ids in [*chunks, []]]
    done = subprocess.run([program, gguf], input="".join(lines).encode(), capture_output=True)
    log = done.stderr.decode(errors="replace")
    print(log, file=sys.stderr)
    if done.returncode:
        complaints = re.findall(r"(?:error loading model|GGML_ASSERT|failed to|fatal error).*", log)
        raise RuntimeError(complaints[0] if complaints else f"it ended with the status {done.returncode}")
    *edges, tokens = accumulate(sum(map(len, chunks)) for chunks in prompts)
    return np.split(np.frombuffer(done.stdout, np.float32).reshape(tokens, -1), edges)


def convert(checkpoint: Path, gguf: Path, *, has_small_tokenizer: bool = False) -> None:
    """As `convert_hf_to_gguf.py --outtype f32 --no-mtp` does."""
    import conversion
    from gguf import LlamaFileType

    logging.disable(logging.WARNING)
    settings = conversion.ModelBase.load_hparams(checkpoint, False)
    # The converter asks for transformers 4. Version 5 drops keys that it has renamed, and the converter needs them.
    settings = json.loads((checkpoint / "config.json").read_text()) | settings
    conversion.ModelBase.load_hparams = staticmethod(lambda *_, **__: copy.deepcopy(settings))
    name = conversion.get_model_architecture(settings, conversion.ModelType.TEXT)
    converter_class = conversion.get_model_class(name)
    converter_class.no_mtp = converter_class.supports_mtp_export
    with torch.inference_mode():
        converter = converter_class(checkpoint, LlamaFileType.ALL_F32, gguf)
        if has_small_tokenizer:
            # Most families take only the tokenizers that the converter has met. Prompts go as ids, so any will do.
            for part in (converter, getattr(converter, "impl", converter)):
                part.set_vocab = part._set_vocab_sentencepiece
        converter.write()
