"""Decides whether a hypothesis reproduces the candidate.

The hypothesis is replayed twice: in fp32 as the reference, and in the candidate's precision as the baseline. The judge
then compares the candidate with those two. A pass is not enough, since a faint error would pass with any mistake that
happens to remove a part of it. With `before` and `after` the judge's ratio of error to noise without and with the
mistakes, and `gain` the mean loss that they remove at the positions that had an error, all of these must hold:

1. The judge passes the candidate. A mistake can make the baseline so noisy that the judge passes nothing. It is then
   enough that the candidate is within that noise, and gain > 1.
2. after <= sqrt(1 + 0.1 * (before^2 - 1)), but that limit is at least 1.12 and at most 1.5.
3. gain > 0.1.

Independent errors add in squares, so before^2 - 1 is the fault's own part of the variance, and rule 2 lets a tenth of
that remain. 1.12 is a ratio that correct runs reach. In fp32 the limit is doubled, since the order of a sum changes
the noise so much there.

For example, a bf16 port is at 2 times the noise, so rule 2 allows sqrt(1 + 0.1 * 3) = 1.14. A mistake that leaves 1.3,
with a gain of 0.4, does not reproduce the port even if the judge passes it. One that leaves 1.05 does.

To be *proven*, a hypothesis must also beat its alternatives: see `alternatives.py`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from . import limits
from .fitting import refine
from .mistakes import Hypothesis
from .prefix import Prefix
from .replay import Comparison, Replay, Replayer
from .trials import Evaluator


@dataclass(frozen=True)
class Explanation:
    """A hypothesis that was replayed and judged."""

    hypothesis: Hypothesis
    # The loss at each affected position, and the mean by which the hypothesis lowers it.
    losses: Tensor
    gain: float
    # Its logits at the candidate's sampled ids.
    logits: Tensor
    comparison: Comparison
    reproduces: bool


def reproduces(ratio_before: float, after: Comparison, gain: float, precision: str) -> bool:
    """The three rules above."""
    only_baseline_is_doubted = after.is_within_floor and gain > limits.GAIN_OVER_NOISY_BASELINE
    if not (after.passes or only_baseline_is_doubted):
        return False

    squared_fault = max(ratio_before**2 - 1, 0)
    most_ratio = max(math.sqrt(1 + limits.UNEXPLAINED_SHARE * squared_fault), limits.RATIO_OF_CORRECT_RUNS)
    most_ratio = min(most_ratio, limits.MOST_RATIO_LEFT)
    if precision == "fp32":
        most_ratio *= limits.ROOM_IN_FP32
    return after.ratio <= most_ratio and gain > limits.LEAST_REPLAY_GAIN


class Prover:
    """Takes hypotheses from the prefix to the whole run, and keeps the best explanation so far."""

    def __init__(self, evaluator: Evaluator, replayer: Replayer, prefix: Prefix, ratio_before: float) -> None:
        self.best: Explanation | None = None
        self._evaluator, self._replayer, self._ratio_before = evaluator, replayer, ratio_before
        self._whole_sequence = Prefix(prefix.sequence, len(evaluator.runner.sequences[prefix.sequence]))

        # Gains are taken only where there was an error, so that a fault at a few positions is not averaged away. For a
        # very faint fault the threshold is lowered, so that some positions still count.
        losses = torch.cat(list(evaluator.initial_losses))
        self._is_affected = losses >= min(limits.AFFECTED_LOSS, float(losses.max()) / 2)
        self._losses_before = losses[self._is_affected]

    @property
    def has_reproduced(self) -> bool:
        return self.best is not None and self.best.reproduces

    def replay_and_compare(self, hypothesis: Hypothesis, *, is_preferred: bool = False) -> None:
        """Makes the hypothesis `best`, unless it explains next to nothing or less than the best so far.

        One that `is_preferred` fits about as well as the best, and takes its place if it reproduces the candidate too.
        """
        hypothesis = self.refined(hypothesis)
        descriptions = " and ".join(mistake.description for mistake in hypothesis)
        self._evaluator.clock.begin(f"Replaying the whole run, given that {descriptions}")

        # A loaded model saves the baseline where the reference explains too little, and a streamed one saves a reading.
        if self._evaluator.runner.is_streamed:
            reference, baseline = self._replayer.replay_with_baseline(hypothesis)
        else:
            reference, baseline = self._replayer.replay(hypothesis), None
        self._evaluator.remember(hypothesis, reference.logits)
        losses = self.affected_losses(reference)
        gain = float((self._losses_before - losses).mean())
        if gain < limits.LEAST_REPLAY_GAIN:
            return
        if self.best is not None and gain < self.best.gain - limits.NEGLIGIBLE_LOSS and not is_preferred:
            return

        # The baseline makes the mistakes too, because a broken model can be much noisier than the sound one.
        baseline = baseline or self._replayer.replay(hypothesis, as_baseline=True)
        comparison = self._replayer.compare(reference, baseline)
        is_reproduced = reproduces(self._ratio_before, comparison, gain, self._replayer.precision)
        if is_reproduced or not is_preferred:
            self.best = Explanation(hypothesis, losses, gain, self.sampled(reference), comparison, is_reproduced)

    def refined(self, hypothesis: Hypothesis) -> Hypothesis:
        """A prefix gives a value only roughly, so it is fitted again on the prefix's whole sequence, and rounded."""
        if len(hypothesis) == 1 and hypothesis[0].parameter is None:
            return hypothesis
        return refine(self._evaluator, hypothesis, self._whole_sequence).hypothesis

    def sampled(self, replay: Replay) -> Tensor:
        samples = self._evaluator.loss.samples
        return torch.cat([own.centred(own.select_from(rows)) for own, rows in zip(samples, replay.logits, strict=True)])

    def affected_losses(self, replay: Replay) -> Tensor:
        """The replay's loss at each position that is affected without any mistake."""
        return torch.cat(self._evaluator.loss.of_run(replay.logits))[self._is_affected]
