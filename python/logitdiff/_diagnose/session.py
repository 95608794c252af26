"""One diagnosis, from a loaded model and a candidate to the facts of its report."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from .. import _native
from .._activations import Activations
from .._errors import InputError
from .anatomy import Anatomy
from .attention import editable_attention
from .bench import Bench
from .blocks import bad_blocks
from .clock import Clock, OutOfTimeError
from .conclusion import conclude
from .proof import Court, Hearing
from .recipes import Recipe
from .replay import Replay, in_precision
from .runner import Runner
from .search import Findings, Leads, Search
from .target import targets

# Faults of these shapes arise on the logits' way out, so no layer is searched for them.
_OUTSIDE_THE_MODEL = ("non-finite", "sequences-swapped", "vocabulary-range", "isolated", "truncated", "offset")


@dataclass(frozen=True)
class Result:
    diagnosis: dict[str, Any]
    # The measurements of the comparison, and of the one with the mistakes replayed.
    before: bytes
    after: bytes | None = None


def diagnose(
    model: nn.Module,
    name: str,
    candidate: _native.Run,
    options: str,
    budget: float,
    own_recipes: Sequence[Recipe] = (),
    weights: str | None = None,
) -> Result:
    """`options` are those of the comparison, as JSON, and `weights` the folder of a dequantised checkpoint.

    The model is left as it was found.
    """
    anatomy = Anatomy(model)
    with ExitStack() as stack:
        stack.enter_context(torch.no_grad())
        stack.enter_context(editable_attention(model))
        stack.enter_context(in_precision(anatomy, torch.float32))
        _freeze(stack.enter_context(Replay(anatomy)))
        court = Court(
            Runner(anatomy, candidate.tokens(), Activations(weights) if weights else None), candidate, name, options
        )
        return _diagnose(court, Clock(budget), own_recipes)


def _freeze(replay: Replay) -> None:
    """No dropout, and no gradients for the weights."""
    for module in replay.anatomy.model.modules():
        replay.set(module, "training", False)
    for parameter in replay.anatomy.model.parameters():
        replay.callback(parameter.requires_grad_, parameter.requires_grad)
        parameter.requires_grad_(False)


def _diagnose(court: Court, clock: Clock, own_recipes: Sequence[Recipe]) -> Result:
    clock.begin("Comparing")
    _check_tokens(court)
    reference = court.logits(())
    precision = json.loads(court.options).get("precision") or _native.baseline_precision(
        court.run_of(court.name, reference), court.candidate
    )
    if precision is not None and precision not in court.runner.dtypes:
        raise InputError(
            f"a mistake cannot be replayed in {precision}.\n"
            "Give the quantised weights as the checkpoint, and the activations' precision."
        )
    # Where nothing says the precision, only a match in fp32 can prove anything.
    baseline = court.logits((), precision or "fp32")
    before = court.hear_logits(reference, baseline if precision else None)
    if before.verdict in ("identical", "noise"):
        return Result(conclude(Findings(), [], court.runner, clock), before.measurements)
    if precision is None:
        precision = "fp32"
        court = replace(court, options=json.dumps(json.loads(court.options) | {"precision": precision}))

    bench = Bench(court.runner, targets(court.candidate, reference[0].shape[-1]), precision, clock)
    bench.measure_noise(reference, baseline)
    losses = bench.run_losses(reference)
    del reference, baseline
    findings, blocks, stopped = Findings(), [], None
    try:
        blocks = bad_blocks(court, precision) or []
        search = Search(bench, court, precision, _leads(before, losses, blocks), own_recipes)
        findings = search.findings
        search.run()
    except OutOfTimeError:
        stopped = "budget"
    except KeyboardInterrupt:
        stopped = "interrupted"
    diagnosis = conclude(findings, blocks, court.runner, clock) | {"stopped": stopped}
    return Result(diagnosis, before.measurements, findings.named.hearing.measurements if findings.named else None)


def _check_tokens(court: Court) -> None:
    embeddings = court.runner.anatomy.embeddings
    largest = max(max(tokens) for tokens in court.runner.sequences)
    if embeddings and largest >= embeddings[0].num_embeddings:
        raise InputError(
            f"{court.name}: the candidate's token {largest} is outside the vocabulary of "
            f"{embeddings[0].num_embeddings}.\n"
            "Check that the tokens come from this model's tokenizer."
        )


def _leads(before: Hearing, losses: list[torch.Tensor], blocks: list[int]) -> Leads:
    findings = json.loads(before.report.json())["findings"]
    onset = next((finding["first_position"] for finding in findings if finding["pattern"] == "onset"), None)
    is_outside = bool(findings) and all(finding["pattern"] in _OUTSIDE_THE_MODEL for finding in findings)
    return Leads(before, losses, onset, blocks, is_outside)
