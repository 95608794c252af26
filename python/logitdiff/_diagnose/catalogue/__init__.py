"""The mistakes that the reference can be edited to make. docs/guides/diagnose.md lists them.

Each public function of these files is a *group* of related mistakes. It takes a `Scope`, which asks for mistakes in the
whole model or in one layer, and yields a `KnownMistake` for each. Where the model lacks what the group needs, it yields
`NotTried`. Rare mistakes are yielded only for the whole model, since trying one in each layer costs a trial for each.

Two mistakes that compute the same function are one entry, whose description names both. As two, they would always tie.

To add a group, write such a function, and put it in one of the three lists below.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..mistakes import Entries, Scope
from . import attention, ends, norms, positions, rope, routing, weights
from .weights import IN_EVERY_LAYER as IN_EVERY_LAYER

Group = Callable[[Scope], Entries]

# These begin to act at some position. They are tried at the positions where the error starts.
WITH_AN_ONSET: list[Group] = [attention.windows, attention.lost_cache, positions.restarts]

OF_THE_WHOLE_MODEL: list[Group] = [
    ends.logits,
    ends.tokens,
    ends.padding,
    ends.embedding_scale,
    positions.numbering,
    rope.frequencies,
    rope.angles,
    norms.final_norm,
    weights.residual_scale,
    weights.residual_order,
]

# These are tried in all layers at once, and then in each.
OF_A_LAYER: list[Group] = [
    attention.scale,
    attention.masks,
    attention.shared_heads,
    rope.layouts,
    norms.epsilon,
    norms.forms,
    weights.activations,
    weights.transposed,
    weights.swapped,
    weights.fused_order,
    weights.lost_biases,
    weights.lost_or_scaled_parts,
    routing.gates,
    routing.expert_count,
    routing.misplaced_experts,
]


def entries(groups: Iterable[Group], scope: Scope) -> Entries:
    for group in groups:
        yield from group(scope)
