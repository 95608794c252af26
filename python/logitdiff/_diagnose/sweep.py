"""A sweep: a trial for each of a list of mistakes, on top of the mistakes that are already assumed.

A mistake without a free parameter takes one trial. One with a parameter is tried at its usual values, and at one small
step from the correct value. That step shows the *direction* in which the parameter moves the logits. A fit costs many
more trials, so it is done only where

    promise = max(share / 0.1, gain / 0.1) >= 1

Here `share` is the part of the squared residual that lies along the direction, and `gain` is that of the best value
tried. For example, the port's RoPE base is 37,000, and no usual value gains more than 0.05. But a step from 10,000 to
12,000 moves the logits at a cosine of 0.6 to the residual. The share is 0.36 and the promise 3.6: the base is fitted.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations
from operator import attrgetter, itemgetter

from torch import Tensor

from .._errors import TooLittleMemoryError
from . import limits
from .clock import OutOfTimeError
from .fitting import explained_share, fit
from .mistakes import FreeParameter, Hypothesis, KnownMistake, NotTried
from .prefix import Prefix
from .trials import Evaluator, Trial, best_first


@dataclass
class Coverage:
    """What a search has tried and what it could not, for the report."""

    # The number of mistakes of each kind.
    tried: Counter[str] = field(default_factory=Counter)
    # The reason for each mistake.
    not_tried: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _ScreenedParameter:
    """What the first few trials have shown of a mistake with a free parameter."""

    # The mistake at its correct value, from which the fit of a pair starts.
    at_correct_value: KnownMistake
    best_trial: Trial
    # None where the parameter has no correct value to step from.
    direction: Tensor | None
    promise: float


class Sweep:
    def __init__(self, evaluator: Evaluator, prefix: Prefix, assumed: Hypothesis, coverage: Coverage) -> None:
        self._evaluator, self._prefix, self._coverage = evaluator, prefix, coverage
        self.assumed = assumed
        # The trial with only the assumed mistakes, which the others must beat.
        self.start = evaluator.run_trial(assumed, prefix)
        self._residual = self.start.weighted(self.start.residual)
        # Those of the latest `run`.
        self._screened: list[_ScreenedParameter] = []

    def run(self, entries: Iterable[KnownMistake | NotTried]) -> list[Trial]:
        """Returns the trials that lower the loss."""
        mistakes = []
        for entry in entries:
            if isinstance(entry, NotTried):
                self._coverage.not_tried.setdefault(entry.mistake, entry.reason)
            elif not self._is_assumed(entry):
                mistakes.append(entry)
        together = self._evaluator.runner.together
        results = together([partial(self._try, mistake) for mistake in mistakes])
        trials = [result for result in results if isinstance(result, Trial)]
        self._screened = [result for result in results if isinstance(result, _ScreenedParameter)]

        by_promise = sorted(self._screened, key=attrgetter("promise"), reverse=True)[: limits.MOST_FITS]
        trials += together([partial(fit, self._evaluator, own.best_trial) for own in by_promise if own.promise >= 1])
        return [trial for trial in trials if trial.loss < self.start.loss - limits.NEGLIGIBLE_LOSS]

    def fit_pairs(self) -> list[Trial]:
        """Fits two parameters of the latest `run` at once. Where both are wrong, neither alone may lower the loss."""
        pairs = []
        for first, second in combinations(self._screened, 2):
            if first.direction is not None and second.direction is not None:
                share = explained_share([first.direction, second.direction], self._residual)
                pairs.append((share, first.at_correct_value, second.at_correct_value))
        pairs.sort(key=itemgetter(0), reverse=True)

        trials = []
        for share, *mistakes in pairs[: limits.MOST_FITS]:
            if share > limits.SHARE_WORTH_FITTING_A_PAIR:
                trials.append(fit(self._evaluator, self._trial_with(*mistakes)))
        return trials

    def _is_assumed(self, mistake: KnownMistake) -> bool:
        if mistake.setting and mistake.setting in (other.setting for other in self.assumed):
            return True
        return any((mistake.does, mistake.layer) == (other.does, other.layer) for other in self.assumed)

    def _trial_with(self, *mistakes: KnownMistake) -> Trial:
        return self._evaluator.run_trial((*self.assumed, *mistakes), self._prefix)

    def _trials_of(self, mistakes: Iterable[KnownMistake]) -> list[Trial]:
        return self._evaluator.run_trials([(*self.assumed, mistake) for mistake in mistakes], self._prefix)

    def _try(self, mistake: KnownMistake) -> Trial | _ScreenedParameter | None:
        """None if it does not apply to the model."""
        try:
            result = self._screen(mistake, mistake.parameter) if mistake.parameter else self._trials_of([mistake])[0]
        except (OutOfTimeError, MemoryError, TooLittleMemoryError):
            raise
        except Exception as error:
            # The catalogue cannot know every family of models, and a mistake that breaks one must not end the search.
            reason = f"the model cannot run with it ({type(error).__name__}: {str(error)[:100]})"
            self._coverage.not_tried.setdefault("a port that " + mistake.does.replace("{value}", "N"), reason)
            return None
        if math.isinf((result if isinstance(result, Trial) else result.best_trial).loss):
            return None
        self._coverage.tried[mistake.kind] += 1
        return result

    def _screen(self, mistake: KnownMistake, parameter: FreeParameter) -> _ScreenedParameter:
        values = [value for value in dict.fromkeys(parameter.usual) if value != parameter.correct]
        if parameter.correct is not None:
            values.append(parameter.correct * parameter.step_factor)
        trials = self._trials_of(map(mistake.with_value, values))

        direction, share = None, 0.0
        if parameter.correct is not None and math.isfinite(trials[-1].loss):
            stepped = trials[-1]
            direction = self.start.weighted(self.start.residual - stepped.residual)
            share = explained_share([direction], self._residual)

        best = best_first(trials)[0]
        gain = self.start.loss - best.loss
        promise = max(share / limits.SHARE_WORTH_FITTING, gain / limits.GAIN_WORTH_FITTING)
        return _ScreenedParameter(mistake.with_value(parameter.correct), best, direction, promise)
