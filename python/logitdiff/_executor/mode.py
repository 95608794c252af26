"""The names of precisions and execution modes. It imports no torch, so a typing error is refused at once."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from .._errors import refusal

# As a precision or a mode, it leaves a live module as it is.
AS_GIVEN = "as-given"
# A baseline's mode for a module that is not of transformers. It changes the last bit of the embeddings, so that every
# later rounding falls differently, as it would with other kernels.
NUDGED = "nudged"

# The names of torch's dtypes.
DTYPE_NAMES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16", "fp64": "float64"}
# On a decoded checkpoint, only the activations are rounded to these.
ROUNDED_PRECISIONS = ("int8", "fp8")

# Up to this length one pass fits in memory, and is the plainest reference.
LONGEST_WHOLE_PASS = 2048

# Each mode's default size: sequences in a batch, or tokens in a bucket or a chunk.
DEFAULT_SIZES = {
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
class Mode:
    name: str
    given_size: int | None = None

    @classmethod
    def parse(cls, text: str) -> Mode:
        """Reads `eager` or `chunked:24`."""
        if text == AS_GIVEN:
            return cls(text)
        name, colon, size = text.partition(":")
        check_choice("mode", name, DEFAULT_SIZES)
        if not colon:
            return cls(name)
        if DEFAULT_SIZES[name] is None:
            raise refusal(f"the mode {name} has no size", f"Write mode={name}.")
        if not (size.isdecimal() and int(size) > 0):
            raise refusal(f"{size!r} is not a size", f"Write, for example, mode={name}:16.")
        return cls(name, int(size))

    def __str__(self) -> str:
        return self.name if self.given_size is None else f"{self.name}:{self.given_size}"

    @property
    def size(self) -> int:
        return self.given_size or DEFAULT_SIZES.get(self.name) or 1

    @property
    def attention(self) -> str | None:
        """Eager unless another is asked for, since fused kernels leave out features such as a cap on the scores."""
        if self.name == AS_GIVEN:
            return None
        return "sdpa" if self.name == "sdpa" else "eager"

    @property
    def is_graph(self) -> bool:
        """Hooks would break up the graph that such a mode is there to test."""
        return self.name in ("compiled", "cuda-graph")


EAGER = Mode("eager")


def check_choice(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise refusal(f"transformers cannot run with {what} {value!r}", f"Choose from {', '.join(choices)}.")
