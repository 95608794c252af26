"""Finds out whether an execution mode computes a model's own function. For some models, some modes do not.

A mode is tried on a short sample of the input, beside the eager mode. Its distance is

    |scores - eager scores| / |eager scores|

for each position, taken at the upper quartile of the positions. In fp32, chunks that only sum in another order give
about 1e-6 and are sound. Chunks that lose a recurrent state give about 1e-2, which is past the limit of 2e-4.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from .._errors import TooLittleMemoryError
from .._executor.executor import Executor
from .._executor.mode import AS_GIVEN, EAGER, NUDGED, Mode

# The distance up to which a mode differs only by its rounding. Each is about ten times a noisy model's noise.
_ROUNDING = {"fp64": 2e-4, "fp32": 2e-4, "fp16": 0.05, "bf16": 0.3, "int8": 0.3, "fp8": 0.5}
# An fp32 mode that is further off than this may hide a slight departure, so the other modes are tried too.
_SURELY_ROUNDING = 1e-5


class Recording(Protocol):
    longest: int

    def sample(self, mode: Mode, to_test: Mode) -> Tensor:
        """Rows of scores in `mode`, for as little of the input as puts `to_test` to the test."""


def departure(executor: Executor, recording: Recording, mode: Mode, precision: str) -> str | None:
    """A clause that says how the mode departs from eager, unless it differs only by its rounding."""
    runs_eager_code = mode.name in ("eager", AS_GIVEN) or mode.is_graph
    if runs_eager_code or (mode.name == "sdpa" and not executor.can_attend_by("eager")):
        return None
    if _could_hide_a_lost_state(executor, mode, precision):
        return f"may not carry this model's state, and {precision} is too coarse to tell"
    distance = _distance(executor, recording, mode)
    if distance <= _ROUNDING[precision]:
        return None
    return f"computes another function for this model, {distance:.2%} from eager"


def sound_mode(executor: Executor, recording: Recording, names: list[str], precision: str) -> Mode | None:
    """The one of these modes that suits a baseline: it rounds in its own way, and does nothing else."""
    if not executor.is_transformers:
        if "eager" in names:
            return EAGER
        return Mode(NUDGED) if executor.can_be_nudged() else None
    # To round in its own way, a chunk must be shorter than the sequences, and out of step with a kernel's tiles.
    odd_chunk = min(Mode("chunked").size, recording.longest // 3) | 1
    distances: dict[Mode, float] = {}
    for name in names:
        if name == "eager":
            return EAGER
        mode = Mode(name, odd_chunk if name == "chunked" else None)
        if not _is_worth_trying(executor, mode, precision):
            continue
        try:
            distance = _distance(executor, recording, mode)
        except TooLittleMemoryError:
            raise
        except Exception:
            # Whatever a model raises in a mode that it cannot run in, that mode is no baseline.
            continue
        if distance == 0:
            # It may still round in its own way on the whole run, so it is the last resort.
            distances[mode] = math.inf
        elif distance <= _ROUNDING[precision]:
            distances[mode] = distance
            if distance <= _SURELY_ROUNDING or precision != "fp32":
                break
    return min(distances, key=distances.__getitem__, default=None)


def likely_mode(executor: Executor, names: list[str], precision: str) -> Mode | None:
    """What `sound_mode` chooses for most models, told without running any."""
    return next((Mode(name) for name in names if _is_worth_trying(executor, Mode(name), precision)), None)


def _is_worth_trying(executor: Executor, mode: Mode, precision: str) -> bool:
    if mode.name == "sdpa":
        # The fused kernels leave out a cap on attention scores, which a short sample may not show.
        has_cap = getattr(executor.model.config.get_text_config(), "attn_logit_softcapping", None)
        return not has_cap and executor.can_attend_by("sdpa")
    if mode.name == "chunked" and executor.is_streamed:
        # Each chunk would be a reading of the weights.
        return False
    return not _could_hide_a_lost_state(executor, mode, precision)


def _could_hide_a_lost_state(executor: Executor, mode: Mode, precision: str) -> bool:
    """A state that is lost or that padding spoils moved tiny Jambas and Bambas by 1% to 9%, as 16 bits can too."""
    # Each kind of recurrent block also carries the last few tokens, for a convolution of each channel by itself.
    has_state = any(isinstance(module, torch.nn.Conv1d) and module.groups > 1 for module in executor.model.modules())
    return has_state and mode.name in ("chunked", "decode", "batched") and precision not in ("fp32", "fp64")


def _distance(executor: Executor, recording: Recording, mode: Mode) -> float:
    """The upper quartile, because a mode may agree with eager at the start, and a router may flip at a few places."""
    samples = executor.together([partial(recording.sample, own, to_test=mode) for own in (mode, EAGER)])
    other, eager = (sample.float() for sample in samples)
    finite = eager.isfinite()
    difference, eager = torch.where(finite, other - eager, 0), torch.where(finite, eager, 0)
    distances = (difference.norm(dim=1) / eager.norm(dim=1).clamp_min(1e-30)).nan_to_num(nan=torch.inf)
    return float(distances.sort().values[len(distances) * 3 // 4])
