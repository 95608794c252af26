"""Fits the free parameters of a hypothesis, and rounds them to values that someone might have typed.

Near the port's value, the logits change almost linearly with ln(value). So a fit takes Gauss-Newton steps:

    slope = (logits at value * e^h - logits at value) / h         one more trial for each parameter
    step  = the least-squares solution of  slopes @ step = residual
    value = value * e^step

For example, the residual is [0.8, -0.4] at a RoPE base of 10,000. At 12,000, where h = ln 1.2 = 0.182, the logits have
moved by [0.2, -0.1], so the slope is [1.097, -0.548]. The step is 0.729, and the next base is 20,736.

The slopes are differences and not gradients, since a mistake may rebuild a module or set a plain float.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from . import limits
from .ladder import fit_by_ladder, with_value
from .mistakes import FreeParameter, Hypothesis, KnownMistake
from .prefix import Prefix
from .trials import Evaluator, Trial


class _Variable(NamedTuple):
    """A free parameter of a hypothesis, at its present value."""

    # The index of its mistake in the hypothesis.
    place: int
    value: float
    parameter: FreeParameter


def fit(evaluator: Evaluator, start: Trial) -> Trial:
    """The best trial that Gauss-Newton steps reach from `start`, on the same prefix."""
    steps = [math.inf] * len(_variables(start.hypothesis))
    if not steps:
        return start
    if evaluator.runner.is_streamed and len(steps) == 1:
        ((place, _, parameter),) = _variables(start.hypothesis)
        return fit_by_ladder(evaluator, start, place, parameter)
    best = start
    for _ in range(limits.MOST_FIT_STEPS):
        steps = _gauss_newton_steps(evaluator, best, steps)
        moved = _line_search(evaluator, best, steps)
        gain = best.loss - moved.loss
        if gain > 0:
            best = moved
        if gain < limits.LEAST_STEP_GAIN:
            break
    return best


def refine(evaluator: Evaluator, hypothesis: Hypothesis, prefix: Prefix) -> Trial:
    """The hypothesis as a report should give it: fitted as well as can be, and then as simple as that fit allows."""
    if evaluator.runner.is_streamed and len(hypothesis) == 1:
        return _round_at_once(evaluator, hypothesis, prefix)
    fitted = _try_at_infinity(evaluator, fit(evaluator, evaluator.run_trial(hypothesis, prefix)))
    fitted = _walk_downhill(evaluator, fitted)
    most_loss = fitted.loss + limits.NEGLIGIBLE_LOSS
    rounded = _round_values(evaluator, _drop_needless_mistakes(evaluator, fitted, most_loss), most_loss)
    acting = tuple(mistake for mistake in rounded.hypothesis if not mistake.does_nothing)
    return rounded if acting in ((), rounded.hypothesis) else evaluator.run_trial(acting, prefix)


def explained_share(directions: list[Tensor], residual: Tensor) -> float:
    """The share of the squared residual that the best combination of the directions removes: a regression's R^2."""
    matrix = torch.stack(directions, 1)
    explained = matrix @ _least_squares(matrix, residual)
    return float(explained.square().sum() / residual.square().sum().clamp_min(1e-30))


def _least_squares(matrix: Tensor, residual: Tensor) -> Tensor:
    # The pseudo-inverse copes with two parameters that do the same, and with one that does nothing.
    return torch.linalg.pinv(matrix.T @ matrix) @ (matrix.T @ residual)


def _variables(hypothesis: Hypothesis) -> list[_Variable]:
    variables = []
    for place, mistake in enumerate(hypothesis):
        if mistake.parameter is not None and mistake.value is not None:
            variables.append(_Variable(place, mistake.value, mistake.parameter))
    return variables


def _retry(evaluator: Evaluator, trial: Trial, values: dict[int, float]) -> Trial:
    """The same trial with other values. `values` maps a mistake's place in the hypothesis to its new one."""
    mistakes = list(trial.hypothesis)
    for place, value in values.items():
        mistakes[place] = mistakes[place].with_value(value)
    return evaluator.run_trial(tuple(mistakes), trial.prefix)


def _gauss_newton_steps(evaluator: Evaluator, trial: Trial, last_steps: list[float]) -> list[float]:
    """A step in ln(value) for each variable."""
    slopes = []
    for variable, last_step in zip(_variables(trial.hypothesis), last_steps, strict=True):
        # As the steps get shorter, the slope is measured more locally too.
        h = min(math.log(variable.parameter.step_factor), abs(last_step))
        h = max(h, limits.SHORTEST_SLOPE_STEP)
        stepped = _retry(evaluator, trial, {variable.place: variable.value * math.exp(h)})
        slopes.append(trial.weighted(trial.residual - stepped.residual) / h)
    steps = _least_squares(torch.stack(slopes, 1), trial.weighted(trial.residual))
    return [float(step) for step in steps.clamp(-limits.LONGEST_STEP, limits.LONGEST_STEP)]


