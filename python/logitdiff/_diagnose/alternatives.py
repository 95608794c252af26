"""Checks that no other hypothesis explains the candidate as well as the one that reproduces it.

Different mistakes can give nearly the same logits, such as two forms of GELU in bf16. So the hypotheses that did nearly
as well on the prefix are replayed, and each is held against the best in a paired test. Over the n affected positions,

    excess         = the alternative's loss - the best's loss
    standard error = standard deviation of excess * sqrt(3 / n)         3 neighbouring positions count as one
    ruled out      if mean of excess >= max(3 * standard error, 0.02)

For example, the excess has a standard deviation of 0.2 over 300 positions, so the standard error is 0.02. A mean excess
of 0.10 rules the alternative out. At 0.04 it fits equally, and the report names both. If the same test rules out the
best instead, the alternative takes its place.

Of two that fit equally, one that names a setting is the cause, and a number that was fitted to imitate it only its
symptom. Two that give the very same logits are one mistake in other words, so no tie.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from . import catalogue, limits
from .mistakes import Hypothesis, KnownMistake, Scope
from .prefix import Prefix
from .proof import Prover
from .replay import Replayer
from .trials import Evaluator, Trial, best_first


def fits_as_well(losses: Tensor, other_losses: Tensor) -> bool:
    """False if the test above rules out `losses` in favour of `other_losses`."""
    excess = losses - other_losses
    if len(excess) < 2:
        return True
    standard_error = float(excess.std()) * math.sqrt(limits.CORRELATED_POSITIONS / len(excess))
    return float(excess.mean()) < max(limits.STANDARD_ERRORS_TO_RULE_OUT * standard_error, limits.NEGLIGIBLE_LOSS)


class Alternatives:
    def __init__(self, evaluator: Evaluator, replayer: Replayer, prover: Prover, prefix: Prefix) -> None:
        self._evaluator, self._replayer, self._prover, self._prefix = evaluator, replayer, prover, prefix
        # The hypotheses that fit as well as the prover's best.
        self.ties: list[Hypothesis] = []
        # Those that give its very logits, and name other settings.
        self.synonyms: list[Hypothesis] = []
        # False until the search has offered every alternative. A search that is stopped before that proves nothing.
        self.are_checked = False

    def try_in_each_layer(self, hypothesis: Hypothesis, scope: Scope) -> list[Trial]:
        """Trials with the last mistake moved to each single layer, which the search may have stopped short of."""
        *others, last = hypothesis
        moved = []
        for layer in range(len(scope.parts.blocks)):
            if layer == last.layer:
                continue
            for entry in catalogue.entries(catalogue.OF_A_LAYER + catalogue.WITH_AN_ONSET, replace(scope, layer=layer)):
                if isinstance(entry, KnownMistake) and _is_same_mistake_in_one_layer(entry, last):
                    moved.append((*others, entry.with_value(last.value)))
        return self._evaluator.run_trials(moved, self._prefix)

    def try_other_first_mistakes(self, hypothesis: Hypothesis, earlier: Sequence[Trial]) -> list[Trial]:
        """Trials with the first of two mistakes exchanged for others of its kind.

        The first was chosen while the second still blurred the loss, and has been assumed ever since.
        """
        first, *others = hypothesis
        if not others:
            return []
        singles = [trial for trial in earlier if len(trial.hypothesis) == 1]
        # A setting of another kind may be what a fitted number imitates.
        of_same_kind = [own for own in singles if own.hypothesis[0].kind == first.kind or own.hypothesis[0].setting]
        of_same_kind = [own for own in of_same_kind if own.hypothesis[0].does not in (other.does for other in others)]
        # One more is taken, since the first mistake itself is among them.
        closest = best_first(of_same_kind)[: limits.MOST_ALTERNATIVES + 1]
        return self._evaluator.run_trials([(*single.hypothesis, *others) for single in closest], self._prefix)

    def rule_out(self, trials: Sequence[Trial]) -> None:
        """Replays the closest of `trials`. Each is ruled out, becomes a tie, or replaces the prover's best."""
        prover = self._prover
        assert prover.best is not None
        for trial in self._closest(trials, prover.best.hypothesis):
            alternative = prover.refined(trial.hypothesis)
            replay = self._replayer.replay(alternative)
            losses, best = prover.affected_losses(replay), prover.best
            if not fits_as_well(best.losses, losses):
                prover.replay_and_compare(trial.hypothesis)
                # They were ties with the hypothesis that has just lost.
                self.ties.clear()
                self.synonyms.clear()
            elif fits_as_well(losses, best.losses):
                distance = (prover.sampled(replay) - best.logits).norm() / best.logits.norm()
                self._settle_tie(alternative, best.hypothesis, bool(distance < limits.SAME_FUNCTION))
        # A tie with a symptom may be none with its cause.
        self.ties = [tie for tie in self.ties if not _is_symptom_of(tie, prover.best.hypothesis)]

    def _settle_tie(self, other: Hypothesis, best: Hypothesis, is_same_function: bool) -> None:
        if is_same_function and _differ_only_in_scope(other, best):
            return
        more_keys = len(_keys(other)) - len(_keys(best))
        if more_keys > 0 and (is_same_function or _is_symptom_of(best, other)):
            self._prover.replay_and_compare(other, is_preferred=True)
        elif not (is_same_function and _keys(best)):
            self.ties.append(other)
        elif _keys(other) - _keys(best):
            self.synonyms.append(other)

    def _closest(self, trials: Sequence[Trial], best: Hypothesis) -> list[Trial]:
        most_loss = self._evaluator.run_trial(best, self._prefix).loss + limits.ALTERNATIVE_LOSS
        close = []
        for trial in trials:
            # A hypothesis with more mistakes is no alternative: of two that fit, the simpler one is the answer.
            is_as_simple = len(trial.hypothesis) <= len(best)
            is_different = _without_fitted_values(trial.hypothesis) != _without_fitted_values(best)
            if trial.loss < most_loss and is_as_simple and is_different:
                close.append(trial)
        distinct = {_without_fitted_values(trial.hypothesis): trial for trial in reversed(best_first(close))}
        return best_first(distinct.values())[: limits.MOST_ALTERNATIVES]


