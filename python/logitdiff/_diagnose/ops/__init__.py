"""The search for the first wrong op, in a dump of the candidate's activations under any names.

Goal
----
A kernel's bug is in no catalogue of mistakes. But up to the fault, each of the port's tensors equals one that the
reference computes, in some layout. So the reference is traced op by op, and its outputs are paired with the port's
tensors by their values. Each op then runs on the port's own input, and the first whose output is wrong is the place.

Words
-----
dump    the candidate's activations for one sequence
view    one way to read one of them as a matrix with a row for each position
pair    a view and an op of the reference; it is *right* if the two differ by no more than noise
walk    one forward pass that pairs tensors, and goes on from the port's values wherever they are right
stage   what comes before the blocks, one block, or what comes after them

Invariant
---------
A wrong name sends the user to the wrong kernel, so none is given unless the tests in `search.py` have shown it. Where
the fault may lie in a tensor without a partner, the report says so and names no op.

Files
-----
search.py          the tests by which a tensor is blamed
guesses.py         where a tensor that is not right may belong
effect.py          whether a difference reaches the logits
finding.py         the result, in the report's terms
passes.py          runs the model under a tracer
walk.py            pairs each op as it runs
fit.py             whether a tensor is right
index.py           finds the tensors that resemble an op's output
layouts.py         reads tensors as matrices
tracing.py         shows each op, and carries its noise along
decompositions.py  ops that other engines take in steps
dump.py            the candidate's tensors, and their names
limits.py          the thresholds, each with its reason
"""

from __future__ import annotations

from typing import Any

from ... import _native
from ..clock import Clock
from ..mistakes import Hypothesis
from ..replay import Replayer
from . import limits
from .dump import Dump
from .finding import describe
from .passes import Passes
from .search import OpSearch

# Mistakes of these kinds act where no op is traced.
_KINDS_OUTSIDE_THE_MODEL = ("input", "logits")


def find_first_wrong_op(
    replayer: Replayer, dump: _native.Dump, sequence: int, logits_fail: bool, clock: Clock
) -> dict[str, Any]:
    """The keys that it adds to the report's `diagnosis`."""
    clock.begin("Pairing the port's tensors with the reference's ops")
    passes = Passes(replayer, Dump(dump), sequence, clock)
    finest = limits.rounding_of(replayer.precision, passes.length)
    # An engine in fp32 may keep a cache or a table in 16 bits. That is named only if nothing worse is found.
    for unit in sorted({max(finest, limits.ROUNDING["bf16"]), finest}, reverse=True):
        search = OpSearch(passes, unit, logits_fail)
        if group := search.run():
            break
    return describe(search, group, passes, finest)


def accounts_for(mistakes: Hypothesis, op: dict[str, Any], replayer: Replayer, clock: Clock) -> bool:
    """Whether the first wrong op is right once the reference makes the mistakes.

    If it is not, they only imitate the fault's effect on the logits, as a factor on the MLP does a norm's epsilon.
    """
    native = replayer.candidate.dump(op["sequence"])
    assert native is not None
    dump = Dump(native)
    tensor = dump.names.index(op["tensor"])
    # A whole block's output is judged with the logits.
    if dump.is_a_whole_block(tensor) or any(mistake.kind in _KINDS_OUTSIDE_THE_MODEL for mistake in mistakes):
        return True
    passes = Passes(replayer, dump, op["sequence"], clock, mistakes)
    unit = limits.rounding_of(replayer.precision, passes.length)
    # A fitted value is only as exact as the logits allow, so a small share of the error may be left.
    unit = max(unit, limits.LEFT_BY_A_CAUSE * min(op["error"] or 0, limits.LARGEST_RIGHT_ERROR))
    return passes.walk(unit).has_a_right_part(tensor)
