"""Reads any tensor as a matrix with a row for each position.

The reference's [1, head, position, channel] and a port's [position, head * channel] are then the same matrix. We do not
know which of a port's axes counts the positions, or what else its rows hold, so every likely reading is a `View`, and
the values decide between them.

Only layouts that sound engines use are listed. Any order of the channels would pair more tensors, but would also excuse
a kernel that mixes them up.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from . import limits
from .dump import Dump
from .tracing import Tracer


class Size(NamedTuple):
    """That of a matrix. Two tensors can pair only if they can be read in the same size."""

    # It holds the last so many positions: all of them, or those of a decoding step.
    rows: int
    width: int
    # Into how many parts a row falls, one for each of the token's experts. They may come in any order.
    slots: int
    # Whether those parts may also lie in other positions' rows, as where an engine sorts them by expert.
    is_shuffled: bool = False


@dataclass(frozen=True)
class Reading:
    """One way to read a tensor of the reference."""

    size: Size
    # The axis of the positions. The length of the last other axis is that of a head, if there are several.
    axis: int
    head_size: int | None
    # How many entries that axis has for each position, as one for each head, and whether they are sorted by expert.
    entries: int = 1
    is_sorted_by_expert: bool = False

    def read(self, tensor: Tensor, tracer: Tracer) -> Tensor:
        rows = tensor.movedim(self.axis, 0)
        if self.is_sorted_by_expert:
            assert tracer.expert_order is not None
            rows = rows[tracer.expert_order.argsort()]
        return rows.reshape(tracer.length, -1)[-self.size.rows :].float().cpu()

    def write(self, tensor: Tensor, matrix: Tensor, tracer: Tracer) -> None:
        rows = tensor.movedim(self.axis, 0)
        values = matrix.to(tensor).reshape(-1, *rows.shape[1:])
        if self.is_sorted_by_expert:
            assert tracer.expert_order is not None
            rows[tracer.expert_order.argsort()[-len(values) :]] = values
        else:
            rows[-len(values) :] = values


def readings_of(tensor: Tensor, tracer: Tracer, row_counts: Sequence[int]) -> Iterator[Reading]:
    length, slots, shape = tracer.length, tracer.slots, list(tensor.shape)
    width, trace = tensor.numel() // length, tracer.trace_of(tensor)
    for rows in row_counts:
        if slots > 1 and shape[:1] == [length * slots]:
            is_sorted = bool(trace and trace.is_sorted_by_expert and tracer.expert_order is not None)
            for is_shuffled in (False, True) if rows == length else (False,):
                yield Reading(Size(rows, width, slots, is_shuffled), 0, None, slots, is_sorted)
        elif len(shape) == 2 and length not in shape and shape[0] % length == 0:
            yield Reading(Size(rows, width, 1), 0, shape[1], shape[0] // length)
        elif length in shape:
            axis = len(shape) - 2 if shape[-2:-1] == [length] else shape.index(length)
            others = [size for own, size in enumerate(shape) if own != axis and size > 1]
            has_slots = slots > 1 and others[:1] == [slots]
            head_size = others[-1] if len(others) > 1 and not has_slots else None
            yield Reading(Size(rows, width, slots if has_slots else 1), axis, head_size)


class Rows(NamedTuple):
    """Where a tensor of the port may keep its positions."""

    count: int  # type: ignore[assignment]
    # None for a single position, which needs no axis.
    axis: int | None
    # The axis of the batch, unless there is none or it is merged with that of the positions.
    batch_axis: int | None = None
    # How many entries of `axis` each position has.
    entries: int = 1


def rows_of(shape: Sequence[int], dump: Dump, row_counts: Sequence[int], entry_counts: set[int]) -> Iterator[Rows]:
    batch_axes = [axis for axis, size in enumerate(shape[:2]) if size == dump.batch] if dump.batch > 1 else [None]
    all_rows, *last_rows = row_counts
    # A cache is longer than the sequence. In a matrix that has the sequence's length, the longer axis is the channels.
    may_be_padded = dump.length not in shape or sum(size > 1 for size in shape) > 2
    for axis, size in enumerate(shape):
        for batch_axis in batch_axes:
            if axis != batch_axis and (size == dump.length or (size > dump.length and may_be_padded)):
                yield Rows(all_rows, axis, batch_axis)
            if axis != batch_axis and size in last_rows and size > 1:
                yield Rows(size, axis, batch_axis)
        for entries in sorted(entry_counts):
            if size == dump.batch * dump.length * entries and dump.batch * entries > 1:
                yield Rows(all_rows, axis, None, entries)
    if last_rows == [1]:
        yield from (Rows(1, None, batch_axis) for batch_axis in batch_axes)


def cut_rows(tensor: Tensor, rows: Rows, dump: Dump) -> Tensor:
    """[position, group, channel], where the channels are the last of the other axes."""
    if rows.batch_axis is not None:
        tensor = tensor.narrow(rows.batch_axis, dump.row, 1)
    if rows.axis is None:
        tensor = tensor[None]
    else:
        tensor = tensor.movedim(rows.axis, 0).unflatten(0, (-1, rows.entries))
        if rows.count == len(dump.columns):
            tensor = tensor[dump.columns + (dump.row * dump.length if rows.batch_axis is None else 0)]
    others = [size for size in tensor.shape[1:] if size > 1] or [1]
    return tensor.reshape(rows.count, prod(others[:-1]), others[-1])


@dataclass(frozen=True, eq=False)
class Columns:
    """Which of a row's values are the reference's, in the reference's order."""

    indices: Tensor
    # Whether they are the row as it stands, and whether they are all of it apart from any padding.
    is_plain: bool = False
    is_whole: bool = False


