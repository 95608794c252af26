"""Finds the first tensor that is wrong although its inputs are right.

After a walk, all that follows the fault is not right, and neither is what the port computes in a way of its own. So
being close to an op proves nothing. A guess that a tensor is some op's wrong output must pass three tests:

1. It *explains* what follows: with the tensor in the op's place, the port's next tensors fit better.
2. It reaches the logits (`effect.py`).
3. No earlier tensor explains it in turn. If one does, that takes the blame, and is tested in the same way.

Guesses are tried in the order of execution, and the first that passes ends the search.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from . import guesses, limits
from .effect import reaches_the_logits
from .passes import Passes
from .tracing import Op, OpKey
from .walk import Outcome, Pair, Walk

# Pairs that are assumed together, such as Q and K after RoPE. The first is the one to name.
Group = list[Pair]


class OpSearch:
    def __init__(self, passes: Passes, unit: float, logits_fail: bool) -> None:
        """`unit` is the relative rounding by which a tensor is right."""
        self._passes, self.unit, self._logits_fail = passes, unit, logits_fail
        self._index, self._dump = passes.index, passes.index.dump
        self.base = passes.walk(unit)
        self._layer_offset = guesses.layer_offset(self.base, self._index)
        likely = guesses.by_resemblance(self.base) + guesses.by_other_layers(self.base, self._index, self._layer_offset)
        likely = [pair for pair in likely if guesses.is_near(pair, self._layer_offset, self._index)]
        self._likely = sorted(likely, key=self._order)
        right = [op for op, pairs in self.base.right_at.items() if pairs and op.key.follows_tokens]
        self._last_right_stage = max((op.stage for op in right), default=0)
        # By stage, the walk of it and the next that assumes nothing.
        self._plain_walks: dict[int, Walk] = {}
        self._tried: set[tuple[OpKey, int]] = set()

    def run(self) -> Group | None:
        for group, outcomes in self._explaining_groups():
            if reaches_the_logits(outcomes, self._passes):
                return self._earliest_cause(group)
        return None

    def _explaining_groups(self) -> Iterator[tuple[Group, list[Outcome]]]:
        # No op has right inputs beyond the stage after the last right tensor.
        likely = [pair for pair in self._likely if pair.op.stage <= self._last_right_stage + 1]
        # What the port does in a way of its own, it does in every layer. One test of it is enough.
        harmless: dict[tuple[object, ...], float] = {}
        of_tensor: dict[int, dict[OpKey, Pair]] = defaultdict(dict)
        for pair in likely:
            of_tensor[pair.tensor].setdefault(pair.op.key, pair)
        for pairs in of_tensor.values():
            fresh = []
            for pair in pairs.values():
                kind, error = (self._dump.pattern_of(pair.tensor), pair.op.role), self._error_of(pair)
                is_as_before = math.isclose(error, harmless.get(kind, math.inf), rel_tol=limits.SAME_ERROR)
                if not is_as_before and (pair.op.key, pair.tensor) not in self._tried:
                    fresh.append(pair)
                harmless[kind] = error
            yield from self._those_that_explain(fresh, likely)

        yield from self._if_wrong_in_every_layer(of_tensor.values())

        for group in islice(self._guesses_where_all_goes_wrong(), limits.MOST_GUESSES):
            walk, _ = self._assume(group)
            excesses = [outcome.fit.excess for outcome in walk.outcomes.values()]
            if min(excesses, default=0) > limits.LEAST_BLAMED_EXCESS and self._has_made_another_right(walk):
                yield group, list(walk.outcomes.values())

    def _those_that_explain(self, pairs: list[Pair], others: Sequence[Pair]) -> Iterator[tuple[Group, list[Outcome]]]:
        """`pairs` are the guesses for one tensor. It explains a little at a nearby op too, so the best is first."""
        wrong = []
        for pair in pairs:
            walk, gain = self._assume([pair])
            outcome = walk.outcomes.get(pair.op.key)
            if outcome and outcome.fit.excess > limits.LEAST_BLAMED_EXCESS:
                wrong.append((gain, outcome, walk))
        wrong.sort(key=lambda own: -own[0])
        for gain, outcome, walk in wrong:
            # Nothing follows the logits, so the comparison speaks for them.
            is_last = self._logits_fail and self._dump.scores in walk.copies_of_assumed()
            # Beside a right copy they may only be of another run, and differ by the whole model's noise.
            is_last &= not walk.right_at.get(outcome.op) or outcome.fit.error > limits.NOISE_OF_A_RUN * self.unit
            # A NaN spreads until no later tensor resembles anything.
            if is_last or outcome.is_only_broken or (gain > limits.LEAST_GAIN and self._is_credible(walk)):
                yield [outcome.pair], [outcome]

        # With a wrong RoPE in Q alone, the scores may be further from the port's than with none.
        for gain, outcome, _ in wrong:
            for other in self._companions(outcome.pair, others):
                walk, gain_of_both = self._assume([outcome.pair, other], note=False)
                if gain_of_both <= max(gain, 0) + limits.LEAST_GAIN or not self._is_credible(walk):
                    continue
                if gain_of_both > self._assume([other], note=False)[1] + limits.LEAST_GAIN:
                    yield [outcome.pair, other], list(walk.outcomes.values())

    def _if_wrong_in_every_layer(
        self, of_tensors: Iterable[dict[OpKey, Pair]]
    ) -> Iterator[tuple[Group, list[Outcome]]]:
        """In a dump of few tensors, the next ones are wrong by the same kernel. Only the logits can be explained."""
        read = ([pair for pair in pairs.values() if pair in self.base.fits] for pairs in of_tensors)
        closest = [min(pairs, key=self._error_of) for pairs in read if pairs]
        first = [pair for pair in closest if pair.op.layer is not None and pair.op.stage == closest[0].op.stage]
        if not first or self.base.has_a_right_part(self._dump.scores):
            return
        assumed = [own for pair in first for own in guesses.in_every_layer(pair, self.base, self._index)]
        walk = self._passes.walk(self.unit, assumed)
        outcomes = [own for pair in first if (own := walk.outcomes.get(pair.op.key))]
        wrong = [outcome for outcome in outcomes if outcome.fit.excess > limits.LEAST_BLAMED_EXCESS]
        if wrong and walk.has_a_right_part(self._dump.scores):
            yield [outcome.pair for outcome in wrong], wrong

    def _is_credible(self, walk: Walk) -> bool:
        """Any tensor from after a gross fault explains a little, wherever it is put."""
        are_close = all(outcome.fit.error < limits.CLOSE_ERROR for outcome in walk.outcomes.values())
        return are_close or self._has_made_another_right(walk)

    def _companions(self, pair: Pair, others: Sequence[Pair]) -> list[Pair]:
        """Guesses at the same kind of op in the same module, which neither lead to this one nor follow from it."""
        companions: dict[Op, Pair] = {}
        for other in others:
            is_alike = (other.op.name, other.op.key.module) == (pair.op.name, pair.op.key.module)
            is_alike |= not (pair.op.key.follows_tokens or other.op.key.follows_tokens)
            if is_alike and other.op is not pair.op and other.tensor != pair.tensor and other.op not in companions:
                earlier, later = sorted((pair.op, other.op), key=lambda op: op.time)
                if earlier not in self.base.upstream_of(later)[0]:
                    companions[other.op] = other
        return sorted(companions.values(), key=self._error_of)[: limits.MOST_COMPANIONS]

    def _guesses_where_all_goes_wrong(self) -> Iterator[Group]:
        """After a gross fault nothing resembles the reference, so the fault is near the last tensor that is right."""
        if self.base.has_a_right_part(self._dump.scores):
            return
        stage = self._last_right_stage
        ops = [op for op in self.base.readings if op.stage in (stage, stage + 1) and not self.base.right_at.get(op)]
        yield from guesses.as_skipped(self.base, self._index, ops)
        for pair in guesses.by_size(self.base, self._index, ops, self._tensors_of({op.layer for op in ops})):
            if (pair.op.key, pair.tensor) not in self._tried:
                yield [pair]

    def _earliest_cause(self, group: Group) -> Group:
        blamed = {group[0].tensor}
        while (cause := self._cause_of(group)) and cause[0].tensor not in blamed:
            group = cause
            blamed.add(cause[0].tensor)
        return group

    def _cause_of(self, group: Group) -> Group | None:
        """A guess that makes the blamed tensor right, or else the close one that leaves the least of its error."""
        blamed = group[0]
        if self.base.is_right(blamed.view):
            # Its op has done nothing, so its input is that very tensor.
            return None
        after, _ = self._assume(group)
        best, least_error = None, limits.ERROR_LEFT * after.outcomes[blamed.op.key].fit.error
        tried: set[tuple[OpKey, int]] = set()
        fresh = (own for own in self._possible_causes(blamed, after) if (own[0].op.key, own[0].tensor) not in tried)
        for guess in islice(fresh, limits.MOST_GUESSES):
            walk = self._passes.walk_stages(self.unit, guess, guess[0].op.stage, blamed.op.stage)
            outcome = walk.outcomes.get(guess[0].op.key)
            if outcome is None or outcome.fit.is_right or blamed.tensor in walk.copies_of_assumed():
                continue
            if guess[0].view.columns.is_plain and not self.base.is_right(guess[0].view):
                tried.update((guess[0].op.key, view.tensor) for view in outcome.copies)
            # The blamed tensor may turn out to belong to another op than was thought.
            if walk.is_right(blamed.view):
                return guess
            error = walk.errors(()).get((blamed.tensor, blamed.view.size), 1)
            if error < least_error and self._is_credible(walk) and reaches_the_logits([outcome], self._passes):
                best, least_error = guess, error
        return best or self._skipped_op_before(blamed)

    def _skipped_op_before(self, blamed: Pair) -> Group | None:
        """With no copy to show it, the skip must make `blamed` right, and other layers must tie the name to that op."""
        between = [op for op in self.base.upstream_of(blamed.op, blamed.tensor)[0] if op.stage == blamed.op.stage]
        for guess in islice(guesses.as_skipped_without_a_copy(self.base, between), limits.MOST_GUESSES):
            if self._passes.walk_stages(self.unit, [guess], blamed.op.stage, blamed.op.stage).is_right(blamed.view):
                walk = self._passes.walk(self.unit, [guess])
                if self._dump.pattern_of(guess.tensor) in walk.patterns_right_as(guess.op):
                    return [guess]
        return None

    def _possible_causes(self, blamed: Pair, after: Walk) -> list[Group]:
        """`after` is a walk that assumes the blamed pair."""
        between, sources = self.base.upstream_of(blamed.op, blamed.tensor)
        # Its own op counts too, since it may belong to the next one, as masked scores fit where the scaled ones do.
        between = [op for op in between if op.stage >= blamed.op.stage - 1] + [blamed.op]
        # An op with a right partner may have a wrong one too, if a copy of its output was spoiled.
        ops = between + [op for op in sources if op.stage >= blamed.op.stage - 1]
        copies = after.copies_of_assumed()
        tensors = [own for own in self._tensors_of({op.layer for op in ops}) if own not in copies]
        tensors = [own for own in tensors if own < blamed.tensor or not self._dump.is_in_order]

        groups = [[pair] for pair in self._likely if pair.op in ops and pair.tensor in tensors]
        groups += guesses.as_skipped(self.base, self._index, between)
        # What the blamed tensor explains comes after it.
        blind = guesses.by_size(self.base, self._index, ops, tensors)
        return groups + [[pair] for pair in blind if not after.is_right(pair.view)]

    def _assume(self, group: Group, *, note: bool = True) -> tuple[Walk, float]:
        """The walk of the group's stage and the next, and the gain: how much better the other tensors fit in it."""
        stage = group[0].op.stage
        if stage not in self._plain_walks:
            self._plain_walks[stage] = self._passes.walk_stages(self.unit, [], stage, stage + 1)
        walk = self._passes.walk_stages(self.unit, group, stage, stage + 1)
        for key, outcome in walk.outcomes.items() if note else ():
            self._tried.update((key, view.tensor) for view in outcome.copies)

        copies = walk.copies_of_assumed()
        before, after = self._plain_walks[stage].errors(copies), walk.errors(copies)
        return walk, sum(self._cost(before.get(key)) - self._cost(after.get(key)) for key in before | after)

    def _cost(self, error: float | None) -> float:
        return math.log(min(max(1 if error is None else error, self.unit), limits.UNRELATED_ERROR))

    def _has_made_another_right(self, walk: Walk) -> bool:
        ignored = walk.copies_of_assumed() | self._index.trivial
        right = {pair.tensor for pair in walk.right_pairs()}
        return any(not self.base.has_a_right_part(tensor) for tensor in right - ignored)

    def _tensors_of(self, layers: set[int | None]) -> list[int]:
        """Those that may belong to these layers, by their names."""
        everything, offset = range(len(self._dump)), self._layer_offset
        if offset is None:
            return list(everything)
        numbers = {None, *(layer + offset for layer in layers if layer is not None)}
        return [own for own in everything if self._dump.layer_of(own) in numbers]

    def _error_of(self, pair: Pair) -> float:
        """NaN for a pair that the walk did not read."""
        return self.base.fits[pair].error if pair in self.base.fits else math.nan

    def _order(self, pair: Pair) -> tuple[int, int]:
        return (pair.tensor, pair.op.time) if self._dump.is_in_order else (pair.op.time, pair.tensor)
