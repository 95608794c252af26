"""The small mistake that a port might make in each setting of a configuration.

They are derived from a setting's name and value, so any family has them. This file builds and runs no model.
"""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .keys import Place, Role, Settings, at, groups_in, role_of

# These cannot change the logits of a forward pass over text, whatever their values.
_WITHOUT_EFFECT = re.compile(
    "|".join(
        [
            # Names and bookkeeping.
            r"^_|^(model_type|architectures|transformers_version|id2label|label2id|problem_type|is_encoder_decoder)$",
            # What is returned or kept.
            r"^(output_(attentions|hidden_states|router_logits)|return_.*|use_cache|num_logits_to_keep)$",
            # Training, and the heads of other tasks.
            r"drop|jitter|loss|^(summary|classifier)_|^seq_aux$|_bp_",
            # The values that training starts from.
            r"(^|_)init(ializer)?(_|$)|^rescale_prenorm|^time_step_(min|max|floor|scale)$|_(dt|a_log)_(min|max)$|_std",
            # Another way to compute the same function.
            r"dtype$|fp32|float32|upcast|kernel(s)?$(?<!conv_kernel)|^chunk_size_|^pretraining_tp$|^slow_but_exact$",
            r"^use_(mambapy|associative_scan|mem_eff_path)$|_overlap$",
            # Text has one position on all the axes that a picture has several on.
            r"^mrope_",
        ]
    )
)
# A port that gets one of these wrong fails to load the weights.
_SHAPES = {
    Role.VOCABULARY,
    Role.DRAFT_LAYERS,
    Role.DEPTH,
    Role.EXPERTS,
    Role.IDLE_EXPERTS,
    Role.SCAN_HEADS,
    Role.SCAN_HEAD_SIZE,
    Role.SCAN_GROUPS,
    Role.SCAN_STATE,
    Role.INDEX_HEADS,
    Role.KEY_HEADS,
    Role.HEADS,
    Role.HIDDEN_SIZE,
    Role.MLP_SIZE,
    Role.LATENT_SIZE,
    Role.WIDTH,
}
TIE = "tie_word_embeddings"
# These scalings of RoPE are computed from the context's length. Otherwise that is only a limit.
_SCALINGS_BY_CONTEXT = ("dynamic", "longrope")
_NO_LIMIT = 1e9


@dataclass(frozen=True)
class SettingMistake:
    place: Place
    # Such as "is off by one", to follow the setting's name.
    description: str
    value: Any

    @property
    def setting(self) -> str:
        """The key of `config.json`, with dots for a nested one."""
        return ".".join(self.place)

    def made_in(self, settings: Settings) -> Settings:
        mistaken = copy.deepcopy(settings)
        at(mistaken, self.place[:-1])[self.place[-1]] = self.value
        return mistaken


def mistakes_in(settings: Settings, text: Place, defaults: Settings) -> Iterator[SettingMistake]:
    """One for each setting of the decoder of text, which lies at the place `text`, that is on and may have an effect.

    `defaults` are those of its class, which a port that ignores a key is likely to have. Some of the mistakes may turn
    out to give a model that the weights do not fit.
    """
    for place, value in settings_that_matter(settings, text):
        default = defaults.get(place[-1]) if place[:-1] == text else None
        if (wrong := _wrong_value(place[-1], value, default)) and wrong[1] != value:
            yield SettingMistake(place, *wrong)


def settings_that_matter(settings: Settings, text: Place) -> Iterator[tuple[Place, Any]]:
    """Those of the decoder of text that a port could get wrong and still load the weights, with their values."""
    groups = list(groups_in(at(settings, text), text))
    if text and TIE in settings:
        # In a model with a tower, the head belongs to the whole.
        groups = [(place, {key: group[key] for key in group if key != TIE}) for place, group in groups]
        groups.append(((), {TIE: settings[TIE]}))
    is_context_used = any(_kind_of_rope(group) in _SCALINGS_BY_CONTEXT for _, group in groups)
    for place, group in groups:
        for key, value in group.items():
            role = role_of(key)
            is_only_a_limit = role is Role.CONTEXT and not is_context_used
            has_no_effect = role in (Role.TOKEN_ID, Role.SCAN_CHUNK) or _WITHOUT_EFFECT.search(key) or is_only_a_limit
            if has_no_effect or role in _SHAPES or {"id2label", "label2id"} & set(place):
                continue
            if key == "type" and "rope_type" in group:
                # The older spelling of the same setting.
                continue
            yield (*place, key), value


def _kind_of_rope(group: Settings) -> Any:
    return group.get("rope_type", group.get("type"))


def _wrong_value(key: str, value: Any, default: Any) -> tuple[str, Any] | None:
    """The mistake in words, and the value that it gives the setting."""
    if isinstance(value, bool):
        return "is flipped", not value
    if isinstance(value, int | float):
        return _wrong_number(key, value, default)
    if isinstance(value, str):
        return _wrong_name(key, value, default)
    if isinstance(value, list) and value:
        return _wrong_list(key, value)
    return None


def _wrong_number(key: str, value: float, default: Any) -> tuple[str, float] | None:
    role = role_of(key)
    if value == 0:
        return None
    if role in (Role.EPSILON, Role.ROPE_BASE):
        return "is ten times too large", value * 10
    if role in (Role.SOFT_CAP, Role.LIMIT):
        return "is ignored", type(value)(math.copysign(_NO_LIMIT, value))
    if role is Role.HEAD_SIZE and "scalar" not in key:
        return None
    if role in (Role.EXPERTS_PER_TOKEN, Role.CHOSEN_GROUPS) and value > 1:
        return "is off by one", value - 1
    if role is Role.EXPERT_GROUPS:
        return ("is halved", value // 2) if value > 1 else None
    if role in (Role.ORIGINAL_CONTEXT, Role.CONTEXT):
        return "is doubled", value * 2
    if role is Role.ROTARY_SIZE:
        return "is halved", value // 2
    is_factor = isinstance(value, float) or re.search("factor|scal|multiplier|beta|base", key)
    if not is_factor:
        return "is off by one", value + 1
    if isinstance(default, int | float) and default != value:
        return "is ignored", default
    if value != 1 and re.search("factor|scale$|scaling$|multiplier", key) and role is not Role.SPAN:
        return "is ignored", type(value)(1)
    if isinstance(value, float):
        return "is halved", value / 2
    return ("is halved", value // 2) if value > 1 else ("is doubled", value * 2)


def _wrong_name(key: str, value: str, default: Any) -> tuple[str, str] | None:
    if isinstance(default, str) and default != value:
        return "is ignored", default
    if key in ("rope_type", "type"):
        return "is ignored", "default"
    if role_of(key) is Role.ACTIVATION:
        other = "silu" if "gelu" in value else "gelu"
        return f"is {other}", other
    if "pattern" in key:
        return "is off by one layer", value[-1] + value[:-1]
    return None


def _wrong_list(key: str, value: list[Any]) -> tuple[str, list[Any]] | None:
    if re.search("(factor|multipliers)$", key):
        return ("is ignored", [1.0] * len(value)) if set(value) != {1} else ("is halved", [0.5] * len(value))
    if role_of(key) is Role.ROPE_BASE:
        return "is ten times too large", [item * 10 for item in value]
    if role_of(key) is Role.LIMIT:
        return None
    if all(type(item) is int for item in value) and len(set(value)) == len(value):
        return "is off by one layer", [item + 1 for item in value]
    return "is off by one layer", [value[-1], *value[:-1]]
