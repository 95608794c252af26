"""Keeps the fewest layers that still hold every kind.

What a layer is depends on settings in many ways: a list, a pattern, a period, a count from either end. So the kinds are
read off the model itself, and each choice of layers is built again to see whether they are still of those kinds.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from typing import Any

from .._hooks import find_blocks
from .._settings.family import Family
from .._settings.keys import Role, Settings, at, groups_in, is_count, role_of, towers_in

_FEWEST_LAYERS = 3
_TOWER_LAYERS = 2
# Engines hard-code periods, such as Gemma's five windows to one full layer, so the first layers as they stand are the
# best choice. Past this many, they add more noise than that is worth.
_LONGEST_PREFIX = 8
# A property with more values than this over the layers is a layer's number, or follows from it.
_MOST_VALUES = 4
# A list for each layer may go on for the layers that predict further tokens.
_MOST_DRAFT_LAYERS = 3
_ATTRIBUTE = "attribute "
_LISTS_LAYERS = re.compile(r"layer|idx|index|indices")

# A layer's kind: the shapes of its weights, and the plain attributes of its modules.
Kind = frozenset[tuple[str, str]]


def with_fewer_layers(family: Family, settings: Settings) -> tuple[Settings, list[int]]:
    """Also returns which of the original's layers are kept."""
    properties = _properties_of_layers(family.outline(settings))
    telling = _telling_properties(properties)
    kinds, depth = _kinds(properties, telling), len(properties)
    nearest = None
    for kept in _choices(kinds):
        fewer = copy.deepcopy(settings)
        keep_layers(at(fewer, family.text), kept, depth)
        _cut_towers(fewer, at(fewer, family.text))
        try:
            built = _kinds(_properties_of_layers(family.outline(fewer)), telling)
        except Exception:
            # The family's own checks refuse this choice.
            continue
        wanted = [kinds[layer] for layer in kept]
        if built == wanted:
            return fewer, kept
        # Where layers share a block that has a part for each of them, no smaller model has just the same weights.
        if nearest is None and list(map(built.index, built)) == list(map(wanted.index, wanted)):
            nearest = fewer, kept
        if nearest and len(kept) > _LONGEST_PREFIX:
            break
    return nearest or (settings, list(range(depth)))


def _properties_of_layers(model: Any) -> list[dict[str, str]]:
    layers = []
    for block in find_blocks(model):
        properties = {name: str(weight.shape) for name, weight in block.named_parameters()}
        for path, module in block.named_modules():
            properties[path] = type(module).__name__
            for name, value in vars(module).items():
                if isinstance(value, bool | int | float | str | None) and not re.search("^_|idx|index$", name):
                    properties[f"{_ATTRIBUTE}{path}.{name}"] = repr(value)
        layers.append(properties)
    return layers


def _telling_properties(layers: list[dict[str, str]]) -> set[str]:
    """Those that differ between layers, but are not a layer's own number."""
    telling = set()
    for name in set().union(*layers):
        values = [layer[name] for layer in layers if name in layer]
        # An attribute that is the same wherever it is, such as the number of layers, says no more than its module does.
        is_in_some_layers = len(values) < len(layers) and not name.startswith(_ATTRIBUTE)
        if is_in_some_layers or 1 < len(set(values)) <= _MOST_VALUES:
            telling.add(name)
    return telling


def _kinds(layers: list[dict[str, str]], telling: set[str]) -> list[Kind]:
    return [frozenset(item for item in layer.items() if item[0] in telling) for layer in layers]


def _choices(kinds: list[Kind]) -> Iterator[list[int]]:
    """The best first."""
    depth = len(kinds)
    firsts = sorted(kinds.index(kind) for kind in set(kinds))
    shortest = min(max(firsts[-1] + 1, _FEWEST_LAYERS), depth)
    prefixes = [list(range(length)) for length in range(shortest, depth + 1)]
    yield from (prefix for prefix in prefixes if len(prefix) <= _LONGEST_PREFIX)
    yield sorted({*firsts, *range(min(_FEWEST_LAYERS - len(firsts) + 1, depth))})
    yield sorted({*firsts, depth - 1})
    yield from (prefix for prefix in prefixes if len(prefix) > _LONGEST_PREFIX)


def _cut_towers(settings: Settings, text: Settings) -> None:
    for tower in towers_in(settings):
        depths = [value for key, value in tower.items() if role_of(key) is Role.DEPTH and is_count(value)]
        if tower is not text and depths and depths[0] > _TOWER_LAYERS:
            keep_layers(tower, list(range(_TOWER_LAYERS)), depths[0])


def keep_layers(settings: Settings, kept: list[int], depth: int) -> None:
    """Rewrites each setting that counts or lists layers, for a model that has only those in `kept`."""
    for _, group in groups_in(settings):
        lists = [value for key, value in group.items() if _lists_layers(key, value, depth)]
        first_number = 1 if any(depth in layers for layers in lists) else 0
        for key, value in group.items():
            if _lists_layers(key, value, depth):
                group[key] = [new + first_number for new, old in enumerate(kept) if old + first_number in value]
            else:
                group[key] = _for_kept_layers(key, value, kept, depth)


def _lists_layers(key: str, value: Any, depth: int) -> bool:
    """Whether it holds the numbers of some layers, and not a value for each."""
    if not (isinstance(value, list) and _LISTS_LAYERS.search(key) and all(type(item) is int for item in value)):
        return False
    return len(set(value)) == len(value) and all(0 <= item <= depth for item in value)


def _for_kept_layers(key: str, value: Any, kept: list[int], depth: int) -> Any:
    if is_count(value):
        return _count_for_kept_layers(role_of(key), value, kept, depth)
    if key == "per_layer_config" and value:
        by_layer = {int(layer): own for layer, own in value.items()}
        return {str(new): by_layer[old] for new, old in enumerate(kept) if old in by_layer}
    if key == "attention_types" and value:
        # GPT-Neo's list of patterns, each with its number of repeats.
        layers = [kind for pattern, repeats in value for kind in pattern * repeats]
        return [[[layers[layer] for layer in kept], 1]]
    if isinstance(value, str) and "pattern" in key and len(value) == depth:
        return "".join(value[layer] for layer in kept)
    if _has_value_for_each_layer(key, value, depth):
        chosen = [value[layer] for layer in kept]
        names_layers = "source" in key and all(item in kept for item in chosen)
        return [kept.index(item) for item in chosen] if names_layers else chosen
    return value


def _has_value_for_each_layer(key: str, value: Any, depth: int) -> bool:
    is_of_another_kind = role_of(key) is Role.TOKEN_ID or re.search("architectures|_factor$|_section$", key)
    return isinstance(value, list) and not is_of_another_kind and 0 <= len(value) - depth <= _MOST_DRAFT_LAYERS


def _count_for_kept_layers(role: Role, count: int, kept: list[int], depth: int) -> int:
    match role:
        case Role.DEPTH:
            # Some families count each half of a block as a layer too.
            return count // depth * len(kept) if count % depth == 0 else min(count, len(kept))
        case Role.DRAFT_LAYERS:
            return 0
        case Role.FIRST_LAYERS:
            return sum(layer < count for layer in kept)
        case Role.LAST_LAYERS:
            return sum(layer >= depth - count for layer in kept)
        case Role.LAST_LAYER_INDEX:
            return sum(layer <= count for layer in kept) - 1
    return count
