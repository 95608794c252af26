"""The lengths past which a model works in another way, and a prompt that passes them all.

A window hides nothing in a sequence that is shorter than it. So a port that has lost the window passes on such a one.
"""

from __future__ import annotations

import random
import re
from typing import Any

from ._model_kinds import longest_sequence

# Windows, chunks, the keys that a sparse attention keeps, and the step of Llama 4's scale on queries.
_SPANS = re.compile(r".*window(_size|_len)?|attention_chunk_size|local_attention|index_topk|floor_scale")
_TOKENS_PAST_THE_LAST = 128
# The long prompt is made of pieces of the others, in an order that does not repeat.
_TOKENS_OF_A_PIECE = 40


def lengths_of(config: Any) -> dict[str, int]:
    """By the keys that state them."""
    config, context = config.get_text_config(), longest_sequence(config)
    lengths = {}
    for key, value in vars(config).items():
        if _SPANS.fullmatch(key) and type(value) is int and (context is None or value < context):
            lengths[key] = value
    layer_types = set(getattr(config, "layer_types", None) or ())
    if getattr(config, "use_sliding_window", True) is False or layer_types == {"full_attention"}:
        lengths.pop("sliding_window", None)

    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    for settings in (rope, *rope.values()):
        kind = settings.get("rope_type", settings.get("type")) if isinstance(settings, dict) else None
        if kind == "dynamic" and context:
            lengths["max_position_embeddings"] = context
        elif kind not in (None, "default"):
            key = "original_max_position_embeddings"
            if original := settings.get(key) or getattr(config, key, None):
                lengths[key] = int(original)
    return lengths


def unreached_lengths(config: Any, longest: int) -> str | None:
    """As in "sliding_window of 4,096"."""
    unreached = [f"{key} of {length:,}" for key, length in lengths_of(config).items() if length >= longest]
    return " or ".join(unreached) or None


def long_prompt(config: Any, prompts: list[list[int]]) -> list[int] | None:
    """None where `prompts` pass every length already."""
    last = max(lengths_of(config).values(), default=0)
    if last < max(map(len, prompts)):
        return None
    # A prompt's first token may be a BOS.
    pieces = [own[start:][:_TOKENS_OF_A_PIECE] for own in prompts for start in range(1, len(own), _TOKENS_OF_A_PIECE)]
    tokens, order = prompts[0][:1], random.Random(0)
    while len(tokens) < last + _TOKENS_PAST_THE_LAST:
        tokens += order.choice(pieces)
    return tokens[: last + _TOKENS_PAST_THE_LAST]
