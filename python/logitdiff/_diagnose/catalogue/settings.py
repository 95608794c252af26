"""Mistakes in reading `config.json`: each key ignored, flipped, off by one, or at another number.

They are derived from the model's own settings, so they cover what is particular to any family.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ..._settings.keys import Place, Role, role_of
from ..configuration import Configuration
from ..mistakes import Entries, FreeParameter, KnownMistake, NotTried, Scope, format_number

# The first whose pattern is in a key's path gives its kind.
_KINDS = {
    "rope": r"rope|rotary|yarn|nope",
    "activation": r"(^|[._])(act|activation|afn)(_|$)|glu|gelu",
    "routing": r"expert|moe|rout|(?<!index_)top_?k|n_group|gate_log|scoring",
    "norm": r"eps|norm|layernorm|_ln",
    "mask": r"window|layer_types|chunk|causal|sliding|index|is_decoder|bidirectional|attention_(types|layers)",
    "state": r"mamba|conv|time_step|ssm|linear_|recurren",
    "attention-scale": r"att(n|ention)|query|key_mult|qkv?|floor_scale",
    "logits": r"logit|lm_head|output_mult",
    "positions": r"position|alibi",
    "weights": r"bias|tie_",
}
_ACTIVATIONS = ("silu", "gelu", "gelu_pytorch_tanh", "relu")
# Whole numbers under these names are sizes to fit, and not counts.
_FACTORS = re.compile(r"factor|scal|multiplier|beta|base|theta|limit|clip|cap|temperature|max_position|context")
_USUAL_EPSILONS = (1e-5, 1e-6)
_USUAL_BASES = (1e4, 1e6)
# It stands for no cap, where a family's code needs a number.
_NO_LIMIT = 1e9


def key_of(place: Place | None) -> str | None:
    return ".".join(place) if place else None


def only_key(scope: Scope, role: Role) -> str | None:
    """The key that a mistake in the whole model is about, if just one has that role."""
    configuration = scope.configuration
    return key_of(configuration.only_key(role)) if configuration and scope.is_whole_model else None


def derived(scope: Scope, covered: set[str | None]) -> Entries:
    """`covered` are the keys for which the rest of the catalogue tries every value."""
    configuration = scope.configuration
    if configuration is None:
        yield NotTried("each setting", "transformers cannot build the model from a configuration")
        return
    for place, value in configuration.values.items():
        if key_of(place) not in covered:
            yield from _mistakes_in(configuration, place, value, scope)


def _mistakes_in(configuration: Configuration, place: Place, right: Any, scope: Scope) -> Iterator[KnownMistake]:
    key, defaults = ".".join(place), configuration.defaults_of(place)
    kind = next((kind for kind, pattern in _KINDS.items() if re.search(pattern, key)), "scale")
    about: dict[str, Any] = {"kind": kind, "look_at": f"where the port reads {key} from config.json", "setting": key}
    models = f", and the model's is {_spelt(right)}"

    def fixed(wrong: Any) -> KnownMistake:
        edit_model = partial(configuration.set, place=place, value=wrong)
        if wrong is None or wrong == _NO_LIMIT:
            return KnownMistake(does=f"ignores {key}, which is {_spelt(right)}", edit_model=edit_model, **about)
        value = wrong if _is_number(wrong) else None
        return KnownMistake(does=f"takes {key} as {_spelt(wrong)}{models}", edit_model=edit_model, value=value, **about)

    name = place[-1]
    is_a_size = _is_number(right) and right > 0 and (isinstance(right, float) or bool(_FACTORS.search(name)))
    others = _other_values(name, right, is_a_size, scope)
    if is_a_size:
        usual = [own for own in [*defaults, *_usual_sizes(name, right)] if _is_number(own) and own > 0]
        yield KnownMistake(
            does=f"takes {key} as {{value}}{models}",
            edit_model=partial(_set_size, configuration, place),
            parameter=FreeParameter(right, usual, step_factor=2 if role_of(name) is Role.EPSILON else 1.1),
            at_infinity=fixed(_NO_LIMIT) if _NO_LIMIT in others else None,
            **about,
        )
        defaults = [own for own in defaults if own not in usual]

    tried = [right]
    for other_place, wrong in _lists_beside(configuration, place):
        tried.append(wrong)
        yield replace(fixed(wrong), does=f"takes {other_place[-1]} where the model takes {name}")
    for wrong in [*others, *(list(own) if isinstance(own, tuple) else own for own in defaults)]:
        if wrong not in tried:
            tried.append(wrong)
            yield fixed(wrong)


def _lists_beside(configuration: Configuration, place: Place) -> Iterator[tuple[Place, list[Any]]]:
    """Lists that a port could take for this one, as LongRoPE's long factors for its short ones."""
    right = configuration.values[place]
    if isinstance(right, list) and right and all(map(_is_number, right)):
        for other_place, other in configuration.values.items():
            is_alike = isinstance(other, list) and len(other) == len(right) and all(map(_is_number, other))
            if is_alike and other_place[:-1] == place[:-1] and other != right:
                yield other_place, other


