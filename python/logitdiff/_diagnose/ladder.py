"""Fits one parameter in a single reading of a streamed model's weights, where `fitting.py` would take ten.

A *ladder* of values around the start is tried at once. Near the best of them the residual is a smooth function of
t = ln(value), so it is taken as the parabola through that rung and its two neighbours:

    residual(t) = w0(t) * r0 + w1(t) * r1 + w2(t) * r2          with Lagrange's weights

The fit is the t at which that is shortest. For example, bases of 28,284, 40,000 and 56,569 leave residuals of 0.27,
-0.08 and -0.42 along one direction. The parabola passes zero at 36,980, and the port's base is 37,000.
"""

from __future__ import annotations

import math

import torch

from . import limits
from .mistakes import FreeParameter, Hypothesis
from .trials import Evaluator, Trial

_POINTS_ON_THE_PARABOLA = 2001


def with_value(hypothesis: Hypothesis, place: int, value: float) -> Hypothesis:
    return (*hypothesis[:place], hypothesis[place].with_value(value), *hypothesis[place + 1 :])


def fit_by_ladder(evaluator: Evaluator, start: Trial, place: int, parameter: FreeParameter) -> Trial:
    """`place` is the index of the parameter's mistake in the hypothesis."""
    centre = math.log(start.hypothesis[place].value or 1)
    spacings = (math.log(parameter.step_factor) / 2, math.log(limits.REACH) / limits.RUNGS)
    steps = range(-limits.RUNGS, limits.RUNGS + 1)
    rungs = sorted({round(centre + step * spacing, 3) for step in steps for spacing in spacings})
    trials = evaluator.run_trials([with_value(start.hypothesis, place, math.exp(t)) for t in rungs], start.prefix)

    best = min(range(len(trials)), key=lambda index: trials[index].loss)
    three = slice(min(max(best - 1, 0), len(trials) - 3), None)
    knots, neighbours = rungs[three][:3], trials[three][:3]
    if any(math.isinf(trial.loss) for trial in neighbours):
        return min(start, trials[best], key=lambda trial: trial.loss)
    points = torch.linspace(knots[0], knots[2], _POINTS_ON_THE_PARABOLA, dtype=torch.float64)
    weights = torch.stack([math.prod((points - k) / (own - k) for k in knots if k != own) for own in knots], 1)
    residuals = torch.stack([trials[best].weighted(trial.residual) for trial in neighbours])
    shortest = int(((weights @ (residuals @ residuals.T)) * weights).sum(1).argmin())

    residual = sum(float(weight) * trial.residual for weight, trial in zip(weights[shortest], neighbours, strict=True))
    fitted = evaluator.trial_of(with_value(start.hypothesis, place, math.exp(points[shortest])), start.prefix, residual)
    return min(start, trials[best], fitted, key=lambda trial: trial.loss)
