"""Turns the result of a search into the `diagnosis` of a report."""

from __future__ import annotations

import math
from typing import Any

from . import limits
from .mistakes import NO_MISTAKES, Hypothesis
from .model_parts import ModelParts
from .search import SearchResult
from .suspects import Suspect

# Mistakes of these kinds differ more from each other as a sequence gets longer.
_KINDS_ABOUT_POSITIONS = ("rope", "positions", "mask", "cache")


def conclude(result: SearchResult, bad_blocks: list[int], parts: ModelParts) -> dict[str, Any]:
    best = result.best.hypothesis if result.best else NO_MISTAKES
    is_reproduced = result.best is not None and result.best.reproduces
    is_the_only_answer = result.are_alternatives_checked and all(_is_same_answer(best, tie) for tie in result.ties)

    causes = _causes(best)
    if not is_reproduced:
        causes += _places_to_look(result, bad_blocks, parts)
    return {
        "proven": is_reproduced and is_the_only_answer,
        "reproduced": is_reproduced,
        "causes": causes,
        "equally": [_causes(tie) for tie in (*result.ties, *result.synonyms)],
        "tell_apart": _input_to_tell_apart(best, result.ties[0]) if best and result.ties else None,
        "bad_blocks": bad_blocks,
        "tried": dict(result.coverage.tried),
        "not_tried": [{"mistake": mistake, "reason": reason} for mistake, reason in result.coverage.not_tried.items()],
    }


def _causes(hypothesis: Hypothesis) -> list[dict[str, Any]]:
    return [mistake.to_cause() for mistake in hypothesis]


def _is_same_answer(hypothesis: Hypothesis, other: Hypothesis) -> bool:
    """Whether the two send the user to the same place, as two forms of GELU do. Such a tie does not forbid a proof."""
    if len(hypothesis) != len(other):
        return False
    for ours, theirs in zip(hypothesis, other, strict=True):
        if (ours.kind, ours.layer, ours.tensor) != (theirs.kind, theirs.layer, theirs.tensor):
            return False
        if ours.setting and theirs.setting and ours.setting != theirs.setting:
            return False
        if not math.isclose(ours.value or 0, theirs.value or 0, rel_tol=limits.SAME_VALUE):
            return False
    return True


def _input_to_tell_apart(hypothesis: Hypothesis, other: Hypothesis) -> str:
    shared = {mistake.description for mistake in hypothesis} & {mistake.description for mistake in other}
    differing = [mistake for mistake in (*hypothesis, *other) if mistake.description not in shared]
    if len({mistake.layer for mistake in differing}) > 1:
        return "the port's layers, saved beside its logits"
    if any(mistake.kind in _KINDS_ABOUT_POSITIONS for mistake in differing):
        return "a sequence at least twice as long"
    return "whole rows of logits from a run in fp32, with its layers"


def _places_to_look(result: SearchResult, bad_blocks: list[int], parts: ModelParts) -> list[dict[str, Any]]:
    """The blocks that are known to be wrong, and the suspects. If there are such blocks, only the suspects in them."""
    suspects = [suspect for suspect in result.suspects if not bad_blocks or suspect.layer in bad_blocks]
    suspects = [suspect for suspect in suspects if suspect.lean >= limits.LEAST_REPORTED_LEAN]
    places = [_bad_block_as_cause(parts, layer) for layer in bad_blocks]
    return places + [_suspect_as_cause(parts, suspect) for suspect in suspects[: limits.MOST_REPORTED_SUSPECTS]]


def _bad_block_as_cause(parts: ModelParts, layer: int) -> dict[str, Any]:
    return {
        "kind": "weights",
        "description": f"block {layer}, which is wrong even on the port's own input",
        "look_at": f"the weights and the code of {parts.name(parts.blocks[layer].module)}",
        "layer": layer,
        "suspect": True,
    }


def _suspect_as_cause(parts: ModelParts, suspect: Suspect) -> dict[str, Any]:
    block = parts.blocks[suspect.layer]
    module = block.attention if suspect.part in ("attention", "head") else block.mlp or block.module
    part = f"the {suspect.part}" if suspect.number is None else f"{suspect.part} {suspect.number}"
    return {
        "kind": "weights",
        "description": f"{part} of layer {suspect.layer} (lean {suspect.lean:.2f})",
        "look_at": f"the weights and the code of {parts.name(module)}",
        "layer": suspect.layer,
        "suspect": True,
    }
