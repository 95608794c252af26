"""One vector for a sequence, made as the model's makers say or as the user does."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .._errors import refusal
from .._protocol import Model

# What the configurations of sentence-transformers call each way, in their older and their newer form.
_WAYS = {"mean_tokens": "mean", "cls_token": "cls", "lasttoken": "last", "max_tokens": "max"}
_WAYS |= {"mean": "mean", "cls": "cls", "max": "max"}


@dataclass
class Pooling:
    way: str
    has_unit_length: bool = False
    # The weights of each linear layer that follows, and the class of torch.nn that follows it.
    projections: list[tuple[dict[str, Tensor], str]] = field(default_factory=list)

    @classmethod
    def of(cls, model: Model, asked: str | None) -> Pooling | None:
        if asked:
            way, _, unit = asked.partition(":")
            return cls(way, bool(unit))
        return _as_published(model)

    def __call__(self, states: Tensor, mask: Tensor | None) -> Tensor:
        mask = torch.ones(states.shape[:2], device=states.device) if mask is None else mask
        vectors = torch.stack([self._of_one(own[kept.bool()]) for own, kept in zip(states, mask, strict=True)])
        for weights, activation in self.projections:
            own = {name: tensor.to(vectors) for name, tensor in weights.items()}
            vectors = torch.nn.functional.linear(vectors, own["linear.weight"], own.get("linear.bias"))
            vectors = getattr(torch.nn, activation)()(vectors)
        return torch.nn.functional.normalize(vectors, dim=-1) if self.has_unit_length else vectors

    def _of_one(self, states: Tensor) -> Tensor:
        if self.way in ("cls", "last"):
            return states[0 if self.way == "cls" else -1]
        return states.mean(0) if self.way == "mean" else states.amax(0)


def _as_published(model: Model) -> Pooling | None:
    """By the `modules.json` of sentence-transformers, where the model has one."""
    from safetensors.torch import load_file

    pooling = Pooling("")
    for module in _settings(model, "modules.json") or []:
        kind, folder = module["type"].rpartition(".")[2], module["path"]
        if kind == "Pooling":
            settings = _settings(model, f"{folder}/config.json")
            ways = [key.removeprefix("pooling_mode_") for key, on in settings.items() if "_mode_" in key and on]
            if (way := str(settings.get("pooling_mode") or " and ".join(ways))) not in _WAYS:
                raise refusal(f"it pools by {way}, which is not known here", "Compare its last_hidden_state.")
            pooling.way = _WAYS[way]
        elif kind == "Dense" and (weights := _file(model, f"{folder}/model.safetensors")):
            activation = _settings(model, f"{folder}/config.json")["activation_function"].rpartition(".")[2]
            pooling.projections.append((load_file(weights), activation))
        elif kind == "Normalize":
            pooling.has_unit_length = True
        elif kind != "Transformer":
            raise refusal(f"its module {kind} is not known here", "Compare its last_hidden_state.")
    return pooling if pooling.way else None


def _settings(model: Model, name: str) -> Any:
    path = _file(model, name)
    return path and json.loads(Path(path).read_bytes())


def _file(model: Model, name: str) -> str | None:
    from transformers.utils import cached_file

    try:
        return str(cached_file(model.name, name, revision=model.revision))
    except OSError:
        return None
