"""The twin's tokens: the original's where it has a tokenizer, and otherwise a small vocabulary."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

from .._settings.keys import Role, Settings, groups_in, is_count, role_of, towers_in
from .lengths import PROMPT_LENGTHS

SMALL_VOCABULARY = 1024
# Each row of the head is as random as any other, so this many logits tell what all would.
JUDGED_LOGITS = 2048
# The small tokenizer has three special tokens and then the bytes. Real ones keep their first ids for such tokens too.
_FIRST_PLAIN_ID = 3 + 256
_MOST_NAMED_IDS = 64


def shrink_vocabulary(settings: Settings) -> None:
    """The tokens that the settings name move to the end of the vocabulary, unless they are among its first three."""
    large_ids = sorted({token for token in named_ids(settings) if token > 2})[:_MOST_NAMED_IDS]
    new_ids = {token: SMALL_VOCABULARY - len(large_ids) + place for place, token in enumerate(large_ids)}
    for group in _all_groups(settings):
        for key, value in group.items():
            if role_of(key) is Role.VOCABULARY and is_count(value):
                group[key] = SMALL_VOCABULARY
            elif role_of(key) is Role.TOKEN_ID and isinstance(value, list):
                group[key] = [new_ids.get(token, token) for token in value if token < 3 or token in new_ids]
            elif role_of(key) is Role.TOKEN_ID and is_count(value):
                group[key] = new_ids.get(value, min(value, SMALL_VOCABULARY - 1))


def named_ids(settings: Settings) -> set[int]:
    ids: set[int] = set()
    for group in _all_groups(settings):
        for key, value in group.items():
            if role_of(key) is Role.TOKEN_ID:
                ids.update(token for token in _as_list(value) if type(token) is int and token >= 0)
    return ids


def draw_prompts(settings: Settings, vocabulary_size: int, seed: int) -> list[list[int]]:
    """Random tokens, but none that the settings name: those may stand for a picture, or be masked as padding."""
    first = _FIRST_PLAIN_ID if vocabulary_size >= SMALL_VOCABULARY else 0
    # Some tokenizers reserve their first thousand ids.
    if vocabulary_size >= 4 * SMALL_VOCABULARY:
        first = SMALL_VOCABULARY
    tokens = sorted(set(range(first, min(first + SMALL_VOCABULARY, vocabulary_size))) - named_ids(settings))
    generator = random.Random(seed)
    return [generator.choices(tokens, k=length) for length in PROMPT_LENGTHS]


def _all_groups(settings: Settings) -> Iterator[Settings]:
    for tower in towers_in(settings):
        yield from (group for _, group in groups_in(tower))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
