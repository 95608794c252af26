"""Dumps of llama.cpp, by tools/llama-dump."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from serving import LLAMA_SERVER
from support import ROOT

from .faults import Changes
from .reading import Dump

TOOL = ROOT / "tools/llama-dump"
SPOILING = Path(__file__).with_name("spoiling.cpp")
# llama.cpp's headers and libraries lie beside its programs.
PREFIX = Path(LLAMA_SERVER).resolve().parent.parent if LLAMA_SERVER else None
CAN_BUILD = bool(PREFIX and (PREFIX / "include/llama.h").exists() and shutil.which("g++"))
CANNOT_BUILD = "needs g++, and llama.cpp with its headers"

_ONLY_MOVES = re.compile(r"/(view|reshape|permute|transpose|cont|cpy|dup|set_rows|repeat|concat)(:\d+)?$")
_KEEPS_THE_SHAPE = re.compile(r"/(rms_norm|norm|rope|mul|div|scale|add|gelu|silu|tanh)(:\d+)?$")


def build(folder: Path, source: Path = SPOILING) -> Path:
    """By default the tool that can also spoil nodes."""
    program, libraries = folder / source.stem, PREFIX / "lib"
    paths = [f"-I{TOOL}", "-isystem", PREFIX / "include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    command = ["g++", "-std=c++17", "-Wall", "-Wextra", source, "-o", program, *paths]
    subprocess.run([*command, "-lllama", "-lggml", "-lggml-base"], check=True)
    return program


def write_llama(folder: Path, output: Path) -> Path:
    """A Llama of transformers as a GGUF file in f32, without a tokenizer and without llama.cpp's converter."""
    import gguf

    from to_gguf import add_shape, add_tensors, finish

    config = json.loads((folder / "config.json").read_text())
    config |= config.get("rope_parameters", {})
    writer = gguf.GGUFWriter(output, "llama")
    add_shape(writer, config)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    add_tensors(writer, folder, config)
    finish(writer)
    return output


class LlamaCpp:
    def __init__(self, program: Path, model: Path, *flags: str) -> None:
        self._command = [program, "-m", model, "--threads", "1", *flags]

    def dump(self, path: Path, tokens: Sequence[int], changes: Changes | None = None) -> None:
        with tempfile.NamedTemporaryFile() as file:
            for name, change in (changes or {}).items():
                file.write(f"{name} {change.sources.size if change else 0}\n".encode())
                file.writelines(array.tobytes() for array in change or ())
            file.flush()
            command = [*self._command, "--tokens", ",".join(map(str, tokens)), "-o", path]
            subprocess.run(command, env=os.environ | ({"SPOILED_NODES": file.name} if changes else {}), check=True)

    def can_spoil(self, name: str, dump: Dump) -> bool:
        return "/" in name and dump[name].dtype == "float32" and not _ONLY_MOVES.search(name)

    def can_skip(self, name: str, dump: Dump) -> bool:
        return bool(_KEEPS_THE_SHAPE.search(name))
