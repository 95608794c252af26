"""Finds where the error starts, and chooses the prefix on which the trials run.

A causal model's first rows depend only on its first tokens, so a short prefix tests a mistake at a small part of the
cost. It must hold enough of the error to rank hypotheses. From each position's loss without any mistake,

    signal = loss - 0.175, kept between 0 and 1

The prefix ends where the signal adds up to 12, plus 2 tokens for mistakes that look ahead, and has at least 16 tokens.
Of all sequences, the one with the shortest such prefix is taken. If none reaches 12, the one that comes nearest is.

For example, a window of 20 tokens leaves a loss of 0 at positions 0 to 19, and of 3 from there on. Each of those later
positions has a signal of 1, so position 31 brings the sum to 12, and the prefix has 32 + 2 = 34 tokens.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from . import limits
from .sample import CandidateSample


class Prefix(NamedTuple):
    """The first `length` tokens of one sequence."""

    sequence: int
    length: int


def choose_prefix(samples: Sequence[CandidateSample], losses: Sequence[Tensor]) -> Prefix:
    choices = []
    for sequence, (sample, row_losses) in enumerate(zip(samples, losses, strict=True)):
        if len(row_losses) == 0:
            continue
        signal_so_far = (row_losses - limits.SIGNAL_THRESHOLD).clamp(0, limits.MOST_SIGNAL_OF_A_POSITION).cumsum(0)
        rows_needed = int((signal_so_far < limits.PREFIX_SIGNAL).sum()) + 1
        tokens_needed = sample.first_position + rows_needed + limits.LOOK_AHEAD
        length = min(max(tokens_needed, limits.SHORTEST_PREFIX), len(sample.tokens))
        missing_signal = max(limits.PREFIX_SIGNAL - float(signal_so_far[-1]), 0)
        choices.append((missing_signal, length, sequence))
    _, length, sequence = min(choices)
    return Prefix(sequence, length)


def shortest_wrong_sequence(samples: Sequence[CandidateSample], losses: Sequence[Tensor]) -> Prefix:
    """For a port whose rows depend on later tokens, which no shorter prefix can reproduce."""
    choices = []
    for sequence, (sample, row_losses) in enumerate(zip(samples, losses, strict=True)):
        has_little_error = int((row_losses > limits.AFFECTED_LOSS).sum()) < limits.PREFIX_SIGNAL
        choices.append((has_little_error, len(sample.tokens), sequence))
    _, length, sequence = min(choices)
    return Prefix(sequence, length)


def row_where_error_starts(losses: Tensor) -> int | None:
    """The first row of a sequence that is clearly wrong, and is followed by mostly affected ones."""
    for row in (losses > limits.ONSET_LOSS).nonzero().flatten().tolist():
        if losses[row : row + limits.ONSET_WINDOW].median() > limits.AFFECTED_LOSS:
            return int(row)
    return None


def possible_onsets(samples: Sequence[CandidateSample], losses: Sequence[Tensor], reported: int | None) -> list[int]:
    """The positions at which a mistake such as a window may begin to act.

    They lie at or just before the earliest start of the error in any sequence, or the onset that `compare` `reported`.
    """
    starts = []
    for sample, row_losses in zip(samples, losses, strict=True):
        row = row_where_error_starts(row_losses)
        if row is not None:
            starts.append(sample.first_position + row)

    observed = [min(starts)] if starts else []
    if reported:
        observed.append(reported)
    onsets: set[int] = set()
    for start in observed:
        onsets.update(range(start - limits.ONSET_LAG, start + 1))
    # An error from position 0 or 1 on is an error everywhere.
    return sorted(onset for onset in onsets if onset > 1)
