"""Turns the result of the search into the `first_wrong_op` and the `pairing` of a report."""

from __future__ import annotations

from typing import Any

from ... import _native
from . import guesses, limits
from .passes import Passes
from .search import Group, OpSearch
from .tracing import Op
from .walk import Outcome, Walk


def describe(search: OpSearch, group: Group | None, passes: Passes, finest_unit: float) -> dict[str, Any]:
    """`finest_unit` is the rounding of the candidate's precision, which the search may have relaxed."""
    if group is None:
        return {"pairing": _pairing(search.base, passes, None)}
    # With the same op assumed in every layer, the walk pairs all that follows, also where a kernel is wrong throughout.
    assumed = [own for pair in group for own in guesses.in_every_layer(pair, search.base, passes.index)]
    walk = passes.walk(search.unit, assumed)
    outcomes = [own for own in walk.outcomes.values() if own.pair.op.role == group[0].op.role]
    blamed = walk.outcomes[group[0].op.key]
    wrong = [own for own in outcomes if own is blamed or _has_the_same_fault(own, blamed, search.unit / finest_unit)]
    if any(own.op.time < blamed.op.time and _is_the_ports_own_way(own, search.base) for own in wrong):
        walk = passes.walk(search.unit, group)
        wrong = [walk.outcomes[group[0].op.key]]

    tensor = _name_of(wrong[0], walk, passes)
    doubt: str | None
    if tensor is None:
        doubt = f"the port seems to skip {_place_of(wrong[0].pair.op)}, and no name says which tensor that should give"
    else:
        doubt = _doubt_about(tensor, wrong[0].op, walk, passes)
    if tensor is None or doubt:
        return {"pairing": _pairing(walk, passes, doubt)}
    op = _wrong_op(wrong[0], passes.index.dump.names[tensor], search.unit / finest_unit, passes)
    op["other_layers"] = [own.pair.op.layer for own in wrong[1:]]
    return {"first_wrong_op": op, "pairing": _pairing(walk, passes, None)}


def _has_the_same_fault(other: Outcome, blamed: Outcome, relaxation: float) -> bool:
    """It may be too small in some layers to have been blamed itself."""
    is_wrong = other.fit.excess * relaxation**2 > 1
    return is_wrong and 1 / limits.SAME_FAULT < other.fit.error / blamed.fit.error < limits.SAME_FAULT


def _is_the_ports_own_way(outcome: Outcome, base: Walk) -> bool:
    """As when it scales Q early: the tensor is far from the reference's, and yet the next one is right without it."""
    if outcome.fit.error < limits.CLOSE_ERROR:
        return False
    op = outcome.pair.op
    later = [pair.op for pair in base.right_pairs() if pair.op.stage == op.stage and pair.op.time > op.time]
    return any(op in ops for own in later if not own.is_copy for ops in base.upstream_of(own))


def _name_of(outcome: Outcome, walk: Walk, passes: Passes) -> int | None:
    """Of the tensors that hold the wrong values, the one that computed them."""
    dump, op = passes.index.dump, outcome.op
    earlier = {pair.view for pair in walk.right_pairs() if pair.op.time <= op.time}
    if outcome.fit.is_right:
        return outcome.pair.tensor
    if outcome.pair.view not in earlier:
        right_before = {view.tensor for view in earlier}
        if any(view.tensor in right_before and view not in earlier and walk.is_right(view) for view in outcome.copies):
            # The op has handed on a part of its input, as a skipped sum does its first term. Views of that are right.
            computed = dump.named_as_ops([view.tensor for view in outcome.copies if view.tensor not in right_before])
            return dump.first_of(computed, op.layer) if computed else None
        return dump.first_of([view.tensor for view in outcome.copies if view not in earlier], op.layer)

    # The op has done nothing, so its output is also the right output of an earlier one.
    copies = sorted({view.tensor for view in outcome.copies})
    patterns = walk.patterns_right_as(op)
    if expected := [tensor for tensor in copies if dump.pattern_of(tensor) in patterns]:
        return dump.first_of(expected, op.layer)
    computed = dump.steps_among(copies)
    return computed[1] if len(computed) == 2 and dump.is_in_order else None


def _doubt_about(tensor: int, op: Op, walk: Walk, passes: Passes) -> str | None:
    """A tensor without a partner between the op's inputs and its output may be the wrong one."""
    dump, unchecked = passes.index.dump, _unpaired(walk, passes)
    unchecked = [own for own in unchecked if passes.index.views_of[own] and own not in walk.in_same_order]
    between, sources = walk.upstream_of(op, tensor)
    if dump.is_in_order:
        inputs = [pair.tensor for source in sources for pair in walk.right_at[source]]
        last_input = max((own for own in inputs if own < tensor), default=-1)
        if all(own.is_copy for own in between):
            # The op takes right inputs as they are, so only its own steps count, and not another branch's.
            last_input = max((own for own in range(tensor) if walk.has_a_right_part(own)), default=-1)
        unchecked = [own for own in unchecked if last_input < own < tensor]
    else:
        fitting = guesses.by_size(walk, passes.index, between, unchecked)
        could_be_before = {pair.tensor for pair in fitting if dump.layer_of(pair.tensor) == pair.op.layer}
        unchecked = [own for own in unchecked if own in could_be_before or dump.lies_in(own, tensor)]
    if not unchecked:
        return None
    names = ", ".join(dump.names[own] for own in unchecked[: limits.MOST_NAMED])
    return (
        f"{dump.names[tensor]} is wrong, but the fault may lie just before it, in a tensor without a partner: {names}"
    )


def _wrong_op(outcome: Outcome, name: str, relaxation: float, passes: Passes) -> dict[str, Any]:
    pair, squared_z = outcome.pair, outcome.squared_z * relaxation**2
    head_size = pair.reading.head_size or passes.head_size_of(pair.op, pair.view)
    # Channels are counted as the port has them.
    channels = pair.view.columns.indices.argsort()
    by_position, by_channel = squared_z.mean(1), squared_z.mean(0)[channels]
    positions, heads, wrong_channels = _native.wrong_places(by_position.tolist(), by_channel.tolist(), head_size)
    difference = (outcome.theirs - outcome.ours).where(outcome.ours > limits.OUR_MASK, 0)
    error = float(difference.norm() / outcome.ours.where(outcome.ours > limits.OUR_MASK, 0).norm())
    return {
        "tensor": name,
        "layer": pair.op.layer,
        "partner": _place_of(pair.op),
        "error": error if error < float("inf") else None,
        "sequence": passes.sequence,
        "positions": [passes.length - len(squared_z) + own for own in positions],
        "heads": heads,
        "channels": wrong_channels if pair.view.size.slots == 1 else [],
    }


def _place_of(op: Op) -> str:
    while op.is_copy and op.parents:
        op = op.parents[0]
    return f"{op.name} in {op.key.module or 'the model'}"


def _pairing(walk: Walk, passes: Passes, doubt: str | None) -> dict[str, Any]:
    dump, unpaired = passes.index.dump, _unpaired(walk, passes)
    paired = sum(walk.has_a_right_part(tensor) for tensor in range(len(dump)))
    return {"tensors": len(dump), "right": paired, "unpaired": [dump.names[own] for own in unpaired], "doubt": doubt}


def _unpaired(walk: Walk, passes: Passes) -> list[int]:
    known = walk.copies_of_assumed() | passes.index.trivial
    return [own for own in range(len(passes.index.dump)) if own not in known and not walk.has_a_right_part(own)]
