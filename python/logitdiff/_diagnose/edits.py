"""Temporary changes to a model. Everything that a mistake does goes through here, so that all of it is undone."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from .attention import EDITS_ATTRIBUTE, AttentionEdit
from .model_parts import Block, ModelParts

Change = Callable[[Tensor], Tensor]


class DoesNotApplyError(Exception):
    """A mistake's words would not be true of this model. It is raised as the mistake is made, or as the model runs."""


@dataclass
class ModelInput:
    """What the model is given for one sequence. A mistake may add tokens, drop them, or renumber their positions."""

    # The index of the sequence.
    sequence: int
    tokens: list[int]
    # For each position of the original sequence, the row of the model's output that stands for it.
    rows: list[int]
    # None leaves the position ids to the model.
    positions: Tensor | None = None

    def prepend(self, tokens: list[int]) -> None:
        self.tokens = tokens + self.tokens
        self.rows = [row + len(tokens) for row in self.rows]


InputEdit = Callable[[ModelInput], None]


class ModelEdits(ExitStack):
    """A context manager that undoes its edits on exit, the last one first."""

    def __init__(self, parts: ModelParts) -> None:
        super().__init__()
        self.parts = parts
        # These two happen outside the model, so `Runner` applies them.
        self.input_edits: list[InputEdit] = []
        self.logit_changes: list[Change] = []

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, getattr(owner, name))
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)

    def set_item(self, table: dict[str, Any], name: str, value: Any) -> None:
        if name in table:
            self.callback(table.__setitem__, name, table[name])
        else:
            self.callback(table.pop, name)
        table[name] = value

    def set_weight(self, parameter: Tensor, value: Tensor) -> None:
        self.callback(setattr, parameter, "data", parameter.data)
        parameter.data = value

    def change_weight(self, parameter: Tensor, change: Change) -> None:
        values = parameter.data
        # A streamed weight is changed whenever it is read.
        self.set_weight(parameter, values.changed_by(change) if hasattr(values, "changed_by") else change(values))

    def replace_forward(self, module: nn.Module, forward: Callable[..., Any]) -> None:
        self.set_attribute(module, "forward", forward)

    def change_input(self, module: nn.Module, change: Change) -> None:
        """Changes the module's first argument."""

        def hook(_module: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
            return (change(arguments[0]), *arguments[1:])

        self.enter_context(module.register_forward_pre_hook(hook))

    def change_output(self, module: nn.Module, change: Change) -> None:
        """Changes what the module returns, or the first item if that is a tuple."""

        def hook(_module: nn.Module, _arguments: Any, output: Any) -> Any:
            return (change(output[0]), *output[1:]) if isinstance(output, tuple) else change(output)

        self.enter_context(module.register_forward_hook(hook))

    def edit_attention(self, blocks: Iterable[Block], edit: AttentionEdit) -> None:
        for block in blocks:
            earlier = getattr(block.attention, EDITS_ATTRIBUTE, ())
            self.set_attribute(block.attention, EDITS_ATTRIBUTE, (*earlier, edit))

    def edit_model_input(self, edit: InputEdit) -> None:
        self.input_edits.append(edit)

    def change_logits(self, change: Change) -> None:
        self.logit_changes.append(change)


# Many mistakes are one of these. Each takes the edits after what it changes, to suit `functools.partial`.


def change_weights(parameters: Iterable[Tensor], change: Change, edits: ModelEdits) -> None:
    for parameter in parameters:
        edits.change_weight(parameter, change)


def scale_outputs(modules: Iterable[nn.Module], edits: ModelEdits, factor: float) -> None:
    for module in modules:
        edits.change_output(module, lambda output: output * factor)


def skip_modules(modules: Iterable[nn.Module], edits: ModelEdits) -> None:
    for module in modules:
        edits.replace_forward(module, lambda states: states)
