"""The entry point: one search, from a comparison that has not passed to the `diagnosis` of its report."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from .. import _native
from .._errors import Declined
from .._executor.executor import Executor
from .._protocol import Search as SearchRequest
from . import limits
from .attention import editable_attention
from .blocks import find_bad_blocks
from .clock import Clock, OutOfTimeError
from .conclusion import conclude
from .configuration import Configuration
from .edits import DoesNotApplyError
from .loss import Loss
from .mistakes import NO_MISTAKES, KnownMistake
from .model_parts import ModelParts
from .ops import accounts_for, find_first_wrong_op
from .probes import design_probes
from .replay import Replayer
from .runner import Runner
from .sample import sample_candidate
from .search import Clues, Search, SearchResult
from .trials import Evaluator

# What a model's own code raises where it cannot run under the tracer.
_TRACING_ERRORS = (RuntimeError, LookupError, TypeError, ValueError)
_PASSES = ("identical", "noise")
# Errors of these shapes arise after the model has computed its logits, so no layer is searched for them.
_OUTSIDE_THE_MODEL = ("non-finite", "sequences-swapped", "vocabulary-range", "isolated", "truncated", "offset")


@dataclass(frozen=True)
class Result:
    diagnosis: dict[str, Any]
    # The measurements of the comparison with the mistakes replayed, if any are named.
    replayed: bytes | None
    # Sequences on which the candidate would tell apart the mistakes that fit equally.
    probes: list[list[int]]


def search(
    executor: Executor, request: SearchRequest, candidate: _native.Run, own_mistakes: Sequence[KnownMistake]
) -> Result:
    """The model is left as it was found.

    Raises:
        Declined: The model cannot compute in the candidate's precision.
    """
    comparison = request.comparison
    precision, options = comparison.precision, json.loads(comparison.options)
    if precision is None:
        # Where nothing says the candidate's precision, only a match in fp32 can prove anything.
        precision = options["precision"] = "fp32"
    elif precision == "tf32":
        # It has the mantissa of fp16, which any device can compute in.
        precision = "fp16"
    if not executor.can_compute_in(precision):
        raise Declined(f"the candidate seems to be in {precision}, and its weights were not given as the checkpoint")

    runner = Runner(executor, ModelParts(executor.model), candidate.tokens())
    replayer = Replayer(runner, candidate, precision, request.model_name, json.dumps(options))
    with (
        executor.evaluating(),
        editable_attention(executor.model),
        executor.computing_in("fp32"),
        _frozen_weights(executor.model),
    ):
        return _search_until_stopped(replayer, request, own_mistakes)


@contextmanager
def _frozen_weights(model: nn.Module) -> Iterator[None]:
    """Suspects are ranked by gradients, and those of the weights would only cost time and memory."""
    with ExitStack() as undo:
        for parameter in model.parameters():
            undo.callback(parameter.requires_grad_, parameter.requires_grad)
            parameter.requires_grad_(False)
        yield


def _search_until_stopped(replayer: Replayer, request: SearchRequest, own_mistakes: Sequence[KnownMistake]) -> Result:
    clock, report = Clock(request.budget_seconds), json.loads(request.comparison.report)
    running: Search | None = None
    bad_blocks: list[int] = []
    of_ops: dict[str, Any] = {}
    stopped, fits_the_dump = None, True
    try:
        of_ops = _search_the_dump(replayer, report, clock)
        wrong_op = of_ops.get("first_wrong_op")
        if wrong_op or report["verdict"] not in _PASSES:
            clock.begin("Measuring the noise")
            evaluator = _measure_noise(replayer, request.comparison.trusted_files, clock)
            bad_blocks = find_bad_blocks(replayer)
            clues = _clues(report, bad_blocks, wrong_op, _configuration(replayer, request))
            running = Search(evaluator, replayer, clues, own_mistakes)
            running.run()
            fits_the_dump = _fits_the_dump(running.result(), wrong_op, replayer, clock)
    except OutOfTimeError:
        stopped = "budget"
    except KeyboardInterrupt:
        stopped = "interrupted"

    result = running.result() if running else SearchResult()
    diagnosis = conclude(result, bad_blocks, replayer.runner.parts)
    diagnosis |= of_ops | {"not_tried": of_ops.get("not_tried", []) + diagnosis["not_tried"]}
    if not fits_the_dump:
        diagnosis |= {"proven": False, "reproduced": False, "equally": [], "tell_apart": None}
    elif stopped:
        # It may have been stopped before its mistakes were held against the dump.
        diagnosis["proven"] = False
    probes = []
    if request.comparison.can_be_asked and diagnosis["reproduced"] and not (diagnosis["proven"] or stopped):
        probes = _probes_for(result, replayer, clock)
    diagnosis |= {"forward_passes": replayer.runner.forward_passes, "seconds": clock.seconds, "stopped": stopped}
    return Result(diagnosis, result.best.comparison.measurements if result.best else None, probes)


def _fits_the_dump(result: SearchResult, wrong_op: dict[str, Any] | None, replayer: Replayer, clock: Clock) -> bool:
    """False if mistakes reproduce the logits, and are shown to leave the first wrong op wrong."""
    if wrong_op is None or result.best is None or not result.best.reproduces:
        return True
    try:
        return accounts_for(result.best.hypothesis, wrong_op, replayer, clock)
    except _TRACING_ERRORS:
        return True


def _probes_for(result: SearchResult, replayer: Replayer, clock: Clock) -> list[list[int]]:
    assert result.best is not None
    clock.begin("Looking for a sequence that tells the mistakes apart")
    try:
        return design_probes(result.best.hypothesis, result.ties, replayer)
    except (DoesNotApplyError, IndexError, RuntimeError):
        # A mistake such as attended padding is made for the run's own sequences, and may not carry over to others.
        return []


def _search_the_dump(replayer: Replayer, report: dict[str, Any], clock: Clock) -> dict[str, Any]:
    """Only the sequence with the worst position is searched."""
    sequence = report["worst"][0]["sequence"] if report["worst"] else 0
    dump = replayer.candidate.dump(sequence)
    if dump is None:
        return {}
    try:
        with clock.within_a_share(limits.SHARE_FOR_OPS):
            return find_first_wrong_op(replayer, dump, sequence, report["verdict"] not in _PASSES, clock)
    except OutOfTimeError:
        doubt = "the time ran out before all were checked; give a larger budget, or dump fewer tokens"
        return {"pairing": {"tensors": len(dump.tensors()), "right": 0, "unpaired": [], "doubt": doubt}}
    except _TRACING_ERRORS as error:
        # Not every model's code can be traced, and the search for mistakes does not need that.
        reason = f"the model cannot be traced ({str(error)[:100]})"
    return {"not_tried": [{"mistake": "the search for the first wrong op", "reason": reason}]}


def _measure_noise(replayer: Replayer, trusted_files: list[str], clock: Clock) -> Evaluator:
    recorded = _recorded_logits(trusted_files, replayer.runner) if replayer.runner.is_streamed else None
    reference, baseline = recorded or [replay.logits for replay in replayer.replay_with_baseline(NO_MISTAKES)]
    samples = sample_candidate(replayer.candidate, vocabulary=reference[0].shape[-1])
    loss = Loss(samples, reference, baseline, replayer.precision)
    evaluator = Evaluator(replayer.runner, loss, loss.of_run(reference), clock)
    evaluator.remember(NO_MISTAKES, reference)
    return evaluator


def _recorded_logits(files: list[str], runner: Runner) -> list[list[Tensor]] | None:
    """Each sequence's, from the comparison's reference and baseline. None unless both hold whole rows."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        runs = [load_file(file)["logits"].split(list(map(len, runner.sequences))) for file in files]
    except (SafetensorError, KeyError, RuntimeError):
        return None
    return [list(run) for run in runs] if len(runs) == 2 else None


def _configuration(replayer: Replayer, request: SearchRequest) -> Configuration | None:
    """None for a module that is not of transformers, or whose class cannot be built from its settings alone."""
    model, source = replayer.runner.parts.model, request.model
    try:
        # A live module's settings may have been changed since it was loaded.
        is_live = source.live_index is not None
        spelt = None if is_live else model.config.get_config_dict(source.name, revision=source.revision)[0]
        return Configuration(model, spelt)
    except Exception:
        return None


def _clues(
    report: dict[str, Any], bad_blocks: list[int], wrong_op: dict[str, Any] | None, configuration: Configuration | None
) -> Clues:
    findings = report["findings"]
    onsets = [finding["first_position"] for finding in findings if finding["pattern"] == "onset"]
    is_outside = bool(findings) and all(finding["pattern"] in _OUTSIDE_THE_MODEL for finding in findings)
    wrong_layers = [wrong_op["layer"], *wrong_op["other_layers"]] if wrong_op else None
    onset = onsets[0] if onsets else None
    return Clues(report["opinion"]["ratio"], onset, is_outside, bad_blocks, wrong_layers, configuration)
