"""Brings each length, cap and epsilon at which a model's behaviour changes within the reach of a twin's prompts."""

from __future__ import annotations

import re

from .._settings.keys import Role, Settings, first_count, groups_in, is_count, role_of

# YaRN leaves alone the pairs that turn `beta_fast` times within the original context. With the usual 32, there are
# such pairs only from 2 * pi * 32 = 201 tokens.
ORIGINAL_CONTEXT = 256
# The first crosses every length. The others stay within the original context, where LongRoPE has other factors.
PROMPT_LENGTHS = (320, 100, 20)

_LONGEST = {
    Role.ORIGINAL_CONTEXT: ORIGINAL_CONTEXT,
    # One key more or less among 32 is loud, and a paged cache has whole blocks in it.
    Role.WINDOW: 32,
    Role.SPAN: 64,
    Role.SPARSE_POOL: 224,
    Role.SPARSE_BLOCK: 16,
    Role.SPARSE_BLOCKS: 4,
    Role.SCAN_CHUNK: 32,
}
# A correct bf16 run picks another key now and then, on a near tie. That is quiet only among many keys.
_SPARSE_KEYS = 160
_LONGEST_PLAIN_CONTEXT = 4096
# Scores that reach a cap of 50 would make attention so sharp that bf16's noise hid everything else.
_HIGHEST_SOFT_CAP = 6.0
# `levels` makes a norm's input small enough for its epsilon to matter. Under this, that would underflow in fp16.
SMALLEST_EPSILON = 1e-6


def shrink_lengths(text: Settings) -> None:
    groups = [group for _, group in groups_in(text)]
    original_context = next(filter(None, (first_count(group, Role.ORIGINAL_CONTEXT) for group in groups)), None)
    idle_windows = _idle_windows(text)
    is_dynamic = any("dynamic" in (group.get("rope_type"), group.get("type")) for group in groups)
    for group in groups:
        for key, value in group.items():
            role = role_of(key)
            if role in _LONGEST and is_count(value) and key not in idle_windows:
                group[key] = min(value, _LONGEST[role])
            elif role is Role.SPARSE_KEYS and is_count(value):
                group[key] = min(value, _SPARSE_KEYS // _tokens_per_key(text))
            elif role is Role.CONTEXT and is_count(value):
                group[key] = ORIGINAL_CONTEXT if is_dynamic else _context(value, original_context)
            elif role is Role.SOFT_CAP and type(value) in (int, float) and value > _HIGHEST_SOFT_CAP:
                group[key] = _soft_cap(key)
            elif role is Role.EPSILON and re.search("norm_eps|^eps", key) and isinstance(value, float) and value > 0:
                group[key] = max(value, SMALLEST_EPSILON)


def _idle_windows(text: Settings) -> set[str]:
    """Some models turn their one window off by making it longer than any text, and an engine is right to ignore it."""
    window, context = text.get("sliding_window"), text.get("max_position_embeddings")
    has_kinds_of_layer = len(set(text.get("layer_types") or [])) > 1 or text.get("sliding_window_pattern")
    is_idle = is_count(window) and is_count(context) and window > context and not has_kinds_of_layer
    return {"sliding_window"} if is_idle else set()


def _context(context: int, original_context: int | None) -> int:
    """Some scalings take their factor from the ratio of the two. Engines refuse a prompt that is longer than this."""
    if original_context is None:
        return max(min(context, _LONGEST_PLAIN_CONTEXT), 2 * ORIGINAL_CONTEXT)
    return max(context * min(ORIGINAL_CONTEXT, original_context) // original_context, 2 * ORIGINAL_CONTEXT)


def _tokens_per_key(text: Settings) -> int:
    """Where attention picks among compressed keys, each stands for several tokens."""
    rates = text.get("compress_rates") or text.get("compress_ratios") or []
    return min(filter(is_count, rates.values() if isinstance(rates, dict) else rates), default=1)


def _soft_cap(key: str) -> float:
    """Attention's cap differs from the others, so that a port cannot take one for the other."""
    return _HIGHEST_SOFT_CAP - 2 if "att" in key else _HIGHEST_SOFT_CAP
