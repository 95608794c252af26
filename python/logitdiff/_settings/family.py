"""A model's classes in transformers, and its settings both as they are spelt and as they take effect."""

from __future__ import annotations

import copy
import dataclasses
import json
from typing import Any

import torch

from .keys import Place, Role, Settings, is_tower, role_of

_ROPE_GROUPS = ("rope_parameters", "rope_scaling")


class Family:
    """Builds models like the one whose `config.json` holds `spelt`.

    A file may leave out whatever is its class's default. `settings` has those too, since they must shrink like any
    other. The methods take such complete settings, and `spell` leaves out again what has not changed.
    """

    def __init__(self, spelt: Settings, config_class: Any, model_class: Any) -> None:
        self.config_class, self.model_class = config_class, model_class
        self._spelt = spelt
        config = _parsed(config_class, spelt)
        self.settings = _completed(spelt, config)
        # Where the settings of the decoder of text are. In a model of text alone, that is the top.
        self.text: Place = _place_of(config.get_text_config(decoder=True), config) or ()
        if self.text and self.text[0] not in spelt and is_tower(spelt):
            # An older file spells them at the top even so, and transformers moves them.
            del self.settings[self.text[0]]
            self.text = ()

    def spell(self, settings: Settings) -> Settings:
        """What `config.json` holds for these settings."""
        return _without_defaults(settings, self.settings, self._spelt)

    def config(self, settings: Settings) -> Any:
        return _parsed(self.config_class, self.spell(settings))

    def outline(self, settings: Settings) -> Any:
        """The model without weights, which takes no memory at any size."""
        with torch.device("meta"):
            return self.model_class(self.config(settings))


def _parsed(config_class: Any, spelt: Settings) -> Any:
    """As if from a file, in which transformers writes infinity as `{"__float__": "Infinity"}`."""

    def number_or_dict(value: Settings) -> Any:
        return float(value["__float__"]) if value.keys() == {"__float__"} else value

    return config_class.from_dict(json.loads(json.dumps(spelt), object_hook=number_or_dict))


def _completed(spelt: Settings, config: Any) -> Settings:
    settings = copy.deepcopy(spelt)
    has_value = {*spelt, *(config.attribute_map.get(key) for key in spelt)}
    for field in dataclasses.fields(config):
        # A default of None mostly stands for a value that follows from other settings, and must go on following them.
        if field.name not in has_value and isinstance(field.default, bool | int | float | str | tuple):
            value = vars(config).get(field.name, field.default)
            settings[field.name] = list(value) if isinstance(value, tuple) else copy.deepcopy(value)
    for name in config.sub_configs:
        if dataclasses.is_dataclass(part := getattr(config, name, None)):
            settings[name] = _completed(spelt.get(name) or {}, part)
    return settings | _unspelt_rope(spelt, vars(config).get("rope_parameters"))


def _unspelt_rope(spelt: Settings, rope: Settings | None) -> Settings:
    groups = [spelt[name] for name in _ROPE_GROUPS if spelt.get(name)]
    if not rope or any(role_of(key) is Role.ROPE_BASE for key in spelt):
        return {}
    if not groups:
        return {"rope_parameters": json.loads(json.dumps(rope))}
    is_base_missing = "rope_theta" in rope and "rope_theta" not in groups[0]
    return {"rope_theta": rope["rope_theta"]} if is_base_missing else {}


def _without_defaults(settings: Settings, original: Settings, spelt: Settings) -> Settings:
    kept = {}
    for key, value in settings.items():
        is_changed = key not in original or value != original[key]
        if key.endswith("config") and isinstance(value, dict) and is_changed:
            kept[key] = _without_defaults(value, original.get(key) or {}, spelt.get(key) or {})
        elif is_changed:
            kept[key] = value
        elif key in spelt:
            kept[key] = spelt[key]
    return kept


def _place_of(part: Any, config: Any) -> Place | None:
    if part is config:
        return ()
    for name in config.sub_configs:
        inner = getattr(config, name, None)
        if inner is not None and (place := _place_of(part, inner)) is not None:
            return (name, *place)
    return None