def _keys(hypothesis: Hypothesis) -> set[str]:
    return {mistake.setting for mistake in hypothesis if mistake.setting}


def _is_symptom_of(hypothesis: Hypothesis, cause: Hypothesis) -> bool:
    """Whether it has a fitted number of no setting wherever the two differ, and `cause` has settings there."""
    shared = {mistake.does for mistake in hypothesis} & {mistake.does for mistake in cause}
    ours, theirs = ([mistake for mistake in own if mistake.does not in shared] for own in (hypothesis, cause))
    are_numbers = all(mistake.parameter and not mistake.setting for mistake in ours)
    return bool(theirs) and are_numbers and all(mistake.setting for mistake in theirs)


def _differ_only_in_scope(one: Hypothesis, other: Hypothesis) -> bool:
    """As a mistake in all routers and the same in layer 3 do, where that is the only layer with experts."""
    if len(one) != len(other):
        return False
    for ours, theirs in zip(one, other, strict=True):
        narrow, wide = (ours, theirs) if theirs.layer is None else (theirs, ours)
        if wide.layer not in (None, narrow.layer) or not _is_same_mistake_in_one_layer(narrow, wide):
            return False
    return True


def _is_same_mistake_in_one_layer(in_one_layer: KnownMistake, other: KnownMistake) -> bool:
    does_the_same = in_one_layer.does == other.does.removesuffix(catalogue.IN_EVERY_LAYER)
    return does_the_same and in_one_layer.fixed_value == other.fixed_value


def _without_fitted_values(hypothesis: Hypothesis) -> frozenset[tuple[str, int | None, float | None]]:
    return frozenset((mistake.does, mistake.layer, mistake.fixed_value) for mistake in hypothesis)