def columns_of(groups: int, channels: int, width: int, head_sizes: set[int], length: int) -> Iterator[Columns]:
    """The ways to find `width` values in a row of [groups, channels]."""
    places = torch.arange(groups * channels).view(groups, channels)
    if places.numel() == width:
        yield Columns(places.flatten(), is_plain=True, is_whole=True)
        if groups > 1:
            yield Columns(places.T.flatten())
        for head_size in head_sizes:
            if width % head_size == 0 and head_size % 2 == 0 and head_size > 2:
                # RoPE turns neighbours in one model's layout, and the two halves of a head in another's.
                yield Columns(places.view(-1, head_size // 2, 2).transpose(1, 2).flatten(), is_whole=True)
                yield Columns(places.view(-1, 2, head_size // 2).transpose(1, 2).flatten())
    elif limits.NARROWEST_PART <= width < places.numel():
        if places.numel() <= width * limits.MOST_FUSED_PARTS:
            yield from (Columns(places.flatten()[part]) for part in _parts(places.numel(), width))
        if groups > 1 and width % groups == 0:
            for part in _parts(channels, width // groups):
                # Attention's scores are padded to the length of the cache.
                is_unpadded = part == slice(0, length) and channels > length
                yield Columns(places[:, part].flatten(), is_whole=is_unpadded)


def _parts(whole: int, part: int) -> list[slice]:
    """The first part is also a tensor without its padding. K and V are the last two of a fused QKV."""
    starts = sorted({0, part, whole - 2 * part, whole - part})
    return [slice(start, start + part) for start in starts if 0 <= start <= whole - part]


@dataclass(frozen=True, eq=False)
class View:
    """One way to read a tensor of the port."""

    tensor: int
    rows: Rows
    columns: Columns
    size: Size


def in_the_order_of(ours: Tensor, theirs: Tensor, size: Size) -> Tensor:
    """`theirs`, with the experts' parts in the order that `ours` has. Engines list them in any order."""
    if size.is_shuffled:
        return _sorted_like(ours.reshape(1, -1), theirs.reshape(1, -1), size.rows * size.slots).view(ours.shape)
    return theirs if size.slots == 1 else _sorted_like(ours, theirs, size.slots)


def _sorted_like(ours: Tensor, theirs: Tensor, slots: int) -> Tensor:
    parts = theirs.unflatten(1, (slots, -1))
    distances = torch.cdist(ours.unflatten(1, (slots, -1)), parts, p=1).nan_to_num(1e30, 1e30)
    order, positions = torch.full((len(ours), slots), -1), torch.arange(len(ours))
    # Two that are each other's closest are paired first, so that one wrong expert is left with its own place.
    while (order < 0).any():
        closest = distances.argmin(2)
        is_mutual = distances.argmin(1).gather(1, closest) == torch.arange(slots)
        rows, our_slots = (is_mutual & (order < 0)).nonzero().T
        order[rows, our_slots] = their_slots = closest[rows, our_slots]
        distances[rows, our_slots, :] = distances[rows, :, their_slots] = torch.inf
    return parts[positions[:, None], order].flatten(1)