def _line_search(evaluator: Evaluator, start: Trial, steps: list[float]) -> Trial:
    """Takes the steps. If that overshoots it takes shorter ones, and otherwise longer ones while the loss falls."""
    best = _take_steps(evaluator, start, steps, 1)
    if best.loss > start.loss + limits.LEAST_STEP_GAIN:
        return _take_steps(evaluator, start, steps, limits.SHORTER_STEP)
    for multiple in limits.LONGER_STEPS:
        further = _take_steps(evaluator, start, steps, multiple)
        if further.loss >= best.loss:
            break
        best = further
    return best


def _take_steps(evaluator: Evaluator, start: Trial, steps: list[float], multiple: float) -> Trial:
    values = {}
    for variable, step in zip(_variables(start.hypothesis), steps, strict=True):
        values[variable.place] = variable.value * math.exp(multiple * step)
    return _retry(evaluator, start, values)


def _try_at_infinity(evaluator: Evaluator, start: Trial) -> Trial:
    """A fit that runs off towards infinity stops somewhere on the way, where its steps gain too little."""
    best = start
    for place, mistake in enumerate(start.hypothesis):
        if mistake.at_infinity is not None:
            hypothesis = (*best.hypothesis[:place], mistake.at_infinity, *best.hypothesis[place + 1 :])
            unbounded = fit(evaluator, evaluator.run_trial(hypothesis, start.prefix))
            if unbounded.loss <= best.loss + limits.NEGLIGIBLE_LOSS:
                best = unbounded
    return best


def _walk_downhill(evaluator: Evaluator, start: Trial) -> Trial:
    """Moves each value up, then down, in fixed steps while the loss falls. It works where slopes are too noisy."""
    best = start
    for place, value, parameter in _variables(start.hypothesis):
        for factor in (parameter.step_factor**0.5, parameter.step_factor**-0.5):
            for _ in range(limits.MOST_FIT_STEPS):
                moved = _retry(evaluator, best, {place: value * factor})
                if moved.loss >= best.loss:
                    break
                best, value = moved, value * factor
    return best


def _drop_needless_mistakes(evaluator: Evaluator, start: Trial, most_loss: float) -> Trial:
    best = start
    for dropped in start.hypothesis:
        # The values change as they are fitted again, so a mistake is recognised by its function.
        others = tuple(mistake for mistake in best.hypothesis if mistake.edit_model is not dropped.edit_model)
        if not others:
            continue
        # A needless mistake may have done some of the work of another's parameter, so that is fitted again.
        without = fit(evaluator, evaluator.run_trial(others, start.prefix))
        if without.loss <= most_loss and not _is_needed_elsewhere(evaluator, dropped, without):
            best = without
    return best


def _is_needed_elsewhere(evaluator: Evaluator, dropped: KnownMistake, without: Trial) -> bool:
    """A mistake may show only in other sequences than the trial's, such as the short ones."""
    for sequence, tokens in enumerate(evaluator.runner.sequences):
        if sequence != without.prefix.sequence:
            hypotheses = [without.hypothesis, (*without.hypothesis, dropped)]
            lacking_it, having_it = evaluator.run_trials(hypotheses, Prefix(sequence, len(tokens)))
            if lacking_it.loss - having_it.loss > limits.PARTIAL_GAIN:
                return True
    return False


def _round_values(evaluator: Evaluator, start: Trial, most_loss: float) -> Trial:
    best = start
    for place, value, parameter in _variables(start.hypothesis):
        for round_value in _round_values_near(value, parameter):
            rounded = _retry(evaluator, best, {place: round_value})
            if rounded.loss <= most_loss:
                best = rounded
                break
    return best


def _round_at_once(evaluator: Evaluator, hypothesis: Hypothesis, prefix: Prefix) -> Trial:
    """For one mistake, in one reading. The value is from a short prefix, so those beside it are rounded too."""
    ((place, value, parameter),) = _variables(hypothesis)
    nearby = [value * parameter.step_factor**power for power in (0, 0.1, -0.1, 0.5, -0.5)]
    rounded = [other for own in nearby for other in _round_values_near(own, parameter)[:2]]
    values = dict.fromkeys([*_round_values_near(value, parameter), *rounded, value])
    trials = evaluator.run_trials([with_value(hypothesis, place, own) for own in values], prefix)
    most_loss = min(trial.loss for trial in trials) + limits.NEGLIGIBLE_LOSS
    return next(trial for trial in trials if trial.loss <= most_loss)


def _round_values_near(value: float, parameter: FreeParameter) -> list[float]:
    """Values that someone might have typed, the likeliest first."""

    def distance(other: float) -> float:
        return abs(math.log(other / value))

    nearest_usual = sorted(parameter.usual, key=distance)[:1]
    # The comments give each for a value of 0.1234.
    rounded = [
        _to_digits(value, 1),  # 0.1
        _to_digits(value, 2),  # 0.12
        1 / _to_digits(1 / value, 1),  # 1/8
        _to_digits(5 * _to_digits(value / 5, 2), 3),  # 0.125, a multiple of 5 in the third digit
        _to_digits(value, 3),  # 0.123
    ]
    furthest = 2 * math.log(parameter.step_factor)
    distinct = dict.fromkeys(nearest_usual + rounded)
    return [other for other in distinct if other != parameter.correct and distance(other) < furthest]


def _to_digits(value: float, significant_digits: int) -> float:
    return float(f"{value:.{significant_digits}g}")
