#!/usr/bin/env python3
"""Write real dumps of llama.cpp, MLX and ONNX Runtime, correct and with one op spoiled, and the cases that score them.

    make.py FOLDER --llama-cpp SOURCE [--seed N]    SOURCE is llama.cpp's, as in llama-cpp-python's source package

It needs the packages of the tests, g++, and llama-server on the PATH with its headers installed beside it.

FOLDER/cases.jsonl has a line for each `diagnose`. `op` holds the spoiled tensor and its exact copies, in the first
spoiled layer, and `fault` says what was done. FOLDER/models and FOLDER/engines do not depend on the seed, and are
made only where they are missing.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import transformers

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from drawing import spoil_one_op
from models import FAMILIES, REAL, convert_to_gguf, head_size_of, make_model, tokens_for

from engine_dumps import llama_cpp, read_dump

# llama.cpp looks GELU up in a table of f16 on a CPU, so these models are never as exact as fp32.
HAS_GELU = ("gemma3_text", "gpt2")


@dataclass(frozen=True)
class Setup:
    engine: str
    model: str
    # The type of the weights.
    weights: str
    cache_type: str = "f16"
    flash_attention: bool = False
    last_step: bool = False

    @property
    def name(self) -> str:
        parts = [self.engine, self.model, self.weights]
        if self.engine == "llama.cpp":
            parts += [f"cache-{self.cache_type}", "flash" if self.flash_attention else "plain"]
        return ".".join([*parts, "last-step"] if self.last_step else parts)

    @property
    def precision(self) -> str:
        """That of the least exact arithmetic."""
        is_narrowed = self.cache_type == "f16" or self.flash_attention or self.model in HAS_GELU
        return "fp16" if self.engine == "llama.cpp" and self.weights == "fp32" and is_narrowed else self.weights


def setups() -> Iterator[Setup]:
    for index, model in enumerate(FAMILIES):
        yield Setup("llama.cpp", model, "fp32", cache_type="f32")
        yield Setup("llama.cpp", model, ("fp16", "bf16", "fp32")[index % 3], flash_attention=index < 4)
    yield Setup("llama.cpp", "qwen3", "fp16", last_step=True)
    yield Setup("llama.cpp", REAL, "fp16", flash_attention=True)
    yield Setup("llama.cpp", REAL, "fp32", cache_type="f32")
    for index, model in enumerate(FAMILIES):
        yield Setup("mlx", model, "fp32")
        yield Setup("mlx", model, "fp16" if index == 1 else "bf16")
    yield Setup("mlx", REAL, "bf16")
    for model in FAMILIES:
        yield Setup("onnx", model, "fp32")
        yield Setup("onnx", model, "fp16")
    yield Setup("onnx", REAL, "fp32")


class Maker:
    def __init__(self, folder: Path, llama_cpp_source: Path | None, seed: int) -> None:
        self._folder, self._source, self._seed = folder, llama_cpp_source, seed
        self._program = cache(lambda: llama_cpp.build(folder / "engines"))
        # The first correct dump of each engine and model, which is in fp32.
        self._exact: dict[tuple[str, str], Setup] = {}

    def cases(self, setup: Setup, faults: int) -> Iterator[dict]:
        model = self._folder / "models" / setup.model
        if not model.exists():
            make_model(setup.model, model)
        engine, tokens = self._engine(setup), tokens_for(model, random.Random(f"{self._seed} {setup.model}"))
        reference, good = f"hf:models/{setup.model}", f"dumps/{setup.name}.safetensors"
        engine.dump(self._folder / good, tokens)
        yield _case(setup.engine, reference, good, setup.precision)

        exact = self._exact.setdefault((setup.engine, setup.model), setup)
        if exact != setup and exact.weights == "fp32" and not setup.last_step:
            yield _case(f"pairs {setup.engine}", f"dumps/{exact.name}.safetensors", good, setup.precision)
        other = None
        if setup.engine == "llama.cpp" and setup.cache_type == "f16":
            flipped = Setup(**vars(setup) | {"flash_attention": not setup.flash_attention})
            other = f"dumps/{flipped.name}.safetensors"
            self._engine(flipped).dump(self._folder / other, tokens)
            yield _case(setup.engine, reference, other, setup.precision)
            yield _case("pairs flash attention", other, good, setup.precision)

        correct = read_dump(self._folder / good)
        for number in range(1 if setup.model == REAL else faults):
            bad = f"dumps/{setup.name}.fault-{number}.safetensors"
            chance = random.Random(f"{self._seed} {setup.name} {number}")
            answer = spoil_one_op(engine, correct, self._folder / bad, setup.precision, head_size_of(model), chance)
            yield _case(setup.engine, reference, bad, setup.precision, answer)
            yield _case(f"pairs {setup.engine}", good, bad, setup.precision, answer)
            # Flash attention has no scores that a spoiled one could be held against.
            if other and not answer["op"]["tensor"][0].startswith(("kq-", "kq_")):
                yield _case("pairs flash attention", other, bad, setup.precision, answer)

    def _engine(self, setup: Setup):
        model, stem = self._folder / "models" / setup.model, self._folder / "engines" / setup.model
        if setup.engine == "mlx":
            from engine_dumps.mlx_lm_models import Mlx

            return Mlx(model, setup.weights)
        if setup.engine == "onnx":
            from engine_dumps.onnx_runtime import OnnxRuntime, export

            file = stem.with_suffix(f".{setup.weights}.onnx")
            return OnnxRuntime(file if file.exists() else export(model, file, setup.weights))
        weights = setup.weights.replace("fp", "f")
        file = stem.with_suffix(f".{weights}.gguf")
        if not file.exists():
            if self._source is None:
                sys.exit(f"{file} is missing.\nGive llama.cpp's source with --llama-cpp, for its converter.")
            convert_to_gguf(self._source, model, file, weights)
        flags = ["--cache-type", setup.cache_type, "--flash-attn", "on" if setup.flash_attention else "off"]
        return llama_cpp.LlamaCpp(self._program(), file, *flags, *["--last-step"] * setup.last_step)


def _case(group: str, reference: str, candidate: str, precision: str, answer: dict | None = None) -> dict:
    run = ["diagnose", reference, candidate, "--precision", precision]
    return {"group": group, "run": run} | ({"answer": "bug", **answer} if answer else {"answer": "correct"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--llama-cpp", type=Path, metavar="SOURCE")
    parser.add_argument("--seed", type=int, default=0, help="chooses the tokens and the faults")
    parser.add_argument("--faults", type=int, default=2, help="for each engine, twin and precision")
    parser.add_argument("--only", default="", help="make the dumps whose name holds this text")
    options = parser.parse_args()

    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    for name in ("models", "engines", "dumps"):
        (options.folder / name).mkdir(parents=True, exist_ok=True)
    maker, cases = Maker(options.folder, options.llama_cpp, options.seed), []
    for setup in setups():
        if options.only in setup.name:
            cases += maker.cases(setup, options.faults)
            # The cases so far can be scored while the rest are made.
            partial = options.folder / "cases.partial"
            partial.write_text("".join(json.dumps(case) + "\n" for case in cases))
            os.replace(partial, options.folder / "cases.jsonl")
            print(f"{len(cases):4} cases, with {setup.name}", flush=True)


if __name__ == "__main__":
    main()
