"""What a mistake is: a description for the report, and a function that edits the model to make it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from torch import nn

from .configuration import Configuration
from .edits import ModelEdits
from .model_parts import Block, ModelParts


@dataclass(frozen=True, eq=False)
class FreeParameter:
    """A positive number in a mistake that the search must find, such as the port's RoPE base."""

    # The value at which the mistake changes nothing. None where there is no such value.
    correct: float | None
    # Values that ports are known to use.
    usual: Sequence[float] = ()
    # A factor that changes the logits only a little, but by far more than fp32's noise. Slopes are measured over it.
    step_factor: float = 1.05


@dataclass(frozen=True)
class KnownMistake:
    """An entry of the catalogue, or a user's `logitdiff.Mistake`."""

    kind: str
    # What the port does, as in "uses a RoPE base of {value}".
    does: str
    # Where in the port the user should look.
    look_at: str
    # It is called with the `ModelEdits` to add to, and with `value` too if there is a free parameter.
    edit_model: Callable[..., object]
    parameter: FreeParameter | None = None
    # The value of the free parameter, once one is chosen. Without one, a fixed setting such as the size of a window.
    value: float | None = None
    # None for a mistake in the whole model.
    layer: int | None = None
    tensor: str | None = None
    # The key of `config.json` that it is about, with dots for a nested one.
    setting: str | None = None
    # What it comes to as its value grows without bound, such as no cap at all.
    at_infinity: KnownMistake | None = None

    def with_value(self, value: float | None) -> KnownMistake:
        return replace(self, value=value)

    def apply(self, edits: ModelEdits) -> None:
        if self.parameter is None:
            self.edit_model(edits)
        else:
            self.edit_model(edits, self.value)

    @property
    def fixed_value(self) -> float | None:
        """The value, unless it is fitted. Two windows are two mistakes, but two RoPE bases are fits of one."""
        return self.value if self.parameter is None else None

    @property
    def does_nothing(self) -> bool:
        """Whether its value, as a report gives it, is the model's own."""
        correct = self.parameter and self.parameter.correct
        return bool(correct and self.value and format_number(correct) == format_number(self.value))

    @property
    def description(self) -> str:
        does = self.does.replace("{value}", format_number(self.value or 0))
        return f"the port {does}" if self.layer is None else f"in layer {self.layer}, the port {does}"

    def to_cause(self) -> dict[str, Any]:
        """As a report lists it."""
        return {
            "kind": self.kind,
            "description": self.description,
            "look_at": self.look_at,
            "layer": self.layer,
            "tensor": self.tensor,
            "value": self.value,
            "setting": self.setting,
        }


# Mistakes that are made together. The empty hypothesis is the correct model.
Hypothesis = tuple[KnownMistake, ...]
NO_MISTAKES: Hypothesis = ()


class NotTried(NamedTuple):
    """A mistake that cannot be made in this model. The report lists these, so that nobody takes them as ruled out."""

    mistake: str
    reason: str


# What each function of the catalogue yields.
Entries = Iterator[KnownMistake | NotTried]


@dataclass(frozen=True)
class Scope:
    """Where the catalogue is asked to make its mistakes."""

    parts: ModelParts
    sequences: list[list[int]]
    configuration: Configuration | None = None
    # Without these two, mistakes in the whole model are asked for. A type is such as "sliding_attention".
    layer: int | None = None
    layer_type: str | None = None
    # Positions at which the error may start. They are the sizes of windows and chunks that are worth a trial.
    onsets: Sequence[int] = ()
    # The layer's heads and experts that are worth a trial, the likeliest first.
    heads: Sequence[int] = ()
    experts: Sequence[int] = ()

    @property
    def blocks(self) -> Sequence[Block]:
        """The block of `layer`, those of `layer_type`, or all of them."""
        if self.layer is not None:
            return [self.parts.blocks[self.layer]]
        return [block for block in self.parts.blocks if self.layer_type in (None, self.parts.type_of(block))]

    @property
    def mixers(self) -> list[nn.Module]:
        """The recurrent layers of `blocks`."""
        return [block.mixer for block in self.blocks if block.mixer is not None]

    @property
    def is_whole_model(self) -> bool:
        return self.layer is None and self.layer_type is None

    def padding_of(self, sequence: int) -> int:
        """The tokens of padding that the sequence gets in a batch of all sequences."""
        return max(map(len, self.sequences)) - len(self.sequences[sequence])


def format_number(value: float) -> str:
    """As in 10,000, 0.25 and 1e-5."""
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}".replace("e-0", "e-")
