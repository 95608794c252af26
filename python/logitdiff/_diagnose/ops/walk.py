"""One forward pass of the reference that goes on from the port's own values.

Each op's output is held against the port's tensors that resemble it. If one is right, it takes the output's place. So
every op runs on the port's own input wherever the dump has that, and its noise is that of a few ops and not of the
whole model. A tensor that is not right takes an output's place only if the caller assumes that it belongs there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torch import Tensor

from . import limits
from .fit import Expectation, Fit
from .index import Index
from .layouts import Reading, Size, View, in_the_order_of, readings_of
from .tracing import SHADOW_UNIT, Op, OpKey, Tracer


@dataclass(frozen=True, eq=False)
class Pair:
    """The claim that a tensor of the port is the output of an op of the reference."""

    op: Op
    reading: Reading
    view: View

    @property
    def tensor(self) -> int:
        return self.view.tensor


@dataclass(frozen=True)
class Outcome:
    """What a walk has found at a pair that was assumed."""

    pair: Pair
    # The pair's op as it ran in this walk.
    op: Op
    ours: Tensor
    theirs: Tensor
    squared_z: Tensor
    fit: Fit
    # Whether it holds NaN or infinity, and is right in all its other values.
    is_only_broken: bool
    # The views that hold the same values, its own included.
    copies: list[View]


class Walk:
    """Give `see` to a `Tracer`, and read the results once the model has run."""

    def __init__(self, index: Index, unit: float, assumed: Sequence[Pair] = (), first_stage: int = 0) -> None:
        self._index, self._unit, self._first_stage = index, unit, first_stage
        self._assumed = {pair.op.key: pair for pair in assumed}
        # Each op that has a row for each position, with the ways to read it.
        self.readings: dict[Op, list[Reading]] = {}
        # Every pair that was read whole. An assumed one is in `outcomes` instead.
        self.fits: dict[Pair, Fit] = {}
        self.outcomes: dict[OpKey, Outcome] = {}
        self.right_at: dict[Op, list[Pair]] = defaultdict(list)
        # The tensors that are a rising function of one of the reference's.
        self.in_same_order: set[int] = set()
        self._right_views: dict[int, list[View]] = defaultdict(list)
        self._repeat_an_assumed: set[Op] = set()

    def see(self, tracer: Tracer, op: Op, output: Tensor) -> None:
        # The tables that all blocks share, such as RoPE's, are made in stage 0.
        if 0 < op.stage < self._first_stage:
            return
        if op.key in self._assumed or (op.is_copy and self._repeat_an_assumed.intersection(op.parents)):
            self._repeat_an_assumed.add(op)
        readings = list(readings_of(output, tracer, self._index.row_counts))
        if readings:
            self.readings[op] = readings
        for reading in readings:
            self._pair(tracer, op, reading, output)
        if op.key in self._assumed and self._assumed[op.key].reading in readings:
            self._assume(tracer, op, output)

    def right_pairs(self) -> list[Pair]:
        return [pair for pairs in self.right_at.values() for pair in pairs]

    def patterns_right_as(self, op: Op) -> set[str]:
        """The names, without their layer, of the tensors that are right as the output of this op in any layer."""
        return {self._index.dump.pattern_of(pair.tensor) for pair in self.right_pairs() if pair.op.role == op.role}

    def has_a_right_part(self, tensor: int) -> bool:
        return tensor in self._right_views

    def is_right(self, view: View) -> bool:
        """Whether all its values are right as those of some ops, even if that is in another layout."""
        missing = set(view.columns.indices.tolist()) if self.has_a_right_part(view.tensor) else {0}
        for right in self._right_views.get(view.tensor, ()):
            if right.rows == view.rows:
                missing.difference_update(right.columns.indices.tolist())
            elif right.rows.count >= view.rows.count:
                return True
        return not missing

    def upstream_of(self, op: Op, output: int | None = None) -> tuple[list[Op], list[Op]]:
        """The ops without a right partner that lead to `op`, and the ops with one at which those start.

        `output` is the port's tensor for `op`. One that the port has computed later is no partner of an input, although
        it may hold the same values by chance.
        """
        end = output if output is not None and self._index.dump.is_in_order else len(self._index.dump)
        between, sources, waiting = set(), set(), list(op.parents)
        while waiting:
            parent = waiting.pop()
            if any(pair.tensor < end for pair in self.right_at.get(parent, ())) or parent.key in self.outcomes:
                sources.add(parent)
            elif parent not in between:
                between.add(parent)
                waiting += parent.parents
        return sorted(between, key=lambda own: own.time), sorted(sources, key=lambda own: own.time)

    def errors(self, ignored: Iterable[int]) -> dict[tuple[int, Size], float]:
        """The error of each tensor against its closest op of each size."""
        errors: dict[tuple[int, Size], float] = {}
        skipped = set(ignored)
        for pair, fit in self.fits.items():
            if pair.tensor not in skipped:
                key = (pair.tensor, pair.view.size)
                errors[key] = min(errors.get(key, 1), fit.error)
        return errors

    def copies_of_assumed(self) -> set[int]:
        moved = {pair.tensor for op in self._repeat_an_assumed for pair in self.right_at.get(op, ())}
        return moved | {view.tensor for outcome in self.outcomes.values() for view in outcome.copies}

    def _pair(self, tracer: Tracer, op: Op, reading: Reading, output: Tensor) -> None:
        ours = reading.read(output, tracer)
        resemblances = self._index.resembling(ours, reading.size)
        self.in_same_order.update(own.view.tensor for own in resemblances if own.agreement > limits.SAME_ORDER)
        views = [own.view for own in resemblances if own.distance < limits.CLOSE_DISTANCE]
        further = [own.view for own in resemblances[len(views) :] if own.distance < limits.FARTHEST_DISTANCE]
        views += [view for view in further if not self.is_right(view)][: limits.FURTHER_VIEWS]
        if not views:
            return
        expectation, best = self._expect(tracer, reading, output), None
        for view in views:
            pair, theirs = Pair(op, reading, view), self._read(view, ours)
            fit = self.fits[pair] = expectation.fit(theirs, self._index.dump.dtypes[view.tensor])
            if fit.is_right:
                self.right_at[op].append(pair)
                self._right_views[view.tensor].append(view)
                if best is None or fit.error < best[0]:
                    best = fit.error, theirs
        if best is not None and op.key not in self._assumed:
            _go_on_from(tracer, reading, output, best[1])

    def _assume(self, tracer: Tracer, op: Op, output: Tensor) -> None:
        pair = self._assumed[op.key]
        expectation = self._expect(tracer, pair.reading, output)
        ours, dtype = expectation.ours.clone(), self._index.dump.dtypes[pair.tensor]
        theirs = self._read(pair.view, ours)
        copies = [pair.view]
        for own in self._index.resembling(theirs, pair.view.size):
            if own.distance < limits.CLOSE_DISTANCE and _is_copy(self._read(own.view, theirs), theirs):
                copies.append(own.view)
        squared_z, fit = expectation.squared_z(theirs, dtype), expectation.fit(theirs, dtype)
        is_number = theirs.isfinite() | (ours <= limits.OUR_MASK)
        is_only_broken = not is_number.all() and expectation.fit(theirs.where(is_number, ours), dtype).is_right
        self.outcomes[op.key] = Outcome(pair, op, ours, theirs, squared_z, fit, is_only_broken, copies)
        _go_on_from(tracer, pair.reading, output, theirs)

    def _read(self, view: View, ours: Tensor) -> Tensor:
        theirs = in_the_order_of(ours, self._index.read(view), view.size)
        if not ours.min() <= limits.OUR_MASK:
            return theirs
        # The port's own value for a masked score, such as fp16's lowest, would count as a number in the next op.
        return ours.where((ours <= limits.OUR_MASK) & (theirs <= limits.THEIR_MASK), theirs)

    def _expect(self, tracer: Tracer, reading: Reading, output: Tensor) -> Expectation:
        ours, trace = reading.read(output, tracer), tracer.trace_of(output)
        noise = (reading.read(tracer.shadow_of(output), tracer) - ours) / SHADOW_UNIT
        return Expectation(ours, noise, trace.near_ties if trace else None, self._unit)


def _go_on_from(tracer: Tracer, reading: Reading, output: Tensor, theirs: Tensor) -> None:
    reading.write(output, theirs, tracer)
    if (shadow := tracer.shadow_of(output)) is not output:
        # The port's next kernel may round its input once more, and its weights.
        reading.write(shadow, tracer.perturbed(theirs), tracer)
    trace = tracer.trace_of(output)
    if trace and output.untyped_storage().nbytes() == output.nbytes:
        trace.near_ties = None


def _is_copy(one: Tensor, other: Tensor) -> bool:
    """Also after a cast to 16 bits."""
    share, typical = 4 * limits.ROUNDING["bf16"], float(other.abs().nan_to_num(0, 0).median())
    return bool(one.isclose(other, rtol=share, atol=share * min(typical, 1e4) + 1e-7, equal_nan=True).all())
