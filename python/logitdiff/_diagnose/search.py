"""The order of the search. Cheap and common mistakes come first, and it ends at the first proof."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import torch
from torch import Tensor

from . import catalogue, limits, suspects
from .bench import Bench, Outcome, Probe, first_loud
from .fitting import fit, settle, simplify
from .proof import Court, Hearing, fits_equally, is_proof
from .recipes import NotTried, Recipe, Recipes, Scene, Theory
from .sweep import Record, Sweep


@dataclass
class Confirmed:
    """A theory that was replayed on the whole run."""

    theory: Theory
    # At the positions that were loud.
    losses: Tensor
    gain: float
    hearing: Hearing
    is_proof: bool


@dataclass
class Findings:
    """It is filled as the search goes, so that one which is stopped can still report."""

    record: Record = field(default_factory=Record)
    best: Confirmed | None = None
    equal: list[Theory] = field(default_factory=list)
    # False until the rivals of a proof have been heard.
    is_settled: bool = False
    suspects: list[suspects.Suspect] = field(default_factory=list)

    @property
    def named(self) -> Confirmed | None:
        """The best theory, if it explains enough to be worth the user's time."""
        return self.best if self.best and (self.best.is_proof or self.best.gain > limits.NAMED_GAIN) else None


@dataclass(frozen=True)
class Leads:
    """What the comparison has shown already."""

    ratio: float
    losses: list[Tensor]
    onset: int | None
    bad_blocks: Sequence[int]
    # Whether the fault arose after the model, as a stale row or a broken shard does.
    is_outside_the_model: bool


