"""Shrinks the widths, the heads and the experts.

Kernels are written for a few sizes of head, so a size that the original states apart from its width is kept, and there
are fewer heads. Sizes that are equal in the original stay equal, since a family's code or an engine's may rely on that.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from .._settings.keys import Role, Settings, first_count, groups_in, is_count, role_of, towers_in

# With two heads of keys, repeating them for the queries differs from tiling them.
_HEADS, _KEY_HEADS = 4, 2
# An indexer sums rectified scores over its heads. With few, many keys would tie at zero.
_INDEX_HEADS = 32
_EXPERTS, _EXPERTS_PER_TOKEN = 8, 2
_GROUPS, _CHOSEN_GROUPS, _EXPERTS_IN_GROUPS, _EXPERTS_PER_TOKEN_IN_GROUPS = 4, 2, 16, 4
_SCAN_GROUPS, _SCAN_HEAD_SIZE, _SCAN_STATE = 2, 64, 128
_LATENT_SIZE = 512


class Heads(Enum):
    """How far the heads shrink, the furthest first. Some families' code works with only the later ones."""

    FEWER_AND_SMALLER = auto()
    FEWER = auto()
    AS_MANY = auto()


@dataclass(frozen=True)
class Scale:
    hidden: int
    mlp: int


# The best first. The blocks of llama.cpp's K-quants hold 256 values, and those of FP8, AWQ and GPTQ 128.
SCALES = (Scale(256, 512), Scale(256, 256), Scale(128, 256), Scale(64, 128))


def shrink_sizes(settings: Settings, text: Settings, scale: Scale, heads: Heads) -> None:
    text_hidden = first_count(text, Role.HIDDEN_SIZE)
    for tower in list(towers_in(settings)):
        resizer = _Resizer(tower, scale, heads if tower is text else Heads.FEWER_AND_SMALLER, text_hidden)
        for _, group in groups_in(tower):
            original = dict(group)
            for key, value in original.items():
                group[key] = resizer.resized(key, value, original)


