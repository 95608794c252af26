"""Makes a model behave as if a key of its `config.json` had another value.

Modules read most settings only when they are built. So the model is built twice without weights, with the right value
and with the wrong one, and whatever differs between the two is put into the real model: numbers and flags, modules
without weights such as an activation, and computed tables such as RoPE's frequencies. That needs no knowledge of any
family.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import torch
from torch import nn

from .._settings.family import Family
from .._settings.keys import Place, Role, role_of
from .._settings.mistakes import SettingMistake, settings_that_matter
from .edits import DoesNotApplyError, ModelEdits

# A replay makes the same mistake again.
_KEPT_BUILDS = 64
_DEFAULTS_OF_YARN = {"truncate": True, "attention_factor": None}


class Difference(NamedTuple):
    module: str
    # The attributes that lead from the module to a dict, or to an object whose `__dict__` is meant.
    owner: tuple[str, ...]
    name: str
    value: Any


class Configuration:
    """`spelt` is what the model's `config.json` holds. Without it, the keys are those that transformers would write."""

    def __init__(self, model: Any, spelt: dict[str, Any] | None) -> None:
        kind = type(model.config)
        if spelt is None or (kind.model_type != spelt.get("model_type") and "auto_map" not in spelt):
            spelt = json.loads(model.config.to_json_string(use_diff=False))
        spelt = {key: value for key, value in spelt.items() if key != "quantization_config"}
        self._family = Family(spelt | {"model_type": kind.model_type}, kind, type(model))
        self._right = _built(self._family, self._family.settings)
        self.values: dict[Place, Any] = dict(settings_that_matter(self._family.settings, self._family.text))
        fields = dataclasses.fields(model.config.get_text_config(decoder=True))
        self._defaults = {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}
        self.values |= self._unspelt(model.config.get_text_config(decoder=True))
        self.differences = lru_cache(_KEPT_BUILDS)(self._differences)

    def _unspelt(self, config: Any) -> dict[Place, Any]:
        """What the model works out for itself where its file is silent, and a port must work out too."""
        text, values = self._family.text, {}
        for name, default in self._defaults.items():
            if default is None and isinstance(value := vars(config).get(name), list):
                values[name] = value
        unspelt = {(*text, *place): value for place, value in settings_that_matter(values, ())}
        for place, value in self.values.items():
            if value == "yarn":
                unspelt |= {(*place[:-1], name): default for name, default in _DEFAULTS_OF_YARN.items()}
        return {place: value for place, value in unspelt.items() if place not in self.values}

    def defaults_of(self, place: Place) -> list[Any]:
        """The default of its class, if it has one."""
        return [self._defaults[place[-1]]] if place[:-1] == self._family.text and place[-1] in self._defaults else []

    def only_key(self, role: Role) -> Place | None:
        places = [place for place, value in self.values.items() if role_of(place[-1]) is role and value]
        return places[0] if len(places) == 1 else None

    def set(self, edits: ModelEdits, place: Place, value: Any) -> None:
        """Raises `DoesNotApplyError` if the family refuses that value, or the weights would not fit it."""
        differences = self.differences(place, json.dumps(value))
        if differences is None:
            raise DoesNotApplyError
        for module, path, name, new in differences:
            owner = edits.parts.model.get_submodule(module)
            for attribute in path:
                owner = getattr(owner, attribute)
            table = owner if isinstance(owner, dict) else vars(owner)
            if isinstance(new, torch.Tensor) and isinstance(old := table.get(name), torch.Tensor):
                new = new.to(old.device, old.dtype)
            edits.set_item(table, name, new)

    def _differences(self, place: Place, as_json: str) -> list[Difference] | None:
        value = json.loads(as_json)
        # A class may insist on a whole number.
        for own in [value, round(value)] if isinstance(value, float) and type(self.values[place]) is int else [value]:
            try:
                wrong = _built(self._family, SettingMistake(place, "", own).made_in(self._family.settings))
            except Exception:
                continue
            shapes = {name: weight.shape for name, weight in self._right.state_dict().items()}
            if all(shapes.get(name) == weight.shape for name, weight in wrong.state_dict().items()):
                with suppress(DoesNotApplyError):
                    return list(_between(self._right, wrong))
        return None


def _built(family: Family, settings: dict[str, Any]) -> Any:
    """Without weights, but with the tables that no checkpoint holds, which it gets as it would in loading."""
    with _without_warnings():
        model = family.outline(settings).eval()
    initialise: dict[str, Any] = {}
    for path, module in model.named_modules():
        initialise[path] = getattr(module, "_init_weights", None) or initialise[path.rpartition(".")[0]]
        if tables := [name for name in module._non_persistent_buffers_set if module._buffers.get(name) is not None]:
            module._buffers |= {name: torch.zeros_like(module._buffers[name], device="cpu") for name in tables}
            initialise[path](module)
    return model


@contextmanager
def _without_warnings() -> Iterator[None]:
    """transformers remarks on many of the wrong values."""
    from transformers.utils import logging

    before = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    try:
        yield
    finally:
        logging.set_verbosity(before)


def _between(right: nn.Module, wrong: nn.Module) -> Iterator[Difference]:
    rights, seen_configs = dict(right.named_modules()), set()
    for path, module in wrong.named_modules():
        own: Any = rights.get(path)
        if type(own) is not type(module):
            parent, _, name = path.rpartition(".")
            if type(rights.get(parent)) is type(wrong.get_submodule(parent)):
                if module.state_dict():
                    raise DoesNotApplyError
                yield Difference(parent, (), name, module)
            continue
        yield from (Difference(path, (), name, value) for name, value in _other_attributes(own, module))
        for name, weight in module._parameters.items():
            if weight is None and own._parameters.get(name) is not None:
                yield Difference(path, ("_parameters",), name, None)
        for name in module._non_persistent_buffers_set:
            table, before = module._buffers.get(name), own._buffers.get(name)
            if table is not None and not table.is_meta and (before is None or not torch.equal(table, before)):
                yield Difference(path, ("_buffers",), name, table)
        config = vars(module).get("config")
        if hasattr(config, "sub_configs") and id(config) not in seen_configs:
            seen_configs.add(id(config))
            yield from (Difference(path, ("config",), *item) for item in _other_attributes(own.config, config))


def _other_attributes(right: Any, wrong: Any) -> Iterator[tuple[str, Any]]:
    missing = object()
    for name, value in vars(wrong).items():
        if not name.startswith("_") and _is_plain(value):
            before = vars(right).get(name, missing)
            if not _is_plain(before) or value != before:
                yield name, value


def _is_plain(value: Any) -> bool:
    """Whether it can move to another model, since it holds no part of its own."""
    if isinstance(value, dict):
        return all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple | set):
        return all(map(_is_plain, value))
    if isinstance(value, FunctionType):
        return value.__closure__ is None
    return isinstance(value, bool | int | float | str | BuiltinFunctionType | None)
