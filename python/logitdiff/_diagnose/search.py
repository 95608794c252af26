"""The order of the search. Cheap and common mistakes come first, and it ends at the first that reproduces the run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from . import catalogue, limits
from .alternatives import Alternatives
from .configuration import Configuration
from .fitting import fit
from .mistakes import NO_MISTAKES, Entries, Hypothesis, KnownMistake, Scope
from .prefix import choose_prefix, possible_onsets, shortest_wrong_sequence
from .proof import Explanation, Prover
from .replay import Replayer
from .suspects import Suspect, rank_suspects
from .sweep import Coverage, Sweep
from .trials import Evaluator, Trial, best_first


@dataclass(frozen=True)
class Clues:
    """What is known before the first trial."""

    # The error over the noise, as `compare` found it.
    ratio: float
    # The position from which `compare` found the run wrong, if it starts out right.
    onset: int | None
    # Whether the error has a shape that arises after the model, as a stale row or a broken shard gives.
    is_outside_the_model: bool
    # The blocks whose output is wrong on the candidate's own input, where it holds its layers. See `blocks.py`.
    bad_blocks: Sequence[int]
    # Where the first wrong op is known, the layers in which that op is wrong. One of None is outside the blocks.
    layers_of_wrong_op: Sequence[int | None] | None
    configuration: Configuration | None


@dataclass(frozen=True)
class SearchResult:
    # The best hypothesis, if it explains enough to be worth the user's time.
    best: Explanation | None = None
    # Other hypotheses that fit as well.
    ties: Sequence[Hypothesis] = ()
    # Those that give the very same logits by other settings.
    synonyms: Sequence[Hypothesis] = ()
    are_alternatives_checked: bool = False
    suspects: Sequence[Suspect] = ()
    coverage: Coverage = field(default_factory=Coverage)


class Search:
    def __init__(
        self, evaluator: Evaluator, replayer: Replayer, clues: Clues, own_mistakes: Sequence[KnownMistake]
    ) -> None:
        self._evaluator, self._replayer, self._clues, self._own_mistakes = evaluator, replayer, clues, own_mistakes
        self._clock = evaluator.clock
        self._samples = evaluator.loss.samples
        self._prefix = choose_prefix(self._samples, evaluator.initial_losses)
        onsets = possible_onsets(self._samples, evaluator.initial_losses, clues.onset)
        self._scope = Scope(evaluator.runner.parts, evaluator.runner.sequences, clues.configuration, onsets=onsets)
        self._prover = Prover(evaluator, replayer, self._prefix, clues.ratio)
        self._alternatives = Alternatives(evaluator, replayer, self._prover, self._prefix)

        self._coverage = Coverage()
        self._suspects: list[Suspect] = []
        # The trials that all stages so far have returned, and those of their hypotheses that were replayed.
        self._trials: list[Trial] = []
        self._replayed: set[Hypothesis] = set()
        # The hypotheses to which a further mistake has been sought.
        self._extended: set[tuple[str, ...]] = set()
        # The loss on the prefix without any mistake. `run` measures it.
        self._initial_loss = 0.0
        self._has_swept_the_whole_model = False

    def run(self) -> None:
        """Raises `OutOfTimeError` when the budget is spent. `result` then has what was found until then."""
        sweep = self._new_sweep(NO_MISTAKES)
        self._initial_loss = sweep.start.loss
        for trials in chain(self._stages(sweep), self._last_stage()):
            self._trials += trials
            self._replay_near_matches(trials)
            if self._prover.best is not None and self._prover.best.reproduces:
                self._check_alternatives(self._prover.best.hypothesis)
                return

    def result(self) -> SearchResult:
        best = self._prover.best
        if best is not None and not best.reproduces:
            # The gain is of the affected positions alone, and the mistakes may have spoiled the others.
            has_added_error = best.comparison.ratio > limits.RATIO_OF_CORRECT_RUNS * self._clues.ratio
            if has_added_error or best.gain <= limits.GAIN_WORTH_REPORTING:
                best = None
        alternatives = self._alternatives
        # Scaling a part changes every position, so it says nothing of an error that starts at one.
        suspects = [] if self._clues.onset else self._suspects
        ties, synonyms = alternatives.ties, alternatives.synonyms
        return SearchResult(best, ties, synonyms, alternatives.are_checked, suspects, self._coverage)

    def _stages(self, sweep: Sweep) -> Iterator[list[Trial]]:
        """Yields the trials of each stage. A stage runs only if those before it have not reproduced the candidate."""
        # For a streamed model, stage A is part of stage B, which saves two readings.
        onset = None if self._evaluator.runner.is_streamed else self._clues.onset

        # Stage A. If the error starts at a position: windows, lost caches and the like, which start there too.
        if onset:
            self._clock.begin(f"Trying mistakes that start near position {onset}")
            yield sweep.run(catalogue.entries(catalogue.WITH_AN_ONSET, self._scope))

        # Stage B. Each mistake in the whole model.
        self._clock.begin("Trying mistakes in the whole model")
        in_whole_model = sweep.run(self._whole_model_entries(self._scope, with_onsets=not onset))
        self._has_swept_the_whole_model = True
        yield in_whole_model
        if self._clues.is_outside_the_model:
            return

        # Stage C. Two wrong parameters at once.
        self._clock.begin("Fitting two numbers at once")
        yield sweep.fit_pairs()

        # Stage D. A mistake of stage B that explains a part of the error, with further ones in the whole model.
        for first in self._partial_explanations(in_whole_model)[: limits.MOST_PARTIAL_MISTAKES]:
            yield from self._add_mistakes(first.hypothesis, first.loss)

        # Stage E. Each mistake in one layer. Every layer is a stage of its own, the likeliest first.
        yield from self._sweep_layers(sweep)

        # Stage F. The best partial explanation of all, with further mistakes: in the whole model unless stage D has
        # done that, and then in each layer.
        if partial_explanations := self._partial_explanations(self._trials):
            first = partial_explanations[0]
            if first.hypothesis[0].layer is not None:
                yield from self._add_mistakes(first.hypothesis, first.loss)
            yield from self._sweep_layers(self._new_sweep(first.hypothesis))

    def _last_stage(self) -> Iterator[list[Trial]]:
        """The best trial may explain more of the whole run than of the prefix, and then lack only one more mistake."""
        if not self._trials:
            return
        self._replay_once(best_first(self._trials)[0].hypothesis)
        # That replay may have reproduced the candidate.
        yield []
        best = self._prover.best
        if best is None or best.gain < limits.DECISIVE_GAIN or len(best.hypothesis) >= limits.MOST_MISTAKES:
            return
        if _in_words(best.hypothesis) not in self._extended and not self._clues.is_outside_the_model:
            yield from self._add_mistakes(best.hypothesis, float(best.losses.mean()))

    def _new_sweep(self, assumed: Hypothesis) -> Sweep:
        return Sweep(self._evaluator, self._prefix, assumed, self._coverage)

    def _whole_model_entries(self, scope: Scope, *, with_onsets: bool) -> Entries:
        yield from self._own_mistakes
        yield from catalogue.in_whole_model(scope)
        if with_onsets:
            yield from catalogue.entries(catalogue.WITH_AN_ONSET, scope)

    def _partial_explanations(self, trials: list[Trial]) -> list[Trial]:
        """The trials of single mistakes that explain a part of the error, the best first."""
        singles = [trial for trial in trials if len(trial.hypothesis) == 1]
        partial = [trial for trial in singles if self._initial_loss - trial.loss > limits.PARTIAL_GAIN]
        # A number that imitates a setting fits a little better than it, since it takes up some of the other mistakes.
        return sorted(
            partial, key=lambda trial: trial.loss - limits.NEGLIGIBLE_LOSS * bool(trial.hypothesis[0].setting)
        )

    def _add_mistakes(self, assumed: Hypothesis, loss: float) -> Iterator[list[Trial]]:
        """Yields the trials with one more mistake, and then with a further one if the best of those explains a part."""
        self._extended.add(_in_words(assumed))
        given = " and ".join(mistake.description for mistake in assumed)
        self._clock.begin(f"Looking for another mistake, given that {given}")
        # The error that is left may start at another position, or lie mostly outside the prefix.
        logits = self._replayer.replay(assumed).logits
        losses_left = self._evaluator.loss.of_run(logits)
        scope = replace(self._scope, onsets=possible_onsets(self._samples, losses_left, self._clues.onset))
        prefix = choose_prefix(self._samples, losses_left) if loss < limits.NEAR_MATCH_LOSS else self._prefix

        sweep = Sweep(self._evaluator, prefix, assumed, self._coverage)
        if self._evaluator.depends_on_later_tokens(sweep.start, logits):
            sweep = Sweep(self._evaluator, shortest_wrong_sequence(self._samples, losses_left), assumed, self._coverage)
        trials = sweep.run(self._whole_model_entries(scope, with_onsets=True))
        # The earlier values were fitted without the new mistake, so all are fitted together.
        trials = best_first(fit(self._evaluator, trial) for trial in best_first(trials)[: limits.MOST_FITS])
        yield trials
        if (
            trials
            and sweep.start.loss - trials[0].loss > limits.PARTIAL_GAIN
            and len(assumed) + 1 < limits.MOST_MISTAKES
        ):
            yield from self._add_mistakes(trials[0].hypothesis, trials[0].loss)

    def _sweep_layers(self, sweep: Sweep, most_layers: int | None = None) -> Iterator[list[Trial]]:
        """Yields the trials of each layer."""
        self._clock.begin("Ranking the layers")
        suspects = self._ranked_suspects(sweep.assumed)
        # The report lists those of the first ranking, which assumes no mistake.
        self._suspects = self._suspects or suspects

        self._clock.begin("Trying mistakes in single layers")
        groups = catalogue.OF_A_LAYER + (catalogue.WITH_AN_ONSET if self._clues.onset else [])
        for rank, layer in enumerate(self._layers_by_likelihood(suspects)[:most_layers]):
            scope = replace(self._scope, layer=layer)
            if rank < limits.SUSPECTED_LAYERS:
                heads, experts = _likeliest(suspects, layer, "head"), _likeliest(suspects, layer, "expert")
                scope = replace(scope, heads=heads, experts=experts)
            # What one layer lacks, such as experts, another may have. So it is not reported as not tried.
            yield sweep.run(entry for entry in catalogue.entries(groups, scope) if isinstance(entry, KnownMistake))

    def _ranked_suspects(self, assumed: Hypothesis) -> list[Suspect]:
        # A backward pass would hold all the weights of a streamed model.
        if self._evaluator.runner.is_streamed:
            return []
        try:
            return rank_suspects(self._evaluator, assumed)
        except (RuntimeError, ValueError, IndexError, TypeError) as error:
            # They are only hints, and some models' code has no gradients.
            self._coverage.not_tried["a ranking of suspects"] = f"the model cannot run with it ({str(error)[:100]})"
            return []

    def _layers_by_likelihood(self, suspects: list[Suspect]) -> list[int]:
        """Each layer once: those known to be wrong, and unless an op is known, those of the suspects and the rest."""
        layers = list(self._clues.bad_blocks)
        if self._clues.layers_of_wrong_op is not None:
            first = self._clues.layers_of_wrong_op[0]
            return list(dict.fromkeys(layers if first is None else [first, *layers]))
        layers += [suspect.layer for suspect in suspects]
        layers += range(len(self._scope.parts.blocks))
        return list(dict.fromkeys(layers))

    def _replay_near_matches(self, trials: list[Trial]) -> None:
        most_loss = min(limits.NEAR_MATCH_LOSS, limits.NEAR_MATCH_SHARE * self._initial_loss)
        for trial in best_first(trials)[: limits.MOST_REPLAYS]:
            is_near = trial.loss < most_loss or self._initial_loss - trial.loss > limits.DECISIVE_GAIN
            if is_near and not self._prover.has_reproduced:
                self._replay_once(trial.hypothesis)

    def _replay_once(self, hypothesis: Hypothesis) -> None:
        if hypothesis not in self._replayed:
            self._replayed.add(hypothesis)
            self._prover.replay_and_compare(hypothesis)

    def _check_alternatives(self, best: Hypothesis) -> None:
        """The search has stopped early, so the alternatives that it has not reached yet get their trials first."""
        self._clock.begin("Checking that no other mistake fits as well")
        trials = list(self._trials)
        trials += self._alternatives.try_in_each_layer(best, self._scope)
        trials += self._alternatives.try_other_first_mistakes(best, self._trials)
        if self._initial_loss < limits.FAINT_LOSS and len(best) == 1 and best[0].layer is None:
            for in_layer in self._sweep_layers(self._new_sweep(NO_MISTAKES), limits.SUSPECTED_LAYERS):
                trials += in_layer
        self._alternatives.rule_out(trials)
        if len(best) > 1 or not self._has_swept_the_whole_model:
            self._look_for_keys()
        self._alternatives.are_checked = True

    def _look_for_keys(self) -> None:
        """A mistake that names no setting may be a symptom of one, which shows best once all the others are known."""
        for place in range(limits.MOST_MISTAKES):
            assert self._prover.best is not None
            best = self._prover.best.hypothesis
            if place < len(best) and best[place].setting is None and best[place].layer is None:
                before, after = best[:place], best[place + 1 :]
                entries = catalogue.in_whole_model(self._scope)
                with_keys = [entry for entry in entries if isinstance(entry, KnownMistake) and entry.setting]
                trials = self._new_sweep(before + after).run(with_keys)
                in_its_place = [replace(own, hypothesis=(*before, own.hypothesis[-1], *after)) for own in trials]
                self._alternatives.rule_out(in_its_place)


def _in_words(hypothesis: Hypothesis) -> tuple[str, ...]:
    """Without its values, which differ a little from one fit to the next."""
    return tuple(mistake.does for mistake in hypothesis)


def _likeliest(suspects: list[Suspect], layer: int, part: str) -> list[int]:
    """The numbers of the layer's likeliest heads or experts."""
    numbers = []
    for suspect in suspects:
        if suspect.layer == layer and suspect.part == part and suspect.number is not None:
            numbers.append(suspect.number)
    return numbers[: limits.SUSPECTED_PARTS]
