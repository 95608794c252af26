"""Finds out whether an execution mode computes a model's own function. For some models, some modes do not."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .job import MODES, Job

# Runs the first job on as little of the input as tests the second one's mode, and returns rows of scores.
Probe = Callable[[Job, Job], Tensor]

# The distance from eager, as a share of the scores' spread, up to which a mode differs only by its rounding. Each is
# about ten times a loud model's noise.
_ROUNDING = {"fp64": 2e-4, "fp32": 2e-4, "fp16": 0.05, "bf16": 0.3, "int8": 0.3, "fp8": 0.5}
# An fp32 mode that is louder than this may hide a slight departure, so the other modes are tried too.
_QUIET = 1e-5


def attend_by(model: Any, attention: str) -> None:
    if model.config._attn_implementation != attention:
        model.set_attn_implementation(attention)


def can_attend_by(model: Any, attention: str) -> bool:
    """Whether the loaded model can be switched to that attention."""
    can_switch = getattr(model, "_can_set_attn_implementation", lambda: False)
    return bool(can_switch() and (attention == "eager" or model._supports_sdpa))


def departure(job: Job, model: Any, probe: Probe) -> str | None:
    """A clause that says how the job's mode departs from eager, unless it differs only by its rounding."""
    is_same_code = job.mode_name in ("eager", "compiled", "cuda-graph")
    if is_same_code or (job.attention == "sdpa" and not can_attend_by(model, "eager")):
        return None
    if _is_beyond_a_probe(job, model):
        return f"may not carry this model's state, and {job.precision} is too coarse to tell"
    distance = _distance(job, probe)
    if distance <= _ROUNDING[job.precision]:
        return None
    return f"computes another function for this model, {distance:.2%} from eager"


def _is_beyond_a_probe(job: Job, model: Any) -> bool:
    """A state that is lost or that padding spoils moved tiny Jambas and Bambas by 1% to 9%, as 16 bits can too."""
    # Each kind of recurrent block also carries the last few tokens, for a convolution of each channel by itself.
    has_state = any(isinstance(module, torch.nn.Conv1d) and module.groups > 1 for module in model.modules())
    return has_state and job.mode_name in ("chunked", "decode", "batched") and job.precision not in ("fp32", "fp64")


def sound_mode(job: Job, model: Any, probe: Probe, longest: int) -> Job | None:
    """The job in the one of its `modes` that suits a baseline: it rounds in its own way, and does nothing else."""
    sound = []
    for mode in job.modes or []:
        # To round in its own way, a chunk must be shorter than the sequences, and out of step with a kernel's tiles.
        size = min(MODES["chunked"] or 1, longest // 3) | 1
        trial = replace(job, mode=f"chunked:{size}" if mode == "chunked" else mode, modes=None)
        if mode == "eager":
            return trial
        # The fused kernels leave out a cap on attention scores, which a short probe may not show.
        has_cap = getattr(model.config.get_text_config(), "attn_logit_softcapping", None)
        if mode == "sdpa" and (has_cap or not can_attend_by(model, "sdpa")):
            continue
        if _is_beyond_a_probe(trial, model):
            continue
        try:
            distance = _distance(trial, probe)
        except Exception:
            # Whatever a model raises in a mode that it cannot run in, that mode is no baseline.
            continue
        if distance == 0:
            # It may still round in its own way on the whole run, so it is the last resort.
            sound.append((math.inf, trial))
        elif distance <= _ROUNDING[job.precision]:
            sound.append((distance, trial))
            if distance <= _QUIET or job.precision != "fp32":
                break
    return min(sound, key=lambda found: found[0])[1] if sound else None


def _distance(job: Job, probe: Probe) -> float:
    """The upper quartile over positions. A mode may agree with eager at the start, and a router may flip at a few."""
    other = probe(job, job).float()
    eager = probe(replace(job, mode="eager"), job).float()
    finite = eager.isfinite()
    difference, eager = torch.where(finite, other - eager, 0), torch.where(finite, eager, 0)
    distances = (difference.norm(dim=1) / eager.norm(dim=1).clamp_min(1e-30)).nan_to_num(nan=torch.inf)
    return float(distances.sort().values[len(distances) * 3 // 4])
