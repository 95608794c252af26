"""Mistakes in the numbers that tokens get as their positions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..recipes import NotTried, Recipe, Recipes, Scene
from ..replay import Feed, Replay

_LOOK_AT = "how the position ids are made"


def _renumbering(change: Callable[[Tensor], Tensor]) -> Callable[[Replay], None]:
    def edit(feed: Feed, _sequence: int) -> None:
        feed.positions = change(torch.arange(len(feed.tokens)) if feed.positions is None else feed.positions)

    return lambda replay: replay.feed(edit)


def numbering(scene: Scene) -> Recipes:
    if "position_ids" not in scene.anatomy.arguments:
        yield NotTried("position ids", "the model takes none")
        return
    yield Recipe("positions", "gives every token position 0", _LOOK_AT, _renumbering(torch.zeros_like))
    yield Recipe(
        "positions", "holds the position ids in bf16", _LOOK_AT, _renumbering(lambda ids: ids.bfloat16().long())
    )
    # RoPE sees only distances, so an offset shows only where positions are learnt.
    if scene.anatomy.rotaries:
        return
    for offset in (1, 2, -1):
        commit = _renumbering(partial(lambda offset, ids: (ids + offset).clamp_min(0), offset))
        yield Recipe("positions", "counts positions from {value}", _LOOK_AT, commit, value=offset)

    def from_the_padding(feed: Feed, sequence: int) -> None:
        padding = max(map(len, scene.sequences)) - len(scene.sequences[sequence])
        feed.positions = torch.arange(len(feed.tokens)) + padding

    yield Recipe(
        "positions",
        "counts the padding on the left in its positions",
        _LOOK_AT,
        lambda replay: replay.feed(from_the_padding),
    )


def restarts(scene: Scene) -> Recipes:
    if "position_ids" not in scene.anatomy.arguments or scene.layer is not None:
        return
    changes: dict[str, Callable[[int, Tensor], Tensor]] = {
        "starts its positions again every {value} tokens": lambda start, ids: ids % start,
        "holds its positions still from {value} on": lambda start, ids: ids.clamp_max(start - 1),
        "is one position ahead from {value} on": lambda start, ids: ids + (ids >= start),
        "is one position behind from {value} on": lambda start, ids: ids - (ids >= start).long(),
    }
    for start in scene.onsets:
        for does, change in changes.items():
            look_at = "the offset of the position ids in a later chunk, or in decoding"
            yield Recipe("positions", does, look_at, _renumbering(partial(change, start)), value=start)