class _Resizer:
    """Knows one tower's main sizes as they were, and gives each of its settings the new value."""

    def __init__(self, tower: Settings, scale: Scale, heads: Heads, text_hidden: int | None) -> None:
        flat = {key: value for _, group in reversed(list(groups_in(tower))) for key, value in group.items()}
        self._scale, self._text_hidden = scale, text_hidden
        self._keeps_heads = heads is Heads.AS_MANY
        self._hidden = first_count(flat, Role.HIDDEN_SIZE) or text_hidden or scale.hidden
        self._heads = flat.get("num_attention_heads") or first_count(flat, Role.HEADS) or 1
        self._key_heads = flat.get("num_key_value_heads")
        self._head_size = flat.get("head_dim") or flat.get("kv_channels") or self._hidden // self._heads
        self._has_groups = (first_count(flat, Role.EXPERT_GROUPS) or 1) > 1
        self._groups = first_count(flat, Role.EXPERT_GROUPS)
        self._narrowest_mlp = min(_counts(flat, Role.MLP_SIZE), default=0)

        expansion = flat.get("mamba_expand") or flat.get("expand") or 2
        self._scan_width = int(expansion * scale.hidden)
        scan_head_size = first_count(flat, Role.SCAN_HEAD_SIZE) or _SCAN_HEAD_SIZE
        self._scan_head_size = scan_head_size if _SCAN_HEAD_SIZE % scan_head_size == 0 else _SCAN_HEAD_SIZE

        has_latent = first_count(flat, Role.LATENT_SIZE) is not None
        splits_width = self._heads * self._head_size == self._hidden and not has_latent
        self._new_head_size, self._new_heads = self._head_size, _HEADS
        if "expand" in flat and self._heads * self._head_size == expansion * self._hidden and not self._key_heads:
            # In a model with no attention, the plain names are those of the scan.
            self._new_heads = max(self._scan_width // self._head_size, 1)
        elif splits_width and heads is Heads.FEWER_AND_SMALLER:
            self._new_head_size = scale.hidden // _HEADS
        elif splits_width:
            self._new_heads = max(scale.hidden // self._head_size, 1)
        elif _HEADS * self._head_size == scale.hidden:
            # A port that takes the size of a head from the width must not be right by chance.
            self._new_heads = 2 * _HEADS

    def resized(self, key: str, value: Any, group: Settings) -> Any:
        role = role_of(key)
        if self._keeps_heads and role in (Role.HEADS, Role.KEY_HEADS, Role.INDEX_HEADS):
            return value
        if is_count(value):
            return self._count(role, key, value, group)
        if role is Role.ROTARY_SHARE and isinstance(value, float):
            return self._rotary_share(value)
        if not isinstance(value, list) or not value:
            return value
        if key in ("short_factor", "long_factor"):
            length = len(value) * self._new_head_size // self._head_size
            return [value[index * len(value) // length] for index in range(length)]
        if key == "mrope_section":
            sections = [section * self._new_head_size // self._head_size for section in value]
            return [sum(value) * self._new_head_size // self._head_size - sum(sections[1:]), *sections[1:]]
        return [self._count(role, key, item, group) if is_count(item) else item for item in value]

    def _count(self, role: Role, key: str, value: int, group: Settings) -> int:
        match role:
            case Role.HIDDEN_SIZE:
                return self._scale.hidden
            case Role.MLP_SIZE:
                return self._mlp_size(value)
            case Role.WIDTH:
                return self._width(key, value)
            case Role.OTHER if value in (self._hidden, self._text_hidden) and re.search("dim|channels", key):
                return self._scale.hidden
            case Role.LATENT_SIZE:
                return min(value, _LATENT_SIZE)
            case Role.HEADS:
                return self._query_heads(value)
            case Role.KEY_HEADS:
                return self._heads_of_keys(key, value, group)
            case Role.INDEX_HEADS:
                return min(value, _INDEX_HEADS)
            case Role.HEAD_SIZE if value == self._head_size and not key.startswith(("linear", "index")):
                return self._new_head_size
            case Role.ROTARY_SIZE:
                return round(self._rotary_share(value / self._head_size) * self._new_head_size)
            case Role.SCAN_HEADS:
                return self._scan_width // self._scan_head_size
            case Role.SCAN_HEAD_SIZE:
                return self._scan_head_size
            case Role.SCAN_GROUPS:
                return min(value, _SCAN_GROUPS)
            case Role.SCAN_STATE:
                return min(value, _SCAN_STATE)
            case Role.EXPERTS:
                return min(value, _EXPERTS_IN_GROUPS if self._has_groups else _EXPERTS)
            case Role.IDLE_EXPERTS:
                return min(value, _EXPERTS // 2)
            case Role.EXPERTS_PER_TOKEN:
                return min(value, _EXPERTS_PER_TOKEN_IN_GROUPS if self._has_groups else _EXPERTS_PER_TOKEN)
            case Role.EXPERT_GROUPS:
                return min(value, _GROUPS)
            case Role.CHOSEN_GROUPS:
                return min(value, _GROUPS if value == self._groups else _CHOSEN_GROUPS)
        return value

    def _mlp_size(self, value: int) -> int:
        if value in (self._hidden, 2 * self._hidden, 4 * self._hidden):
            return value // self._hidden * self._scale.hidden
        # A dense layer stays wider than an expert, so that a port cannot take one size for the other.
        return self._scale.mlp if value == self._narrowest_mlp else self._scale.mlp + self._scale.hidden

    def _width(self, key: str, value: int) -> int:
        hidden = self._scale.hidden
        if key.endswith("d_ssm"):
            return self._scan_width
        if value in (self._hidden, self._text_hidden):
            return hidden
        if value > self._hidden:
            return 2 * hidden
        return min(value, hidden if key.endswith("rank") else hidden // 2)

    def _query_heads(self, value: int) -> int:
        return self._new_heads if value == self._heads else min(value, 2 * _HEADS)

    def _heads_of_keys(self, key: str, value: int, group: Settings) -> int:
        partners = [key.replace("key_value", "attention"), key.replace("key_heads", "value_heads")]
        queries = next((group[name] for name in partners if name != key and is_count(group.get(name))), self._heads)
        if value == queries:
            return self._query_heads(value)
        has_fewer_than_others = "global" in key and is_count(self._key_heads) and value < self._key_heads
        return 1 if has_fewer_than_others else min(value, _KEY_HEADS, max(self._new_heads // 2, 1))

    def _rotary_share(self, share: float) -> float:
        """RoPE turns pairs, and its kernels take them four at a time."""
        if self._new_head_size == self._head_size:
            return share
        return max(round(share * self._new_head_size / 8), 1) * 8 / self._new_head_size


def _counts(settings: Settings, role: Role) -> list[int]:
    values = [value for key, value in settings.items() if role_of(key) is role]
    return [item for value in values for item in (value if isinstance(value, list) else [value]) if is_count(item)]
