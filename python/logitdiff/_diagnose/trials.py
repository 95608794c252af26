"""A trial: one hypothesis, run on a prefix, and the loss that it leaves there."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import torch
from torch import Tensor

from .._errors import TooLittleMemoryError
from . import limits
from .clock import Clock
from .edits import DoesNotApplyError
from .loss import Loss
from .mistakes import Hypothesis
from .prefix import Prefix, row_where_error_starts
from .runner import Runner


@dataclass(frozen=True)
class Trial:
    hypothesis: Hypothesis
    prefix: Prefix
    # It is infinite for a hypothesis that does not apply to the model.
    loss: float
    # [row, column]: what the hypothesis leaves unexplained.
    residual: Tensor
    # [row, 1]: see `Loss.row_scales`.
    row_scales: Tensor

    def weighted(self, rows: Tensor) -> Tensor:
        """A residual, or a change of one, as a vector for least squares. Each position counts about alike in it."""
        return (rows / self.row_scales).flatten().double()


def best_first(trials: Iterable[Trial]) -> list[Trial]:
    return sorted(trials, key=attrgetter("loss"))


class Evaluator:
    """Runs trials. `initial_losses` are those of each sequence's rows without any mistake."""

    def __init__(self, runner: Runner, loss: Loss, initial_losses: Sequence[Tensor], clock: Clock) -> None:
        self.runner, self.loss, self.initial_losses, self.clock = runner, loss, initial_losses, clock
        self._trial_count = 0
        # Each sequence's logits, for the hypotheses that a streamed model has run on every token.
        self._replayed: dict[Hypothesis, Sequence[Tensor]] = {}
        self._rows_before_error = [row_where_error_starts(losses) or 0 for losses in initial_losses]

    def check_budget(self) -> None:
        """Raises `OutOfTimeError` once the budget is spent."""
        if not self.runner.is_streamed or self.runner.readings >= limits.READINGS_WITHOUT_BUDGET:
            self.clock.check(self._trial_count)

    def remember(self, hypothesis: Hypothesis, logits: Sequence[Tensor]) -> None:
        """A prefix's rows are the first rows of a replay, so its trials need not read the weights again."""
        if self.runner.is_streamed:
            self._replayed[hypothesis] = logits

    def run_trials(self, hypotheses: Iterable[Hypothesis], prefix: Prefix) -> list[Trial]:
        tasks = [partial(self.run_trial, hypothesis, prefix) for hypothesis in hypotheses]
        return self.runner.together(tasks, [prefix.length] * len(tasks))

    def run_trial(self, hypothesis: Hypothesis, prefix: Prefix) -> Trial:
        sequence, length = prefix
        logits: Tensor | None
        if hypothesis in self._replayed:
            logits = self._replayed[hypothesis][sequence][:length]
        else:
            self.check_budget()
            self._trial_count += 1
            logits = self._logits(hypothesis, prefix)
        sample = self.loss.samples[sequence]
        residual = (
            torch.zeros_like(sample.values[: length - sample.first_position])
            if logits is None
            else sample.residual(logits)
        )
        if length < len(sample.tokens):
            residual = residual[: -limits.LOOK_AHEAD]
        trial = self.trial_of(hypothesis, prefix, residual)
        return replace(trial, loss=math.inf) if logits is None else trial

    def depends_on_later_tokens(self, trial: Trial, replayed: Sequence[Tensor]) -> bool:
        """Whether the trial's rows fit worse than the same rows of its replay, as they do without a causal mask."""
        sequence = trial.prefix.sequence
        residual = self.loss.samples[sequence].residual(replayed[sequence])[: len(trial.residual)]
        return trial.loss - self.trial_of(trial.hypothesis, trial.prefix, residual).loss > limits.PARTIAL_GAIN

    def _logits(self, hypothesis: Hypothesis, prefix: Prefix) -> Tensor | None:
        """None if the mistakes do not apply to the model, or give a setting a value that it cannot run with."""
        try:
            return self.runner.prefix_logits(hypothesis, *prefix)
        except (MemoryError, TooLittleMemoryError):
            raise
        except Exception as error:
            if isinstance(error, DoesNotApplyError) or any(mistake.setting for mistake in hypothesis):
                return None
            raise

    def trial_of(self, hypothesis: Hypothesis, prefix: Prefix, residual: Tensor) -> Trial:
        sequence = prefix.sequence
        errors = self.loss.samples[sequence].errors(residual)

        # Every row adds to the sum, so a mistake that spoils correct rows pays for it. But only the rows from the start
        # of the error on are counted, or a long correct start would make every gain look small.
        total_loss = float(self.loss.of_errors(sequence, errors).sum())
        counted_rows = max(len(errors) - self._rows_before_error[sequence], 1)
        return Trial(hypothesis, prefix, total_loss / counted_rows, residual, self.loss.row_scales(sequence, errors))
