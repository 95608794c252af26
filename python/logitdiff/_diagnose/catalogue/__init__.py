"""The mistakes that the reference can be edited to make. docs/guides/diagnose.md lists them.

Each public function of these files is a *group* of related mistakes. It takes a `Scope`, which asks for mistakes in the
whole model or in one layer, and yields a `KnownMistake` for each. Where the model lacks what the group needs, it yields
`NotTried`. Rare mistakes are yielded only for the whole model, since trying one in each layer costs a trial for each.

Two mistakes that compute the same function are one entry, whose description names both. As two, they would always tie.

To add a group, write such a function, and put it in one of the lists below. `settings` needs no additions: it derives
its mistakes from the model.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from ..attention import is_editable
from ..mistakes import Entries, KnownMistake, Scope
from . import (
    additions,
    attention,
    decoding,
    ends,
    gated_norms,
    norms,
    positions,
    recurrent,
    rope,
    routing,
    settings,
    weights,
)
from .weights import IN_EVERY_LAYER as IN_EVERY_LAYER

Group = Callable[[Scope], Entries]

# These begin to act at some position. They are tried at the positions where the error starts.
WITH_AN_ONSET: list[Group] = [
    attention.windows,
    attention.lost_cache,
    positions.restarts,
    decoding.lost_position_embeddings,
    decoding.lost_state,
]

OF_THE_WHOLE_MODEL: list[Group] = [
    ends.logits,
    ends.tokens,
    ends.padding,
    ends.embedding_scale,
    positions.numbering,
    rope.frequencies,
    rope.angles,
    norms.final_norm,
    norms.of_one_kind,
    weights.lost_vectors,
    weights.residual_scale,
    weights.activation_table,
    gated_norms.forms,
    recurrent.convolution,
    recurrent.l2_norms,
    additions.attention_gate,
    additions.shared_experts,
    additions.late_norms,
    additions.own_glu,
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
    recurrent.steps,
    routing.router_scores,
    routing.gates,
    routing.expert_count,
    routing.misplaced_experts,
]


# These are tried in all layers of one type too, where a model has several.
OF_A_TYPE_OF_LAYER: list[Group] = [attention.scale, attention.shared_heads, rope.layouts]


def in_whole_model(scope: Scope) -> Entries:
    """All but those with an onset."""
    known = list(entries(OF_THE_WHOLE_MODEL + OF_A_LAYER, scope))
    yield from known
    covered = {entry.setting for entry in known if isinstance(entry, KnownMistake) and entry.parameter}
    yield from settings.derived(scope, covered)

    with_attention = [block for block in scope.blocks if is_editable(block.attention)]
    types = dict.fromkeys(map(scope.parts.type_of, with_attention))
    for layer_type in types if len(types) > 1 else ():
        for entry in entries(OF_A_TYPE_OF_LAYER, replace(scope, layer_type=layer_type)):
            if isinstance(entry, KnownMistake):
                yield replace(entry, does=f"{entry.does}, but only in its layers of {layer_type}")


def entries(groups: Iterable[Group], scope: Scope) -> Entries:
    for group in groups:
        yield from group(scope)
