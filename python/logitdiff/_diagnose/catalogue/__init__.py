"""The mistakes that the reference can be made to commit. docs/guides/diagnose.md lists them.

Each function takes a `Scene` and yields its recipes, for the whole model or for one layer. Where the model lacks what a
mistake needs, it yields `NotTried`. Two mistakes that compute the same function are one recipe, whose words name both.
"""

from __future__ import annotations

from collections.abc import Callable

from ..recipes import Recipes, Scene
from . import attention, ends, norms, positions, rope, routing, weights

Family = Callable[[Scene], Recipes]

# These start at a position, so they are tried first where the error does.
WITH_AN_ONSET: list[Family] = [attention.windows, attention.lost_cache, positions.restarts]

OF_THE_WHOLE_MODEL: list[Family] = [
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
OF_A_LAYER: list[Family] = [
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
    weights.weak_parts,
    routing.gates,
    routing.misplaced_experts,
]