def _set_size(configuration: Configuration, place: Place, edits: Any, value: float) -> None:
    configuration.set(edits, place, value)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _usual_sizes(name: str, right: float) -> list[float]:
    role = role_of(name)
    if role in (Role.EPSILON, Role.ROPE_BASE):
        return [right * 10, right / 10, *(_USUAL_EPSILONS if role is Role.EPSILON else _USUAL_BASES)]
    is_a_length = role in (Role.ORIGINAL_CONTEXT, Role.CONTEXT, Role.SPAN)
    # A factor may be left out, or multiply where it should divide.
    return [right * 2, right / 2, *([] if is_a_length or role is Role.SOFT_CAP else [1.0, 1 / right])]


def _other_values(name: str, right: Any, is_a_size: bool, scope: Scope) -> list[Any]:
    role = role_of(name)
    if name == "attention_factor" and right is None:
        return [1.0]
    if isinstance(right, bool):
        return [not right]
    if is_a_size:
        if role is Role.SPAN:
            return [right + 1, right - 1]
        return [_NO_LIMIT] if role in (Role.SOFT_CAP, Role.LIMIT) else [0.0] if "mscale" in name else []
    if type(right) is int and right > 0:
        if role in (Role.WINDOW, Role.SPAN):
            return [right + 1, right - 1, *scope.onsets, right * 2, int(_NO_LIMIT)]
        return [own for own in (right + 1, right - 1, right * 2, right // 2, 1) if own > 0]
    if isinstance(right, str):
        if name in ("rope_type", "type"):
            return ["default", "linear"]
        return list(_ACTIVATIONS) if role is Role.ACTIVATION else [right[-1] + right[:-1]] if "pattern" in name else []
    return _other_lists(right) if isinstance(right, list) and right else []


def _other_lists(right: list[Any]) -> list[list[Any]]:
    """For a list with an item for each layer, of some layers' numbers, or of factors."""
    kinds = [item for place, item in enumerate(right) if item not in right[:place]]
    others = [[right[-1], *right[:-1]], [*right[1:], right[0]]]
    if len(kinds) == 2:
        others.append([kinds[item == kinds[0]] for item in right])
    if len(kinds) <= 3:
        others += [[kind] * len(right) for kind in kinds]
    if all(type(item) is int for item in right) and len(kinds) == len(right):
        others += [[item + step for item in right] for step in (1, -1)]
    elif all(map(_is_number, right)):
        others += [[1.0] * len(right), *([item * factor for item in right] for factor in (0.5, 2, 10, 0.1))]
    return others


def _spelt(value: Any) -> str:
    if _is_number(value):
        return format_number(value)
    text = json.dumps(value)
    return text if len(text) <= 80 else text[:76] + " …]"
