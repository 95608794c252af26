"""Mistakes in the position ids that tokens get."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..edits import Change, ModelEdits, ModelInput
from ..mistakes import Entries, KnownMistake, NotTried, Scope

# Each takes the position at which the mistake starts and the correct ids, and gives the port's ids.
_CHANGES_FROM_A_POSITION: dict[str, Callable[[int, Tensor], Tensor]] = {
    "starts its positions again every {value} tokens": lambda start, ids: ids % start,
    "holds its positions still from {value} on": lambda start, ids: ids.clamp_max(start - 1),
    "gives every token position 0 from {value} on": lambda start, ids: ids * (ids < start),
    "is one position ahead from {value} on": lambda start, ids: ids + (ids >= start),
    "is one position behind from {value} on": lambda start, ids: ids - (ids >= start).long(),
}


def numbering(scope: Scope) -> Entries:
    if "position_ids" not in scope.parts.forward_arguments:
        yield NotTried("position ids", "the model takes none")
        return
    look_at = "how the position ids are made"
    yield KnownMistake("positions", "gives every token position 0", look_at, partial(_renumber, torch.zeros_like))
    yield KnownMistake("positions", "holds the position ids in bf16", look_at, partial(_renumber, _round_to_bf16))

    # RoPE sees only distances, so an offset shows only where positions are learnt.
    if scope.parts.rotaries:
        return
    for offset in (1, 2, -1):
        add_offset = partial(_renumber, partial(_add_offset, offset))
        yield KnownMistake("positions", "counts positions from {value}", look_at, add_offset, value=offset)
    does = "counts the padding on the left in its positions"
    yield KnownMistake("positions", does, look_at, partial(_count_padding, scope))


def restarts(scope: Scope) -> Entries:
    if "position_ids" not in scope.parts.forward_arguments or scope.layer is not None:
        return
    look_at = "the offset of the position ids in a later chunk, or in decoding"
    for start in scope.onsets:
        for does, change in _CHANGES_FROM_A_POSITION.items():
            yield KnownMistake("positions", does, look_at, partial(_renumber, partial(change, start)), value=start)


def _renumber(change: Change, edits: ModelEdits) -> None:
    def edit(model_input: ModelInput) -> None:
        if model_input.positions is None:
            model_input.positions = torch.arange(len(model_input.tokens))
        model_input.positions = change(model_input.positions)

    edits.edit_model_input(edit)


def _round_to_bf16(ids: Tensor) -> Tensor:
    return ids.bfloat16().long()


def _add_offset(offset: int, ids: Tensor) -> Tensor:
    return (ids + offset).clamp_min(0)


def _count_padding(scope: Scope, edits: ModelEdits) -> None:
    def edit(model_input: ModelInput) -> None:
        model_input.positions = torch.arange(len(model_input.tokens)) + scope.padding_of(model_input.sequence)

    edits.edit_model_input(edit)
