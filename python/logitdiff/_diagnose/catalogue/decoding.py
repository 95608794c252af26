"""Mistakes that start with decoding, or with a later chunk, outside attention."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ..edits import DoesNotApplyError, ModelEdits
from ..mistakes import Entries, KnownMistake, Scope


def lost_position_embeddings(scope: Scope) -> Entries:
    for embedding in scope.parts.embeddings[1:] if scope.layer is None else ():
        tensor = scope.parts.name(embedding.weight)
        for start in scope.onsets:
            yield KnownMistake(
                "positions",
                f"does not add {tensor} from position {{value}} on",
                "whether position embeddings are added to a single token, as in decoding",
                partial(_drop_rows_from, embedding, start),
                value=start,
                tensor=tensor,
            )


def _drop_rows_from(embedding: nn.Module, start: int, edits: ModelEdits) -> None:
    def drop(output: Tensor) -> Tensor:
        return output * (torch.arange(output.shape[-2], device=output.device) < start)[:, None]

    edits.change_output(embedding, drop)


def lost_state(scope: Scope) -> Entries:
    mixers = scope.mixers
    look_at = "how the recurrent state and the convolution's last tokens are passed from one call to the next"
    steps = {"at position {value}": None, "at every token from position {value} on": 1}
    for start in scope.onsets if mixers else ():
        for when, step in (steps | {"every {value} tokens": start}).items():
            edit_model = partial(_run_in_stretches, mixers, start, step)
            does = f"forgets its recurrent state {when}"
            yield KnownMistake("state", does, look_at, edit_model, value=start, layer=scope.layer)


def _run_in_stretches(mixers: list[nn.Module], start: int, step: int | None, edits: ModelEdits) -> None:
    def forward(correct_forward: Callable[..., Any], *arguments: Any, **named: Any) -> Tensor:
        length = (arguments[0] if arguments else named["hidden_states"]).shape[1]

        def cut(value: Any, stretch: slice) -> Any:
            has_positions = isinstance(value, Tensor) and value.ndim in (2, 3) and value.shape[1] == length
            return value[:, stretch] if has_positions else value

        outputs = []
        for ends in pairwise([0, *range(start, length, step or length), length]):
            own = {name: cut(value, slice(*ends)) for name, value in named.items()}
            outputs.append(correct_forward(*(cut(value, slice(*ends)) for value in arguments), **own))
        if not isinstance(outputs[0], Tensor):
            raise DoesNotApplyError
        return torch.cat(outputs, 1)

    for mixer in mixers:
        edits.replace_forward(mixer, partial(forward, mixer.forward))
