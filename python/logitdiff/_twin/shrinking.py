"""Finds the settings of the largest twin that fits."""

from __future__ import annotations

import copy
from collections.abc import Iterator

from .._errors import refusal
from .._settings.family import Family
from .._settings.keys import Place, Role, Settings, at, is_count, role_of
from .lengths import shrink_lengths
from .sizes import SCALES, Heads, shrink_sizes
from .vocabulary import SMALL_VOCABULARY, shrink_vocabulary

# The whole folder stays under 300 MB, with room for the files' headers.
_MOST_BYTES = 295_000_000
# Beside its tokens' embeddings, a twin needs no more weights than this. More only make it slow.
_MOST_OTHER_WEIGHTS = 50_000_000
_BYTES_PER_WEIGHT = 2
_NARROWEST = 32
# Halving a size is worth it if that saves this share of the weights.
_LEAST_SAVING = 0.1


def shrink(family: Family, settings: Settings, tokenizer_bytes: int | None, heads: Heads) -> Settings:
    """`settings` have few layers already. Without `tokenizer_bytes`, the twin gets the small vocabulary."""
    settings = copy.deepcopy(settings)
    shrink_lengths(at(settings, family.text))
    if tokenizer_bytes is None:
        shrink_vocabulary(settings)
        # In a model with a tower, some engines look for it at the top, and assume the original's if it is not there.
        settings.setdefault("vocab_size", SMALL_VOCABULARY)
    most_weights = (_MOST_BYTES - (tokenizer_bytes or 0)) // _BYTES_PER_WEIGHT
    for scale in SCALES:
        small = copy.deepcopy(settings)
        shrink_sizes(small, at(small, family.text), scale, heads)
        vocabulary_weights = 2 * at(small, family.text).get("vocab_size", 0) * scale.hidden
        _halve_other_sizes(family, small, min(most_weights, vocabulary_weights + _MOST_OTHER_WEIGHTS))
        weights = _weights(family, small)
        if weights <= most_weights:
            return small
    raise refusal(
        f"its smallest twin would take {weights * _BYTES_PER_WEIGHT / 1e6:.0f} MB, and the most is 300 MB",
        "Give a folder with only its config.json, for a twin with a small vocabulary.",
    )


def _halve_other_sizes(family: Family, settings: Settings, most_weights: int) -> None:
    """A size with a name that no role covers is found by what it does: the model is smaller with half of it."""
    weights = _weights(family, settings)
    for place in _other_sizes(settings):
        group, key = at(settings, place[:-1]), place[-1]
        while weights > most_weights and group[key] >= 2 * _NARROWEST:
            size = group[key]
            group[key] = size // 2 // _NARROWEST * _NARROWEST
            try:
                fewer = _weights(family, settings)
            except Exception:
                # The family's own checks refuse that size.
                fewer = weights
            if fewer > (1 - _LEAST_SAVING) * weights:
                group[key] = size
                break
            weights = fewer


def _other_sizes(settings: Settings, place: Place = ()) -> Iterator[Place]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _other_sizes(value, (*place, key))
        elif is_count(value) and role_of(key) is Role.OTHER:
            yield (*place, key)


def _weights(family: Family, settings: Settings) -> int:
    model = family.outline(settings)
    stored = {id(tensor): tensor for tensor in model.state_dict(keep_vars=True).values()}
    return sum(tensor.numel() for tensor in stored.values())
