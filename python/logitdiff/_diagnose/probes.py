"""Designs sequences on which two hypotheses differ, for a candidate that can be asked again.

Two mistakes may fit one run equally, as a window of 40 and chunks of 40 do on 42 tokens. A few kinds of sequence are
run with each of the two, and the one on which their logits lie furthest apart is chosen:

    separation = the mean over its positions of ln(1 + (distance between the two / noise)^2) / 2

That is the loss by which the wrong one would then be worse.
"""

from __future__ import annotations

import random
from collections.abc import Sequence

from torch import Tensor

from .._model_kinds import longest_sequence
from . import limits
from .mistakes import Hypothesis
from .replay import Replayer


def design_probes(best: Hypothesis, ties: Sequence[Hypothesis], replayer: Replayer) -> list[list[int]]:
    """For each tie the sequence that tells it best from `best`, if any does."""
    probes = _kinds_of_sequence(replayer)
    runner = replayer.runner.on_other_sequences(probes)

    def logits_of(hypothesis: Hypothesis, precision: str | None = None) -> list[Tensor]:
        return runner.for_each_sequence(hypothesis, precision, lambda edits, own: _sampled(runner.logits(edits, own)))

    exact, chosen = logits_of(best), set()
    noises = [_distance(*pair) for pair in zip(exact, logits_of(best, replayer.precision), strict=True)]
    for tie in ties:
        separations = []
        for ours, theirs, noise in zip(exact, logits_of(tie), noises, strict=True):
            ratios = _distance(ours, theirs) / noise.clamp_min(max(float(noise.median()), limits.LEAST_NOISE))
            separations.append(float(ratios.square().log1p().nan_to_num(0).mean()) / 2)
        if max(separations) > limits.LEAST_SEPARATION:
            chosen.add(separations.index(max(separations)))
    return [probes[own] for own in sorted(chosen)]


def _kinds_of_sequence(replayer: Replayer) -> list[list[int]]:
    """All are made of the run's own tokens, which the candidate is known to take."""
    sequences, config = replayer.runner.sequences, getattr(replayer.runner.parts.model, "config", None)
    tokens, longest = [token for sequence in sequences for token in sequence], max(map(len, sequences))
    context = longest_sequence(config.get_text_config()) if config and hasattr(config, "get_text_config") else None
    # A server needs room to generate after the prompt.
    room = max(context - limits.TOKENS_TO_SPARE, longest) if context else limits.LONGEST_PROBE
    length = min(limits.PROBE_GROWTH * longest, max(limits.LONGEST_PROBE, longest), room)
    rng = random.Random(0)
    # What comes twice is predicted by looking back, so that a mistake in positions or in the mask is loud.
    repeated = (rng.choices(tokens, k=(length + 1) // 2) * 2)[:length]
    few = rng.choices(rng.choices(tokens, k=3), k=length)
    return [(tokens * length)[:length], rng.choices(tokens, k=length), repeated, few]


def _sampled(logits: Tensor) -> Tensor:
    return logits[:, :: max(logits.shape[1] // limits.PROBED_IDS, 1)].float().cpu().clone()


def _distance(one: Tensor, other: Tensor) -> Tensor:
    return (one - other).std(1)
