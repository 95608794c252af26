"""Tries a list of recipes on the probe, beside the mistakes that are taken for granted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations

from torch import Tensor

from . import limits
from .bench import Bench, Outcome, Probe
from .clock import OutOfTimeError
from .fitting import explained_share, fit, weighted
from .recipes import NotTried, Part, Recipe, Theory


@dataclass
class Record:
    """What a search has tried, by kind, and what it could not."""

    tried: Counter[str] = field(default_factory=Counter)
    not_tried: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Lead:
    """A number that may be worth fitting."""

    recipe: Recipe
    best_guess: Outcome
    # How the residual moves as the number leaves the model's own, where it has one.
    direction: Tensor | None


class Sweep:
    def __init__(self, bench: Bench, probe: Probe, granted: Theory, record: Record) -> None:
        self._bench, self.probe, self._granted, self._record = bench, probe, granted, record
        self.start = bench.attempt(granted, probe)
        self._residual = weighted(bench, probe, self.start, self.start.residual)
        self._leads: list[_Lead] = []

    def run(self, recipes: Iterable[Recipe | NotTried]) -> list[Outcome]:
        """The outcomes that are better than the start."""
        outcomes: list[Outcome] = []
        self._leads = []
        for recipe in recipes:
            if isinstance(recipe, NotTried):
                self._record.not_tried.setdefault(*recipe)
            elif not any(
                recipe.does == part.recipe.does and recipe.layer == part.recipe.layer for part in self._granted
            ):
                outcomes += self._try(recipe)
        promising = sorted(self._leads, key=self._promise, reverse=True)[: limits.MOST_FITS]
        outcomes += [fit(self._bench, self.probe, lead.best_guess) for lead in promising if self._promise(lead) >= 1]
        return [outcome for outcome in outcomes if outcome.loss < self.start.loss - limits.SIMPLER_COSTS]

    def pairs(self) -> list[Outcome]:
        """Fits two of the last run's numbers at once. Two wrong numbers can each hide that the other is one."""
        leads = [(lead, lead.direction) for lead in self._leads if lead.direction is not None]
        shares = [
            (explained_share([first_direction, second_direction], self._residual), (first, second))
            for (first, first_direction), (second, second_direction) in combinations(leads, 2)
        ]
        outcomes = []
        for share, pair in sorted(shares, key=lambda entry: -entry[0])[: limits.MOST_FITS]:
            if share > 2 * limits.PROMISING_SHARE:
                parts = [Part(lead.recipe, lead.recipe.number.own) for lead in pair if lead.recipe.number]
                outcomes.append(fit(self._bench, self.probe, self._bench.attempt((*self._granted, *parts), self.probe)))
        return outcomes

    def _try(self, recipe: Recipe) -> list[Outcome]:
        try:
            outcomes = self._attempts(recipe)
        except (OutOfTimeError, MemoryError):
            raise
        except Exception as error:
            # The catalogue cannot know every family, and a mistake that breaks one must not end the search.
            reason = f"the model cannot run with it ({type(error).__name__}: {str(error)[:100]})"
            self._record.not_tried.setdefault("a port that " + recipe.does.replace("{value}", "N"), reason)
            return []
        self._record.tried[recipe.kind] += 1
        return outcomes

    def _attempts(self, recipe: Recipe) -> list[Outcome]:
        def attempt(value: float | None) -> Outcome:
            return self._bench.attempt((*self._granted, Part(recipe, value)), self.probe)

        number = recipe.number
        if number is None:
            return [attempt(None)]
        guesses = [attempt(guess) for guess in dict.fromkeys(number.guesses) if guess != number.own]
        direction = None
        if number.own is not None:
            guesses.append(attempt(number.own * number.nudge))
            direction = weighted(self._bench, self.probe, self.start, self.start.residual - guesses[-1].residual)
        self._leads.append(_Lead(recipe, min(guesses, key=lambda outcome: outcome.loss), direction))
        return []

    def _promise(self, lead: _Lead) -> float:
        share = 0.0 if lead.direction is None else explained_share([lead.direction], self._residual)
        return max(share / limits.PROMISING_SHARE, (self.start.loss - lead.best_guess.loss) / limits.PROMISING_GAIN)
