"""What a mistake is: words for it, and a way to make the model commit it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .anatomy import Anatomy
from .replay import Replay


@dataclass(frozen=True)
class Number:
    """A positive number that is fitted."""

    # The model's own value, at which the mistake does nothing. None where there is no such value.
    own: float | None
    # Values that porters are known to use.
    guesses: Sequence[float] = ()
    # A factor that changes the logits a little, but well beyond fp32's noise.
    nudge: float = 1.05


@dataclass(frozen=True, eq=False)
class Recipe:
    kind: str
    # What the port does, as in "uses a RoPE base of {value}".
    does: str
    look_at: str
    # It gets the value too if there is a `number`.
    commit: Callable[..., object]
    number: Number | None = None
    # The setting of a mistake without a `number`, such as the size of a window.
    value: float | None = None
    layer: int | None = None
    tensor: str | None = None


class Part(NamedTuple):
    """A recipe with its number chosen."""

    recipe: Recipe
    number: float | None = None

    def commit(self, replay: Replay) -> None:
        self.recipe.commit(replay, *([] if self.number is None else [self.number]))

    @property
    def value(self) -> float | None:
        return self.recipe.value if self.number is None else self.number

    def to_cause(self) -> dict[str, Any]:
        recipe = self.recipe
        does = recipe.does.replace("{value}", show(self.value or 0))
        return {
            "kind": recipe.kind,
            "description": f"the port {does}" if recipe.layer is None else f"in layer {recipe.layer}, the port {does}",
            "look_at": recipe.look_at,
            "layer": recipe.layer,
            "tensor": recipe.tensor,
            "value": self.value,
        }


# Mistakes that are committed together.
Theory = tuple[Part, ...]


class NotTried(NamedTuple):
    mistake: str
    reason: str


@dataclass(frozen=True)
class Scene:
    """What the catalogue may know in choosing its recipes."""

    anatomy: Anatomy
    sequences: list[list[int]]
    # None asks for mistakes in the whole model.
    layer: int | None = None
    # Positions at which the error may start.
    onsets: Sequence[int] = ()
    # The layer's heads and experts that are worth a trial, the likeliest first.
    heads: Sequence[int] = field(default=())
    experts: Sequence[int] = field(default=())


Recipes = Iterator[Recipe | NotTried]


def show(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}".replace("e-0", "e-")
