"""The detokeniser on real tokenizers, with their own decoding as the oracle."""

from __future__ import annotations

import random
from functools import cache
from itertools import accumulate, pairwise

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from logitdiff import Detokenizer, InputError, TokenEntry, Vocabulary
from real_tokenizers import KINDS, ON_THE_HUB, mistral, tokenizer

WORDS = [
    *["the", "Carol", "has", "don't", "2000", "playing", "unbelievably", "naïve", "Straße", ".", ",", "?", "##"],
    *["привет", "你好", "空が青い", "नमस्ते", "مرحبا", "🦙", "\U0001f469\u200d\U0001f52c", "\U0001d518"],
    *[" ", "  ", "\n", "\n\n", "\t", "\r\n", "▁", "Ġ", "\ufffd", "\x00"],
]
CASES = 200

each_kind = pytest.mark.parametrize("kind", KINDS)
each_setting = pytest.mark.parametrize("skip", [False, True])


@cache
def vocabulary(kind: str) -> Vocabulary:
    if kind in ON_THE_HUB:
        return Vocabulary.load(hf_hub_download(ON_THE_HUB[kind], "tokenizer.json"))
    return Vocabulary.from_json(tokenizer(kind).to_str())


def valid_tokens(kind: str, rng: random.Random) -> list[int]:
    specials = [token.content for token in tokenizer(kind).get_added_tokens_decoder().values()][:3]
    text = "".join(word + rng.choice(["", " "]) for word in rng.choices(WORDS + specials, k=rng.randint(1, 15)))
    return tokenizer(kind).encode(text + "a").ids


def read(kind: str, tokens: list[int], rows: list[list[int]], skip: bool = False) -> list[TokenEntry]:
    detokenizer = Detokenizer(vocabulary(kind), tokens[:1], skip_special_tokens=skip)
    return detokenizer.context + detokenizer.extend(tokens[1:], rows)


def joined(kind: str, tokens: list[int], skip: bool = False) -> str:
    detokenizer = Detokenizer(vocabulary(kind), tokens, skip_special_tokens=skip)
    return "".join(entry.text for entry in detokenizer.context) + detokenizer.remainder


def random_case(kind: str, rng: random.Random) -> tuple[list[int], list[list[int]]]:
    """Text with stray tokens in it, and alternatives of which half are its own tokens."""
    size = len(vocabulary(kind))
    tokens = [rng.randrange(min(size, 400)) if rng.random() < 0.2 else token for token in valid_tokens(kind, rng)]
    return tokens, [rng.choices(tokens, k=3) + rng.choices(range(size), k=3) for _ in tokens[1:]]


@each_kind
@each_setting
def test_text_is_the_tokenizers_own_decoding(kind: str, skip: bool) -> None:
    rng = random.Random(0)
    for _ in range(CASES):
        tokens = valid_tokens(kind, rng)
        entries = read(kind, tokens, [[] for _ in tokens[1:]], skip)
        text = tokenizer(kind).decode(tokens, skip_special_tokens=skip)
        assert "".join(entry.text for entry in entries) == text
        assert b"".join(entry.bytes for entry in entries) == text.encode()
        assert [entry.offset for entry in entries] == [0, *accumulate(len(entry.text) for entry in entries[:-1])]


@each_kind
def test_every_id_reads_as_the_tokenizer_has_it_first_and_later(kind: str) -> None:
    word = tokenizer(kind).token_to_id("a")
    sequences = [tokens for id in range(len(vocabulary(kind))) for tokens in ([id], [word, id])]
    assert [joined(kind, tokens) for tokens in sequences] == tokenizer(kind).decode_batch(sequences, False)


def test_text_is_sentencepieces_own_decoding() -> None:
    rng = random.Random(1)
    for _ in range(CASES):
        tokens = mistral().encode("".join(rng.choices(WORDS, k=12)), add_bos=True)
        assert joined("byte-fallback", tokens, skip=True) == mistral().decode(tokens)


@each_kind
@each_setting
def test_chunking_changes_nothing(kind: str, skip: bool) -> None:
    rng = random.Random(2)
    for _ in range(CASES):
        tokens, rows = random_case(kind, rng)
        detokenizer = Detokenizer(vocabulary(kind), tokens[:1], skip_special_tokens=skip)
        cuts = [0, *sorted(rng.choices(range(len(tokens)), k=rng.randint(0, len(tokens)))), len(rows)]
        chunks = [detokenizer.extend(tokens[1:][start:end], rows[start:end]) for start, end in pairwise(cuts)]
        assert detokenizer.context + [entry for chunk in chunks for entry in chunk] == read(kind, tokens, rows, skip)


@each_kind
def test_the_order_and_choice_of_alternatives_change_nothing(kind: str) -> None:
    rng = random.Random(3)
    for _ in range(CASES):
        tokens, rows = random_case(kind, rng)
        others = [rng.sample(row, rng.randint(0, len(row))) for row in rows]
        pairs = zip(read(kind, tokens, rows)[1:], read(kind, tokens, others)[1:], rows, others, strict=True)
        for whole, part, row, other in pairs:
            assert (part.text, part.bytes, part.offset) == (whole.text, whole.bytes, whole.offset)
            assert part.alternative_texts == [whole.alternative_texts[row.index(id)] for id in other]


@each_kind
def test_an_alternative_is_what_the_tokenizer_adds_in_that_context(kind: str) -> None:
    rng, checked = random.Random(4), 0
    for _ in range(CASES // 4):
        tokens = valid_tokens(kind, rng)
        rows = [rng.choices(tokens, k=3) for _ in tokens[1:]]
        entries = read(kind, tokens, rows)
        for position, row in enumerate(rows, 1):
            before = "".join(entry.text for entry in entries[:position])
            for id, text in zip(row, entries[position].alternative_texts, strict=True):
                expected = tokenizer(kind).decode([*tokens[:position], id], skip_special_tokens=False)
                if "\ufffd" not in expected:
                    assert before + text == expected
                    checked += 1
    assert checked > CASES


def test_an_alternative_that_is_a_neighbouring_token() -> None:
    tokens = mistral().encode("\n1. Carol has 2000 books in her", add_bos=True)
    neighbours = [[tokens[index - 1], tokens[(index + 1) % len(tokens)]] for index in range(1, len(tokens))]
    texts = [entry.text for entry in read("byte-fallback", tokens, neighbours, skip=True)]
    assert texts == ["", "", "\n", "1", ".", " Carol", " has", " ", "2", "0", "0", "0", " books", " in", " her"]


def test_a_chunk_that_is_refused_leaves_the_state_alone() -> None:
    detokenizer = Detokenizer(Vocabulary.from_token_bytes([b"a", b"\xe4\xbd", b"\xa0"]), [0])
    with pytest.raises(InputError, match="first token has no row"):
        detokenizer.extend([0, 1, 2], [[], []])
    with pytest.raises(InputError, match="token id 7"):
        detokenizer.extend([1, 7], [[], []])
    entries = detokenizer.extend(np.array([1, 2]), np.array([[0], [0]]))
    assert [(entry.text, entry.alternative_texts) for entry in entries] == [("", ["a"]), ("你", ["\ufffda"])]
