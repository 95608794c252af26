"""Fits the numbers of a theory. Near a match the error falls smoothly, so Gauss-Newton steps on their logarithms do."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from . import limits
from .bench import Bench, Outcome, Probe
from .recipes import Number, Theory

_FINEST_STEP = 1e-4


def weighted(bench: Bench, probe: Probe, around: Outcome, rows: Tensor) -> Tensor:
    """`rows` as one vector in which every position counts alike, however loud it is in `around`."""
    return (rows / around.errors.hypot(bench.noise[probe.sequence][: len(rows)])[:, None]).flatten().double()


def explained_share(directions: list[Tensor], residual: Tensor) -> float:
    """Of the squared residual, by the best combination of the directions."""
    matrix = torch.stack(directions, 1)
    return float((matrix @ _solve(matrix, residual)).square().sum() / residual.square().sum().clamp_min(1e-30))


def _solve(matrix: Tensor, residual: Tensor) -> Tensor:
    return torch.linalg.pinv(matrix.T @ matrix) @ (matrix.T @ residual)


def _numbers(theory: Theory) -> list[tuple[int, float, Number]]:
    """The index, the value and the kind of each."""
    return [
        (index, part.number, part.recipe.number)
        for index, part in enumerate(theory)
        if part.number is not None and part.recipe.number
    ]


def _with_numbers(theory: Theory, values: dict[int, float]) -> Theory:
    return tuple(part._replace(number=values.get(index, part.number)) for index, part in enumerate(theory))


def fit(bench: Bench, probe: Probe, start: Outcome) -> Outcome:
    best, steps = start, {index: math.inf for index, _, _ in _numbers(start.theory)}
    for _ in range(limits.FIT_STEPS if steps else 0):
        steps = _gauss_newton_steps(bench, probe, best, steps)
        moved = _along(bench, probe, best, steps)
        gain, best = best.loss - moved.loss, min(best, moved, key=_loss)
        if gain < limits.LEAST_STEP_GAIN:
            break
    return best


def _gauss_newton_steps(bench: Bench, probe: Probe, around: Outcome, last_steps: dict[int, float]) -> dict[int, float]:
    """For the logarithm of each number. The slopes are measured over no more than the last step."""
    numbers, directions = _numbers(around.theory), []
    for index, value, number in numbers:
        nudge = max(min(math.log(number.nudge), abs(last_steps[index])), _FINEST_STEP)
        nudged = bench.attempt(_with_numbers(around.theory, {index: value * math.exp(nudge)}), probe)
        directions.append(weighted(bench, probe, around, around.residual - nudged.residual) / nudge)
    steps = _solve(torch.stack(directions, 1), weighted(bench, probe, around, around.residual))
    steps = steps.clamp(-limits.LONGEST_STEP, limits.LONGEST_STEP)
    return {index: float(step) for (index, _, _), step in zip(numbers, steps, strict=True)}


def _along(bench: Bench, probe: Probe, start: Outcome, steps: dict[int, float]) -> Outcome:
    """The best multiple of the steps. They fall short where the slopes are noisy, as when experts' routing flips."""

    def moved(multiple: float) -> Outcome:
        values = {index: value * math.exp(multiple * steps[index]) for index, value, _ in _numbers(start.theory)}
        return bench.attempt(_with_numbers(start.theory, values), probe)

    best = moved(1)
    if best.loss > start.loss + limits.LEAST_STEP_GAIN:
        return moved(0.3)
    for multiple in (2.5, 6):
        further = moved(multiple)
        if further.loss >= best.loss:
            break
        best = further
    return best


def settle(bench: Bench, probe: Probe, fitted: Outcome) -> Outcome:
    """Walks each number downhill in fixed steps, which finds the bottom where the loss is too rough for slopes."""
    best = fitted
    for index, _, number in _numbers(fitted.theory):
        for factor in (number.nudge**0.5, number.nudge**-0.5):
            for _ in range(limits.FIT_STEPS):
                value = best.theory[index].number or 0
                moved = bench.attempt(_with_numbers(best.theory, {index: value * factor}), probe)
                if moved.loss >= best.loss:
                    break
                best = moved
    return best


def _loss(outcome: Outcome) -> float:
    return outcome.loss


def simplify(bench: Bench, probe: Probe, fitted: Outcome) -> Outcome:
    """Drops the mistakes that are not needed, and rounds the numbers, as far as the fit stays as good."""
    best, allowed = fitted, fitted.loss + limits.SIMPLER_COSTS
    for dropped in fitted.theory:
        if rest := tuple(part for part in best.theory if part.recipe is not dropped.recipe):
            # A needless mistake may have taken over a share of another's number, which is therefore fitted again.
            without = fit(bench, probe, bench.attempt(rest, probe))
            best = without if without.loss <= allowed else best
    for index, value, number in _numbers(best.theory):
        rounded = (
            bench.attempt(_with_numbers(best.theory, {index: other}), probe) for other in _rounder(value, number)
        )
        best = next((outcome for outcome in rounded if outcome.loss <= allowed), best)
    return best


def _rounder(value: float, number: Number) -> Iterator[float]:
    """Numbers near `value` that someone might have typed, the likeliest first."""
    guesses = sorted(number.guesses, key=lambda guess: abs(math.log(guess / value)))
    one, two, three = (float(f"{value:.{digits}g}") for digits in (1, 2, 3))
    reciprocal, in_halves = 1 / float(f"{1 / value:.1g}"), float(f"{5 * float(f'{value / 5:.2g}'):.3g}")
    typed = [one, two, reciprocal, in_halves, three]
    for other in dict.fromkeys([*guesses[:1], *typed]):
        if other != number.own and abs(math.log(other / value)) < 2 * math.log(number.nudge):
            yield other
