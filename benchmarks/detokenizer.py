"""Times the detokeniser against decoding each of 20 alternatives in context with `tokenizers`.

    python benchmarks/detokenizer.py [MODEL]        after `pip install .`, which builds with optimisation

Every side is called from Python, on one thread, and ends with a Python string for each alternative. `tokenizers` gets
its best case: only the last four tokens as context, and all of a position's sequences in one call.
"""

from __future__ import annotations

import json
import os
import random
import sys
import time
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


def with_tokenizers(tokenizer: tokenizers.Tokenizer, tokens: list[int], rows: Rows) -> list[list[str]]:
    texts = []
    for position, row in enumerate(rows, 1):
        context = tokens[max(0, position - CONTEXT) : position]
        before, *after = tokenizer.decode_batch([context, *([*context, id] for id in row)], skip_special_tokens=False)
        texts.append([text[len(before) :] for text in after])
    return texts


def seconds(work: Callable[..., object], *arguments: object) -> float:
    """The least processor time of several runs."""
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    path = hf_hub_download(sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    tokenizer, vocabulary = tokenizers.Tokenizer.from_file(path), logitdiff.Vocabulary.load(path)
    prompts = json.loads((Path(logitdiff.__file__).parent / "_prompts.json").read_text(encoding="utf-8"))
    text, rng = tokenizer.encode("\n".join(prompts)).ids, random.Random(0)

    def case(length: int) -> tuple[list[int], Rows]:
        rows = [rng.choices(range(len(vocabulary)), k=ALTERNATIVES) for _ in range(length - 1)]
        return (text * (length // len(text) + 1))[:length], rows

    compared = case(COMPARED_LENGTH)
    pairs = zip(with_logitdiff(vocabulary, *compared), with_tokenizers(tokenizer, *compared), strict=True)
    same = sum(ours == theirs for both in pairs for ours, theirs in zip(*both, strict=True))
    ours, theirs = seconds(with_logitdiff, vocabulary, *compared), seconds(with_tokenizers, tokenizer, *compared)
    print(f"{COMPARED_LENGTH} tokens: logitdiff {ours * 1e3:.1f} ms, tokenizers {theirs * 1e3:.1f} ms")
    print(f"{theirs / ours:.1f} times as fast as tokenizers {tokenizers.__version__}")
    print(f"{same / (len(compared[1]) * ALTERNATIVES):.1%} of texts agree; the slices are wrong at split characters")
    for length in (1_000, 10_000, 100_000):
        print(f"{length:>7} tokens: {seconds(with_logitdiff, vocabulary, *case(length)) / length * 1e6:.2f} µs a token")


if __name__ == "__main__":
    main()
