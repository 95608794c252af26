"""Times the detokeniser against decoding each of 20 alternatives in context with `tokenizers`.

    python benchmarks/detokenizer.py [MODEL]        after `pip install .`, which builds with optimisation

Every side is called from Python, on one thread, and ends with a Python string for each alternative. `tokenizers` gets
only the last four tokens as context, and is timed with a call for each alternative and with one for each position.
"""

from __future__ import annotations

import json
import os
import random
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import tokenizers
from huggingface_hub import hf_hub_download

import logitdiff

ALTERNATIVES = 20
CONTEXT = 4
COMPARED_LENGTH = 4096
REPEATS = 5

Rows = list[list[int]]


def with_logitdiff(vocabulary: logitdiff.Vocabulary, tokens: list[int], rows: Rows) -> list[list[str]]:
    detokenizer = logitdiff.Detokenizer(vocabulary, tokens[:1])
    return [detokenizer.push(token, row).alternative_texts for token, row in zip(tokens[1:], rows, strict=True)]


def with_tokenizers(decode: Callable[[Rows], list[str]], tokens: list[int], rows: Rows) -> list[list[str]]:
    texts = []
    for position, row in enumerate(rows, 1):
        context = tokens[max(0, position - CONTEXT) : position]
        before, *after = decode([context, *([*context, id] for id in row)])
        texts.append([text[len(before) :] for text in after])
    return texts


def seconds(work: Callable[..., object], *arguments: object) -> float:
    """The least processor time of several runs."""
    return min(timeit.repeat(lambda: work(*arguments), timer=time.process_time, repeat=REPEATS, number=1))


def main() -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    path = hf_hub_download(sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    tokenizer, vocabulary = tokenizers.Tokenizer.from_file(path), logitdiff.Vocabulary.load(path)
    if hasattr(tokenizer, "compile"):  # From version 1.0, which has no `decode_batch`.
        tokenizer = tokenizer.compile()
    prompts = json.loads(
        (Path(__file__).parent.parent / "crates/logitdiff-sources/src/prompts.json").read_text(encoding="utf-8")
    )
    text, rng = [int(id) for id in tokenizer.encode("\n".join(prompts)).ids], random.Random(0)

    def case(length: int) -> tuple[list[int], Rows]:
        rows = [rng.choices(range(len(vocabulary)), k=ALTERNATIVES) for _ in range(length - 1)]
        return (text * (length // len(text) + 1))[:length], rows

    compared = case(COMPARED_LENGTH)
    decoders = {
        "decode": lambda sequences: [tokenizer.decode(ids, skip_special_tokens=False) for ids in sequences],
        "decode_batch": lambda sequences: tokenizer.decode_batch(sequences, skip_special_tokens=False),
    }
    pairs = zip(with_logitdiff(vocabulary, *compared), with_tokenizers(decoders["decode"], *compared), strict=True)
    same = sum(ours == theirs for both in pairs for ours, theirs in zip(*both, strict=True))
    print(f"{same / (len(compared[1]) * ALTERNATIVES):.1%} of texts agree; slicing is wrong at split characters")
    ours = seconds(with_logitdiff, vocabulary, *compared)
    print(f"{COMPARED_LENGTH} tokens: logitdiff {ours * 1e3:.1f} ms")
    for name in filter(lambda name: hasattr(tokenizer, name), decoders):
        theirs = seconds(with_tokenizers, decoders[name], *compared)
        print(f"tokenizers {tokenizers.__version__} {name}: {theirs * 1e3:.1f} ms, {theirs / ours:.1f} times as long")
    for length in (1_000, 10_000, 100_000):
        print(f"{length:>7} tokens: {seconds(with_logitdiff, vocabulary, *case(length)) / length * 1e6:.2f} µs a token")


if __name__ == "__main__":
    main()
