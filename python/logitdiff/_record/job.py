"""The job that the command line hands over, checked before anything slow is loaded."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from .._errors import InputError

# The names of torch's dtypes.
PRECISIONS = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16", "fp64": "float64"}

# Each mode's default size: sequences in a batch, or tokens in a bucket or a chunk.
MODES = {
    "eager": None,
    "sdpa": None,
    "batched": 4,
    "padded": 64,
    "chunked": 64,
    "decode": None,
    "compiled": None,
    "cuda-graph": 64,
}


@dataclass(frozen=True)
class Job:
    """The package's docstring describes each field."""

    model: str
    output: str
    precision: str = "fp32"
    tokens: list[list[int]] | None = None
    prompt_lengths: list[int | None] | None = None
    prompts: list[str | list[int]] | None = None
    inputs: str | None = None
    scores: str | None = None
    pooled: list[str] | None = None
    pooling: str | None = None
    activations: list[str] | None = None
    mode: str = "eager"
    modes: list[str] | None = None
    layers: str | None = None
    revision: str | None = None
    device: str | None = None
    adapter: str | None = None
    weights: str | None = None
    checkpoint: str | None = None
    trust_remote_code: bool = False
    top_k: int | None = None
    tokenize_only: bool = False
    cache: dict[str, Any] | None = None
    chat: bool = False

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Job:
        try:
            return cls(**{key: value for key, value in fields.items() if value is not None})
        except TypeError as error:
            raise InputError(
                f"the Python package does not understand the command's job ({error}).\n"
                "Install the same version of the logitdiff command and the logitdiff package."
            ) from error

    def __post_init__(self) -> None:
        self._check_choice("precision", self.precision, [*PRECISIONS, *(("int8", "fp8") if self.weights else ())])
        self._check_choice("mode", self.mode_name, MODES)
        self._check_choice("layers", self.layers or "blocks", ("blocks", "all"))
        self._check_choice("pooling", (self.pooling or "mean").removesuffix(":unit"), ("mean", "cls", "last", "max"))
        _, colon, size = self.mode.partition(":")
        if colon and MODES[self.mode_name] is None:
            raise self.error(f"the mode {self.mode_name} has no size", f"Write mode={self.mode_name}.")
        if colon and not (size.isdecimal() and int(size) > 0):
            raise self.error(f"{size!r} is not a size", f"Write, for example, mode={self.mode_name}:16.")
        if self.layers and self.mode_name in ("compiled", "cuda-graph"):
            raise self.error(
                f"watching layers would break up the graph that the mode {self.mode_name} is there to test",
                "Leave out --layers, or choose another mode.",
            )
        if self.layers and self.top_k is not None:
            raise self.error("a file of top logprobs cannot hold layers", "Ask for layers or the top k, not both.")

    @property
    def mode_name(self) -> str:
        return self.mode.partition(":")[0]

    @property
    def mode_size(self) -> int:
        return int(self.mode.partition(":")[2] or MODES[self.mode_name] or 1)

    @property
    def attention(self) -> str:
        """The fused kernels leave out features of some models, such as a cap on attention scores."""
        return "sdpa" if self.mode_name == "sdpa" else "eager"

    @property
    def keeps_vectors(self) -> bool:
        return self.scores not in (None, "logits")

    def error(self, cause: str, next_step: str) -> InputError:
        return InputError(f"hf:{self.model}: {cause.rstrip('.')}.\n{next_step}")

    def _check_choice(self, what: str, value: str, choices: Collection[str]) -> None:
        if value not in choices:
            raise self.error(f"transformers cannot run with {what} {value!r}", f"Choose from {', '.join(choices)}.")
