"""Changes a model for a while. Everything that a mistake does goes through here, so that all of it is undone."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from .anatomy import Anatomy, Block
from .attention import EDITS, AttentionEdit

Change = Callable[[Tensor], Tensor]


@dataclass
class Feed:
    """What the model is given for one sequence."""

    tokens: list[int]
    # The row of the model's output that stands for each of the sequence's own positions.
    rows: list[int]
    positions: Tensor | None = None

    def prefix(self, tokens: list[int]) -> None:
        self.tokens = tokens + self.tokens
        self.rows = [row + len(tokens) for row in self.rows]


class Replay(ExitStack):
    def __init__(self, anatomy: Anatomy) -> None:
        super().__init__()
        self.anatomy = anatomy
        self.feed_edits: list[Callable[[Feed, int], None]] = []
        self.logit_edits: list[Change] = []

    def set(self, owner: Any, name: str, value: Any) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, getattr(owner, name))
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)

    def weight(self, parameter: Tensor, value: Tensor) -> None:
        self.callback(setattr, parameter, "data", parameter.data)
        parameter.data = value

    def input(self, module: nn.Module, change: Change) -> None:
        self.enter_context(module.register_forward_pre_hook(lambda _, given: (change(given[0]), *given[1:])))

    def output(self, module: nn.Module, change: Change) -> None:
        """Of a module that returns several things, the first is changed."""

        def hook(_module: nn.Module, _given: Any, output: Any) -> Any:
            return (change(output[0]), *output[1:]) if isinstance(output, tuple) else change(output)

        self.enter_context(module.register_forward_hook(hook))

    def instead(self, module: nn.Module, compute: Change) -> None:
        self.set(module, "forward", compute)

    def attention(self, blocks: Iterable[Block], edit: AttentionEdit) -> None:
        for block in blocks:
            self.set(block.attention, EDITS, (*getattr(block.attention, EDITS, ()), edit))

    def feed(self, edit: Callable[[Feed, int], None]) -> None:
        """`edit` also gets the number of the sequence."""
        self.feed_edits.append(edit)

    def logits(self, change: Change) -> None:
        self.logit_edits.append(change)
