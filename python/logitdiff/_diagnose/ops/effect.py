"""Tests whether a tensor's difference is a fault, or only another way to compute the same logits.

A port may centre the residual stream, or move the bias of V into the output projection. Its tensors then differ from
the reference's, and do no harm. So the plain reference is run three times, with only that op's output replaced:

    base      by the op's right output on the port's own input
    effect    by the port's tensor, less the base
    scrambled by a tensor with the same differences under random signs, less the base

The difference is a fault if its effect is not far below the scrambled one, and if the port's logits show that effect:

    share = <the port's logits - base, effect> / <effect, effect>
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from . import limits
from .fit import differences
from .passes import Passes
from .walk import Outcome


def reaches_the_logits(outcomes: Sequence[Outcome], passes: Passes) -> bool:
    sample = passes.sample

    def logits_with(values: Callable[[Outcome], Tensor]) -> Tensor:
        outputs = {own.pair.op.key: (own.pair.reading, values(own)) for own in outcomes}
        return sample.select_from(passes.logits_with(outputs))

    base, with_theirs = logits_with(lambda own: own.ours), logits_with(lambda own: own.theirs)
    has_no_number = ~sample.values.isfinite().any(1)
    if not with_theirs.isfinite().all():
        return bool(has_no_number.any())
    if has_no_number.all():
        # Then the logits can show nothing, and the fault may be a value that overflows later.
        return True

    effect = sample.centred(with_theirs - base)
    scrambled = sample.centred(logits_with(_scrambled) - base)
    sizes, scrambled_sizes = effect.norm(dim=1), scrambled.norm(dim=1)
    # A flip of experts makes single rows large, so the median row decides. Those before the fault do not change at all.
    is_affected = scrambled_sizes > 0
    if not is_affected.any() or (sizes / scrambled_sizes)[is_affected].median() < limits.LEAST_EFFECT:
        return False
    share = (sample.centred(sample.values - base) * effect).sum() / effect.square().sum()
    return bool(share > limits.LEAST_SHARE_IN_LOGITS)


def _scrambled(outcome: Outcome) -> Tensor:
    signs = torch.randint(2, outcome.ours.shape, generator=torch.Generator().manual_seed(0)) * 2 - 1
    difference = differences(outcome.theirs, outcome.ours)
    # A score that only one side masks has no other sign.
    return (outcome.ours + signs * difference).where(difference.abs() < -limits.THEIR_MASK, outcome.theirs)
