"""One search, from a comparison that has failed to the `diagnosis` of its report."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch

from .. import _native
from .._errors import Declined
from .._executor.executor import Executor
from .._protocol import Search as SearchRequest
from .anatomy import Anatomy
from .attention import editable_attention
from .bench import Bench
from .blocks import bad_blocks
from .clock import Clock, OutOfTimeError
from .conclusion import conclude
from .proof import Court
from .recipes import Recipe
from .replay import Replay
from .runner import Runner
from .search import Findings, Leads, Search
from .target import targets

# Faults of these shapes arise on the logits' way out, so no layer is searched for them.
_OUTSIDE_THE_MODEL = ("non-finite", "sequences-swapped", "vocabulary-range", "isolated", "truncated", "offset")


@dataclass(frozen=True)
class Result:
    diagnosis: dict[str, Any]
    # The measurements of the comparison with the mistakes replayed, if any are named.
    replayed: bytes | None


def search(executor: Executor, request: SearchRequest, candidate: _native.Run, own_recipes: Sequence[Recipe]) -> Result:
    """The model is left as it was found.

    Raises:
        Declined: The model cannot compute in the candidate's precision.
    """
    comparison = request.comparison
    # Where nothing says the precision, only a match in fp32 can prove anything.
    held_to = comparison.precision or "fp32"
    options = json.loads(comparison.options)
    if comparison.precision is None:
        options["precision"] = held_to
    # tf32 has the mantissa of fp16.
    precision = "fp16" if held_to == "tf32" else held_to
    if not executor.can_compute_in(precision):
        raise Declined(f"the candidate seems to be in {precision}, and its weights were not given as the checkpoint")

    anatomy = Anatomy(executor.model)
    with ExitStack() as stack:
        stack.enter_context(executor.evaluating())
        stack.enter_context(editable_attention(executor.model))
        stack.enter_context(executor.computing_in("fp32"))
        _freeze_weights(stack.enter_context(Replay(anatomy)))
        runner = Runner(executor, anatomy, candidate.tokens())
        court = Court(runner, candidate, request.model_name, json.dumps(options))
        return _search(court, precision, json.loads(comparison.report), Clock(request.budget_seconds), own_recipes)


def _freeze_weights(replay: Replay) -> None:
    """Suspects are ranked by gradients, which the weights themselves must not collect."""
    for parameter in replay.anatomy.model.parameters():
        replay.callback(parameter.requires_grad_, parameter.requires_grad)
        parameter.requires_grad_(False)


def _search(
    court: Court, precision: str, report: dict[str, Any], clock: Clock, own_recipes: Sequence[Recipe]
) -> Result:
    findings, blocks, stopped = Findings(), [], None
    try:
        clock.begin("Measuring the noise")
        reference = court.logits(())
        bench = Bench(court.runner, targets(court.candidate, reference[0].shape[-1]), precision, clock)
        bench.measure_noise(reference, court.logits((), precision))
        losses = bench.run_losses(reference)
        del reference
        blocks = bad_blocks(court, precision) or []
        search = Search(bench, court, precision, _leads(report, losses, blocks), own_recipes)
        findings = search.findings
        search.run()
    except OutOfTimeError:
        stopped = "budget"
    except KeyboardInterrupt:
        stopped = "interrupted"
    diagnosis = conclude(findings, blocks, court.runner, clock) | {"stopped": stopped}
    return Result(diagnosis, findings.named.hearing.measurements if findings.named else None)


def _leads(report: dict[str, Any], losses: list[torch.Tensor], blocks: list[int]) -> Leads:
    findings = report["findings"]
    onset = next((finding["first_position"] for finding in findings if finding["pattern"] == "onset"), None)
    is_outside = bool(findings) and all(finding["pattern"] in _OUTSIDE_THE_MODEL for finding in findings)
    return Leads(report["opinion"]["ratio"], losses, onset, blocks, is_outside)