class Search:
    def __init__(self, bench: Bench, court: Court, precision: str, leads: Leads, own_recipes: Sequence[Recipe]) -> None:
        self.findings = Findings()
        self._bench, self._court, self._precision, self._leads = bench, court, precision, leads
        self._own_recipes = own_recipes
        self._probe = bench.choose_probe(leads.losses)
        self._scene = Scene(bench.runner.anatomy, bench.runner.sequences, onsets=self._onsets())
        all_losses = torch.cat(leads.losses)
        self._is_loud = all_losses >= min(limits.LOUD, float(all_losses.max()) / 2)
        self._loud_losses = all_losses[self._is_loud]
        self._outcomes: list[Outcome] = []
        self._confirmed: set[Theory] = set()
        self._start_loss = 0.0

    def run(self) -> None:
        for stage in self._stages():
            self._outcomes += stage
            self._confirm_the_best(stage)
            if self._is_proven():
                self._hear_rivals()
                return
        # The best of the rest may still explain a good part.
        if self._outcomes:
            self._confirm(min(self._outcomes, key=_loss))

    def _is_proven(self) -> bool:
        return self.findings.best is not None and self.findings.best.is_proof

    def _stages(self) -> Iterator[list[Outcome]]:
        begin, sweep = self._bench.clock.begin, self._sweep(())
        self._start_loss = sweep.start.loss
        if self._leads.onset:
            begin(f"Trying mistakes that start near position {self._leads.onset}")
            yield sweep.run(self._recipes(catalogue.WITH_AN_ONSET, self._scene))
        begin("Trying mistakes in the whole model")
        whole_model = sweep.run(self._whole_model(with_onsets=not self._leads.onset))
        yield whole_model
        if self._leads.is_outside_the_model:
            return
        begin("Fitting two numbers at once")
        yield sweep.pairs()
        for partial in self._partials(whole_model):
            yield self._beside(partial)
        yield from self._layers(sweep)
        for partial in self._partials(self._outcomes)[:1]:
            if partial.theory[-1].recipe.layer is not None:
                yield self._beside(partial)
            yield from self._layers(self._sweep(partial.theory))

    def _partials(self, outcomes: list[Outcome]) -> list[Outcome]:
        """The single mistakes that explain a part of the error."""
        single = [outcome for outcome in outcomes if len(outcome.theory) == 1]
        return [
            outcome
            for outcome in sorted(single, key=_loss)[:2]
            if self._start_loss - outcome.loss > limits.PARTIAL_GAIN
        ]

    def _beside(self, partial: Outcome) -> list[Outcome]:
        self._bench.clock.begin(
            f"Looking for a second mistake, given that {partial.theory[0].to_cause()['description']}"
        )
        # What is left may show somewhere else than the first mistake did.
        losses = self._bench.run_losses(self._court.logits(partial.theory))
        probe, scene = self._probe, replace(self._scene, onsets=self._onsets(losses))
        if partial.loss < limits.NEAR_MATCH:
            probe = self._bench.choose_probe(losses)
        outcomes = Sweep(self._bench, probe, partial.theory, self.findings.record).run(self._whole_model(True, scene))
        return [fit(self._bench, probe, outcome) for outcome in sorted(outcomes, key=_loss)[: limits.MOST_FITS]]

    def _layers(self, sweep: Sweep, count: int | None = None) -> Iterator[list[Outcome]]:
        self._bench.clock.begin("Ranking the layers")
        ranked = suspects.rank(self._bench, sweep.start.theory, self._leads.losses)
        self.findings.suspects = self.findings.suspects or ranked
        every_layer = range(len(self._scene.anatomy.blocks))
        order = dict.fromkeys(chain(self._leads.bad_blocks, (suspect.layer for suspect in ranked), every_layer))
        self._bench.clock.begin("Trying mistakes in single layers")
        for place, layer in enumerate(list(order)[:count]):
            here = [suspect for suspect in ranked if suspect.layer == layer and place < limits.SUSPECTED_LAYERS]
            heads, experts = (
                [suspect.number or 0 for suspect in here if suspect.part == part][: limits.SUSPECTED_PARTS]
                for part in ("head", "expert")
            )
            scene = replace(self._scene, layer=layer, heads=heads, experts=experts)
            families = catalogue.OF_A_LAYER + (catalogue.WITH_AN_ONSET if self._leads.onset else [])
            yield sweep.run(recipe for recipe in self._recipes(families, scene) if not isinstance(recipe, NotTried))

    def _sweep(self, granted: Theory) -> Sweep:
        return Sweep(self._bench, self._probe, granted, self.findings.record)

    def _whole_model(self, with_onsets: bool, scene: Scene | None = None) -> Recipes:
        families = (
            catalogue.OF_THE_WHOLE_MODEL + catalogue.OF_A_LAYER + (catalogue.WITH_AN_ONSET if with_onsets else [])
        )
        return chain(self._own_recipes, self._recipes(families, scene or self._scene))

    def _recipes(self, families: Sequence[catalogue.Family], scene: Scene) -> Recipes:
        return chain.from_iterable(family(scene) for family in families)

    def _onsets(self, losses: list[Tensor] | None = None) -> list[int]:
        """Where a mistake may start: at the first loud position, or a little before it."""
        pairs = zip(self._bench.targets, losses or self._leads.losses, strict=True)
        starts = [target.first_position + row for target, rows in pairs if (row := first_loud(rows)) is not None]
        seen = {*sorted(starts)[:1], *([self._leads.onset] if self._leads.onset else [])}
        return sorted({start - lag for start in seen for lag in range(limits.ONSET_LAG + 1) if start - lag > 1})

    def _confirm_the_best(self, outcomes: list[Outcome]) -> None:
        for outcome in sorted(outcomes, key=_loss)[: limits.MOST_CONFIRMED]:
            gain = self._start_loss - outcome.loss
            is_near = outcome.loss < min(limits.NEAR_MATCH, self._start_loss / 2) or gain > limits.DECISIVE_GAIN
            if is_near and not self._is_proven():
                self._confirm(outcome)

    def _polished(self, outcome: Outcome) -> Theory:
        """A prefix pins a number down only roughly, so it is fitted again on all of the sequence."""
        if len(outcome.theory) == 1 and outcome.theory[0].number is None:
            return outcome.theory
        whole = Probe(self._probe.sequence, len(self._scene.sequences[self._probe.sequence]))
        fitted = fit(self._bench, whole, self._bench.attempt(outcome.theory, whole))
        return simplify(self._bench, whole, settle(self._bench, whole, fitted)).theory

    def _confirm(self, outcome: Outcome) -> None:
        if outcome.theory in self._confirmed:
            return
        self._confirmed.add(outcome.theory)
        theory = self._polished(outcome)
        self._bench.clock.begin(
            "Replaying the whole run, given that " + " and ".join(part.to_cause()["description"] for part in theory)
        )
        logits = self._court.logits(theory)
        losses = self._losses_where_loud(logits)
        gain = float((self._loud_losses - losses).mean())
        best = self.findings.best
        if gain < limits.PROMISING_GAIN or (best is not None and gain < best.gain - limits.SIMPLER_COSTS):
            return
        hearing = self._court.hear_logits(logits, self._court.logits(theory, self._precision))
        self.findings.best = Confirmed(
            theory, losses, gain, hearing, is_proof(self._leads.ratio, hearing, gain, self._precision)
        )

    def _losses_where_loud(self, logits: list[Tensor]) -> Tensor:
        return torch.cat(self._bench.run_losses(logits))[self._is_loud]

    def _hear_rivals(self) -> None:
        """A wrong proof is the worst result, so whatever else fits the probe must be worse on the whole run."""
        best = self.findings.best
        assert best is not None
        self._bench.clock.begin("Checking that no other mistake fits as well")
        rivals = self._outcomes + self._in_single_layers(best.theory) + self._with_another_first(best.theory)
        if self._start_loss < limits.FAINT and len(best.theory) == 1 and best.theory[0].recipe.layer is None:
            rivals += chain.from_iterable(self._layers(self._sweep(()), limits.SUSPECTED_LAYERS))
        allowed = self._bench.attempt(best.theory, self._probe).loss + limits.RIVAL_LOSS
        rivals = [
            rival
            for rival in rivals
            if rival.loss < allowed
            and len(rival.theory) <= len(best.theory)
            and _places(rival.theory) != _places(best.theory)
        ]
        for rival in sorted(rivals, key=_loss)[: limits.MOST_RIVALS]:
            theory = self._polished(rival)
            losses = self._losses_where_loud(self._court.logits(theory))
            if not fits_equally(losses, best.losses):
                # The rival is clearly the better one.
                self._confirmed.discard(rival.theory)
                self._confirm(rival)
                best = self.findings.best or best
                self.findings.equal.clear()
            elif fits_equally(best.losses, losses):
                self.findings.equal.append(theory)
        self.findings.is_settled = True

    def _with_another_first(self, theory: Theory) -> list[Outcome]:
        """The second mistake was sought with the first one granted, so the first has had no rivals beside it."""
        first, *rest = theory
        single = [outcome for outcome in self._outcomes if len(outcome.theory) == 1]
        kin = [outcome for outcome in single if outcome.theory[0].recipe.kind == first.recipe.kind and rest]
        closest = sorted(kin, key=_loss)[: limits.MOST_RIVALS + 1]
        return [self._bench.attempt((*outcome.theory, *rest), self._probe) for outcome in closest]

    def _in_single_layers(self, theory: Theory) -> list[Outcome]:
        """The theory's last mistake in each layer alone."""
        *granted, last = theory
        outcomes = []
        for layer in range(len(self._scene.anatomy.blocks)):
            for recipe in self._recipes(
                catalogue.OF_A_LAYER + catalogue.WITH_AN_ONSET, replace(self._scene, layer=layer)
            ):
                if isinstance(recipe, Recipe) and _is_same_mistake(recipe, last.recipe) and layer != last.recipe.layer:
                    outcomes.append(self._bench.attempt((*granted, last._replace(recipe=recipe)), self._probe))
        return outcomes


def _loss(outcome: Outcome) -> float:
    return outcome.loss


def _is_same_mistake(first: Recipe, second: Recipe) -> bool:
    return first.does == second.does.removesuffix(" in every layer") and first.value == second.value


def _places(theory: Theory) -> set[tuple[str, int | None, float | None]]:
    return {(part.recipe.does, part.recipe.layer, part.recipe.value) for part in theory}
