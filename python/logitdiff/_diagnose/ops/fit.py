"""Holds one of the port's tensors against the reference's.

The shadow gives one draw of the noise at each element. The element's variance is taken as the sum of three guesses at
it, so that none of them has to be right alone:

    variance = draw^2 + (its row's mean of draw^2) * (its column's) / (the mean of all) + (relative noise * value)^2
    z^2      = difference^2 / variance

The tensor is *right* if no group of n elements has a sum of z^2 above 4 n + 100. The groups are the whole tensor, each
row, each column and each element. For example, a row of 512 channels in which one head of 64 is off by 7 z has a sum of
3,136, against a limit of 2,148. Its `excess` is 1.46, so it is wrong.
"""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from . import limits

# Squares of this are still numbers.
_LARGEST = 1e15
_TINY = 1e-36
_FEW_VALUES = 4


@dataclass(frozen=True)
class Fit:
    # The largest sum of z^2 over its limit.
    excess: float
    # The relative error. It weighs the worst rows most, and does not depend on the noise.
    error: float

    @property
    def is_right(self) -> bool:
        return self.excess <= 1 and self.error < limits.LARGEST_RIGHT_ERROR


def differences(theirs: Tensor, ours: Tensor) -> Tensor:
    """0 where both are masked or both are NaN, and huge where only one is."""
    difference = theirs - ours
    if difference.abs().max() < _LARGEST:
        return difference
    are_masked = (ours <= limits.OUR_MASK) & (theirs <= limits.THEIR_MASK)
    are_alike = (theirs == ours) | (theirs.isnan() & ours.isnan()) | are_masked
    return difference.nan_to_num(_LARGEST).clamp(-_LARGEST, _LARGEST).masked_fill(are_alike, 0)


class Expectation:
    """The reference's matrix, with the noise that a correct port may have in it."""

    def __init__(self, ours: Tensor, noise: Tensor, near_ties: Tensor | None, unit: float) -> None:
        """`noise` is one draw for a relative rounding of 1, and `unit` is that of the candidate's precision."""
        self.ours, self._unit = ours, unit
        is_number = ours.abs() < _LARGEST
        squares, draws = ours.where(is_number, 0).square(), noise.where(is_number, 0).nan_to_num(0, 0, 0).square()
        relative = (draws.mean() / (squares.mean() + _TINY)).clamp_min(1)
        # The last term is for tables such as RoPE's sines, which have no shadow and may be 0.
        self._variance = draws + _typical(draws) + relative * squares + limits.ROW_FLOOR * squares.mean(1, keepdim=True)
        self._scale = squares + _typical(squares) + _TINY
        self._counts = None if near_ties is None else ~near_ties[-len(ours) :, None]

    def squared_z(self, theirs: Tensor, dtype: str) -> Tensor:
        return self._squared_z(self._squared_differences(theirs), dtype)

    def fit(self, theirs: Tensor, dtype: str) -> Fit:
        """`dtype` is that in which the port's tensor was stored."""
        squares = self._squared_differences(theirs)
        squared_z = self._squared_z(squares, dtype)
        (rows, columns), of_rows = squared_z.shape, squared_z.sum(1)
        sums = [(of_rows.sum(), rows * columns), (of_rows.max(), columns), (squared_z.sum(0).max(), rows)]
        sums.append((squared_z.max(), 1))
        excess = max(float(own) / (limits.MEAN_SQUARED_Z * count + limits.SPARE_SQUARED_Z) for own, count in sums)
        row_errors = (squares / self._scale).clamp_max(1).mean(1).double()
        return Fit(excess, float(row_errors.square().mean() ** 0.25))

    def _squared_differences(self, theirs: Tensor) -> Tensor:
        squares = differences(theirs, self.ours).square()
        return squares if self._counts is None else squares * self._counts

    def _squared_z(self, squares: Tensor, dtype: str) -> Tensor:
        unit = max(self._unit, limits.ROUNDING_OF_DTYPES.get(dtype, 0))
        return (squares / (self._variance * unit**2 + _TINY)).clamp_max(_LARGEST)


def _typical(squares: Tensor) -> Tensor:
    """What each element would be if it followed its row and its column."""
    # A line of few values says little of its size, so the mean line is mixed in.
    (rows, columns), mean = squares.shape, squares.mean() + _TINY
    of_rows = (squares.sum(1, keepdim=True) + _FEW_VALUES * mean) / (columns + _FEW_VALUES)
    of_columns = (squares.sum(0, keepdim=True) + _FEW_VALUES * mean) / (rows + _FEW_VALUES)
    return of_rows * (of_columns / mean)
