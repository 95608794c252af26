"""Guesses at which op a tensor belongs to, for tensors that are not right. `search.py` tests them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from .index import Index
from .layouts import Reading, Size, View
from .tracing import Op
from .walk import Pair, Walk

# A faulty tensor may be closer to the ops before or after its own, such as the other steps of a norm.
_OPS_FOR_A_TENSOR = 4


def layer_offset(walk: Walk, index: Index) -> int | None:
    """What most right tensors' names add to their layers' numbers. None if the names do not tell the layers."""
    offsets = Counter(_offset_of(pair, index) for pair in walk.right_pairs() if pair.op.layer is not None)
    return next((offset for offset, count in offsets.most_common(1) if 3 * count > offsets.total()), None)


def is_near(pair: Pair, offset: int | None, index: Index) -> bool:
    """Whether the tensor's name allows the op's layer. A block's output may be named as the next one's input."""
    own = _offset_of(pair, index)
    return offset is None or own is None or own - offset in (0, 1)


def _offset_of(pair: Pair, index: Index) -> int | None:
    named = index.dump.layer_of(pair.tensor)
    return None if named is None or pair.op.layer is None else named - pair.op.layer


def by_resemblance(walk: Walk) -> list[Pair]:
    """Each tensor that is not right, with the ops that are closest to it."""
    of_tensor: dict[tuple[int, Size], list[Pair]] = defaultdict(list)
    for pair in walk.fits:
        if not walk.is_right(pair.view):
            of_tensor[pair.tensor, pair.view.size].append(pair)
    closest = []
    for pairs in of_tensor.values():
        # An op that copies another has the same error, and comes later.
        by_error = {walk.fits[pair].error: pair for pair in reversed(pairs)}
        closest += [by_error[error] for error in sorted(by_error)[:_OPS_FOR_A_TENSOR]]
    return closest


def by_other_layers(walk: Walk, index: Index, offset: int | None) -> list[Pair]:
    """If "Qcur-2" is right at an op of layer 2, then "Qcur-3" belongs to that op of layer 3, whatever it holds."""
    examples: dict[tuple[str, int, str], dict[str, Pair]] = defaultdict(dict)
    # A tensor may be right at several ops, as the variances of two neighbouring layers are. Its own is the closest.
    closest: dict[int, float] = defaultdict(lambda: math.inf)
    last_right: dict[int, int] = {}
    right = walk.right_pairs()
    for pair in right:
        closest[pair.tensor] = min(closest[pair.tensor], walk.fits[pair].error)
        last_right[pair.tensor] = pair.op.time
    for pair in right:
        if pair.op.layer is not None and walk.fits[pair].error == closest[pair.tensor] and is_near(pair, offset, index):
            examples[pair.op.role][index.dump.pattern_of(pair.tensor)] = pair
    guesses = []
    for op in walk.readings:
        for example in examples[op.role].values():
            guess = in_the_layer_of(op, example, walk, index)
            if guess is None:
                continue
            # A tensor that is right at an earlier op may be the output of one that has done nothing.
            if not walk.is_right(guess.view) or (last_right[guess.tensor] < op.time and not walk.right_at.get(op)):
                guesses.append(guess)
    return guesses


def in_the_layer_of(op: Op, example: Pair, walk: Walk, index: Index) -> Pair | None:
    """The same pair in another layer."""
    if op.layer is None or example.op.layer is None or example.reading not in walk.readings[op]:
        return None
    sibling = index.dump.sibling(example.tensor, op.layer - example.op.layer)
    for view in index.views_of[sibling] if sibling is not None else ():
        if view.rows == example.view.rows and view.columns is example.view.columns:
            return Pair(op, example.reading, view)
    return None


def in_every_layer(pair: Pair, base: Walk, index: Index) -> list[Pair]:
    """The pair, and the same in all other layers that have it."""
    others = (op for op in base.readings if op.role == pair.op.role and op is not pair.op)
    siblings = filter(None, (in_the_layer_of(op, pair, base, index) for op in others))
    # One that is right at another op shows that the pair's own op is only near the true one.
    right_elsewhere = {own.tensor for own in base.right_pairs() if own.op.role != pair.op.role}
    right_here = {own.tensor for own in base.right_pairs() if own.op.role == pair.op.role}

    def is_sound(sibling: Pair) -> bool:
        if sibling.tensor not in right_elsewhere - right_here:
            return True
        # That is as it should be for an op that does nothing.
        return base.is_right(pair.view) and not base.right_at.get(sibling.op)

    return [pair, *(own for own in siblings if is_sound(own))]


def by_size(walk: Walk, index: Index, ops: Iterable[Op], tensors: Iterable[int]) -> list[Pair]:
    """For tensors that resemble nothing, as zeros or garbage do: each with every op of its size."""
    views = [view for tensor in tensors if tensor not in index.trivial for view in index.views_of[tensor]]
    views = [view for view in views if view.columns.is_whole and not walk.is_right(view)]
    of_size: dict[Size, list[tuple[Op, Reading]]] = defaultdict(list)
    for op in ops:
        # Before the blocks, tables such as learnt positions count too.
        for reading in walk.readings.get(op, ()) if op.key.follows_tokens or op.stage == 0 else ():
            of_size[reading.size].append((op, reading))
    pairs = [Pair(op, reading, view) for view in views for op, reading in of_size[view.size]]
    # The fault is most likely in the port's first tensor that is not right, or else in the reference's first such op.
    return pairs if index.dump.is_in_order else sorted(pairs, key=lambda pair: pair.op.time)


def as_skipped(walk: Walk, index: Index, ops: Iterable[Op]) -> Iterator[list[Pair]]:
    """Where the port holds the same right values under two ops' names, the second op may have done nothing."""
    guesses = []
    for op, inputs in _with_right_inputs(walk, ops):
        whole = [pair for pair in inputs if pair.view.columns.is_whole]
        if len(index.dump.steps_among(list({pair.tensor for pair in whole}))) > 1:
            guesses += _as_output_of(op, whole[0].view, walk)
    yield from ([guess] for guess in guesses)
    # RoPE is skipped for Q and K alike, and neither alone explains the scores.
    for one, other in combinations(guesses, 2):
        if one.op.name == other.op.name and one.op is not other.op and one.tensor != other.tensor:
            yield [one, other]


def as_skipped_without_a_copy(walk: Walk, ops: Iterable[Op]) -> Iterator[Pair]:
    """A right tensor may itself be the output of a later op that has done nothing, whose input is not in the dump."""
    for op, inputs in _with_right_inputs(walk, ops):
        if inputs:
            yield from _as_output_of(op, inputs[0].view, walk)


def _with_right_inputs(walk: Walk, ops: Iterable[Op]) -> Iterator[tuple[Op, list[Pair]]]:
    """Each op that computes something, once for each nearest op before it that has partners, with those partners."""
    for op in ops:
        if op.key.follows_tokens and not op.is_copy:
            _, sources = walk.upstream_of(op)
            for source in sources:
                yield op, walk.right_at[source]


def _as_output_of(op: Op, view: View, walk: Walk) -> list[Pair]:
    return [Pair(op, reading, view) for reading in walk.readings.get(op, ()) if reading.size == view.size]
