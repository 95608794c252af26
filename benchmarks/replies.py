"""The peak memory of reading and of auditing one large reply, as a multiple of the reply's size.

    python benchmarks/replies.py [MEGABYTES]

Each reply has a server's own layout and digits, and random tokens and values. The last one is the worst case: nothing
but tokens of one letter and logprobs of one digit.
"""

from __future__ import annotations

import itertools
import json
import random
import string
import struct
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from measuring import measured

TOP_K = 20
SAMPLE_TOKENS = 500


class Token(NamedTuple):
    id: int
    text: str
    logprob: float


Position = list[Token]


def random_positions(count: int) -> list[Position]:
    """The likeliest tokens of each position, of which the first is the actual one."""
    generator = random.Random(0)
    words = {" " + "".join(generator.choices(string.ascii_lowercase, k=generator.randint(2, 7))) for _ in range(50_000)}
    vocabulary = list(enumerate(sorted(words)))

    def position() -> Position:
        values = sorted((-3 - 9 * generator.random() for _ in range(TOP_K)), reverse=True)
        as_float32 = struct.unpack(f"{TOP_K}f", struct.pack(f"{TOP_K}f", *values))
        return [
            Token(*word, value) for word, value in zip(generator.sample(vocabulary, TOP_K), as_float32, strict=True)
        ]

    return list(itertools.islice(itertools.cycle([position() for _ in range(min(count, 10_000))]), count))


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def text_of(positions: list[Position]) -> str:
    return "".join(top[0].text for top in positions)


def completion(positions: list[Position], *, alternatives: bool = True) -> str:
    logprobs = {
        "tokens": [top[0].text for top in positions],
        "token_logprobs": [top[0].logprob for top in positions],
        "top_logprobs": [{token.text: token.logprob for token in top} if alternatives else None for top in positions],
        "text_offset": [0, *itertools.accumulate(len(top[0].text) for top in positions[:-1])],
    }
    return compact({"choices": [{"text": text_of(positions), "logprobs": logprobs, "finish_reason": "length"}]})


def chat_entry(top: Position) -> dict[str, Any]:
    records = [{"token": token.text, "logprob": token.logprob, "bytes": list(token.text.encode())} for token in top]
    return records[0] | {"top_logprobs": records}


def chat(positions: list[Position]) -> str:
    logprobs = {"content": [chat_entry(top) for top in positions]}
    return compact({"choices": [{"message": {"content": text_of(positions)}, "logprobs": logprobs}]})


def chat_stream(positions: list[Position]) -> str:
    choices = ({"delta": {"content": top[0].text}, "logprobs": {"content": [chat_entry(top)]}} for top in positions)
    return "".join(f"data: {compact({'choices': [choice]})}\n\n" for choice in choices) + "data: [DONE]\n\n"


def prompt_logprobs(positions: list[Position]) -> str:
    maps = [
        {token.id: {"logprob": token.logprob, "rank": rank, "decoded_token": token.text} for rank, token in ranked}
        for ranked in (enumerate(top, 1) for top in positions)
    ]
    return compact({"choices": [{"text": "", "prompt_logprobs": [None, *maps], "finish_reason": "length"}]})


def sglang(positions: list[Position]) -> str:
    tops = [[[token.logprob, token.id, None] for token in top] for top in positions]
    meta = {"output_token_logprobs": [top[0] for top in tops], "output_top_logprobs": tops}
    return compact({"text": text_of(positions), "meta_info": meta})


def bare(positions: list[Position]) -> str:
    logprobs = {"tokens": ["a"] * len(positions), "token_logprobs": [-1] * len(positions)}
    return compact({"choices": [{"text": "a" * len(positions), "logprobs": logprobs, "finish_reason": "length"}]})


LAYOUTS: dict[str, Callable[[list[Position]], str]] = {
    "completion, top 20": completion,
    "completion, no alternatives": lambda positions: completion(positions, alternatives=False),
    "chat, top 20": chat,
    "chat stream, top 20": chat_stream,
    "prompt_logprobs, top 20": prompt_logprobs,
    "SGLang, top 20": sglang,
    "8 bytes a token": bare,
}


def main() -> None:
    wanted = float(sys.argv[1]) * 2**20 if len(sys.argv) > 1 else 50 * 2**20
    print(f"{'reply':28} {'MB':>4} {'inspect':>16} {'audit':>16}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "reply")
        for name, layout in LAYOUTS.items():
            bytes_a_token = len(layout(random_positions(SAMPLE_TOKENS))) / SAMPLE_TOKENS
            size = path.write_text(layout(random_positions(int(wanted / bytes_a_token)))) / 2**20
            (read, *reading), (verdict, *auditing) = measured("inspect", path), measured("audit", path)
            assert (read, verdict) == (f"{path}:", "PASSED"), (read, verdict)
            cells = [f"{megabytes / size:6.1f}x {seconds:6.2f} s" for seconds, megabytes in (reading, auditing)]
            print(f"{name:28} {size:4.0f} {cells[0]:>16} {cells[1]:>16}", flush=True)


if __name__ == "__main__":
    main()
