"""What a search found, as the `diagnosis` of a report."""

from __future__ import annotations

import math
from typing import Any

from .anatomy import Anatomy
from .clock import Clock
from .recipes import Theory
from .runner import Runner
from .search import Findings
from .suspects import Suspect

_LISTED_SUSPECTS = 5
_ABOUT_POSITIONS = ("rope", "positions", "mask", "cache")
# Two values this close name one setting.
_SAME_VALUE = 0.05


def conclude(findings: Findings, bad_blocks: list[int], runner: Runner, clock: Clock) -> dict[str, Any]:
    best = findings.named
    is_proven = best is not None and best.is_proof and findings.is_settled
    is_proven &= best is not None and all(_names_the_same(best.theory, other) for other in findings.equal)
    causes = [part.to_cause() for part in best.theory] if best else []
    if best is None or not best.is_proof:
        causes += [_bad_block(runner.anatomy, layer) for layer in bad_blocks]
        suspects = [suspect for suspect in findings.suspects if not bad_blocks or suspect.layer in bad_blocks]
        causes += [_suspect(runner.anatomy, suspect) for suspect in suspects[:_LISTED_SUSPECTS]]
    return {
        "proven": is_proven,
        "causes": causes,
        "reproduced": best is not None and best.is_proof,
        "equally": [[part.to_cause() for part in theory] for theory in findings.equal],
        "tell_apart": _telling_input(best.theory, findings.equal[0]) if best and findings.equal else None,
        "bad_blocks": bad_blocks,
        "tried": dict(findings.record.tried),
        "not_tried": [{"mistake": mistake, "reason": reason} for mistake, reason in findings.record.not_tried.items()],
        "forward_passes": runner.passes,
        "seconds": clock.seconds,
    }


def _names_the_same(theory: Theory, other: Theory) -> bool:
    """Whether two theories agree in their kinds, places and values, and differ only in a detail."""
    return len(theory) == len(other) and all(
        (ours.recipe.kind, ours.recipe.layer, ours.recipe.tensor)
        == (theirs.recipe.kind, theirs.recipe.layer, theirs.recipe.tensor)
        and math.isclose(ours.value or 0, theirs.value or 0, rel_tol=_SAME_VALUE)
        for ours, theirs in zip(theory, other, strict=True)
    )


def _telling_input(theory: Theory, other: Theory) -> str:
    ours, theirs = ({part.to_cause()["description"]: part.recipe for part in own} for own in (theory, other))
    recipes = [
        recipe for description, recipe in (ours | theirs).items() if (description in ours) != (description in theirs)
    ]
    if len({recipe.layer for recipe in recipes}) > 1:
        return "the port's layers, saved beside its logits"
    if any(recipe.kind in _ABOUT_POSITIONS for recipe in recipes):
        return "a sequence at least twice as long"
    return "whole rows of logits from a run in fp32, with its layers"


def _bad_block(anatomy: Anatomy, layer: int) -> dict[str, Any]:
    return {
        "kind": "weights",
        "description": f"block {layer}, which is wrong even on the port's own input",
        "look_at": f"the weights and the code of {anatomy.name(anatomy.blocks[layer].module)}",
        "layer": layer,
        "suspect": True,
    }


def _suspect(anatomy: Anatomy, suspect: Suspect) -> dict[str, Any]:
    block = anatomy.blocks[suspect.layer]
    module = anatomy.name(block.attention if suspect.part in ("attention", "head") else block.mlp or block.module)
    part = f"the {suspect.part}" if suspect.number is None else f"{suspect.part} {suspect.number}"
    return {
        "kind": "weights",
        "description": f"{part} of layer {suspect.layer} (lean {suspect.lean:.2f})",
        "look_at": f"the weights and the code of {module}",
        "layer": suspect.layer,
        "suspect": True,
    }
