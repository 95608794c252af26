"""The model that stays from one job to the next, so that a reference and its baseline share one load."""

from __future__ import annotations

import copy
import gc
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from .cache import files_in
from .equivalence import can_attend_by
from .job import PRECISIONS, Job
from .model import load_model


@dataclass
class KeptModel:
    _job: Job | None = None
    _model: Any = None
    _source: object = None

    def for_job(self, job: Job) -> Any:
        source = _source(job)
        if source != self._source or not self._adapt_to(job):
            # Two models may not fit at once.
            self._job = self._model = None
            gc.collect()
            self._model = load_model(job)
        self._job, self._source = job, source
        return self._model

    def _adapt_to(self, job: Job) -> bool:
        last, model = self._job, self._model
        if last is None or last.mode_name == "compiled":
            return False
        if last.attention != job.attention and not can_attend_by(model, job.attention):
            return False
        if last.precision == job.precision:
            return True
        is_plain = not (job.adapter or job.device == "auto" or getattr(model.config, "quantization_config", None))
        if last.precision != "fp32" or job.precision not in ("bf16", "fp16") or not is_plain:
            return False
        return narrow(model, getattr(torch, PRECISIONS[job.precision]))


def _source(job: Job) -> tuple[object, ...]:
    """With a folder's files, so that what was saved there since the load is never taken for what is in memory."""
    files = files_in(Path(job.model)) if Path(job.model, "config.json").exists() else None
    options = (job.revision, job.device, job.adapter, job.weights, job.trust_remote_code, job.keeps_vectors)
    return job.model, files, options


def narrow(model: Any, dtype: torch.dtype) -> bool:
    """Makes an fp32 model what loading it in `dtype` would have, or returns False.

    `model.to(dtype)` would also round what the model keeps in fp32, such as its rotary frequencies.
    """
    try:
        kept_wide = [pattern.replace("*", ".*") for pattern in model._get_dtype_plan(dtype)]
        with torch.device("meta"):
            skeleton = type(model)._from_config(_configured_for(model.config, dtype), dtype=dtype)
    except Exception:
        return False
    tensors, wanted = _tensors(model), _tensors(skeleton)
    if tensors.keys() != wanted.keys():
        return False
    stored = model.state_dict().keys()
    for name, tensor in tensors.items():
        if not (name in stored and any(re.search(pattern, name) for pattern in kept_wide)):
            tensor.data = tensor.data.to(wanted[name].dtype)
    for module in model.modules():
        if hasattr(getattr(module, "config", None), "dtype"):
            module.config.dtype = dtype
    return True


def _configured_for(config: Any, dtype: torch.dtype) -> Any:
    config = copy.deepcopy(config)
    for own in [config, *(getattr(config, name, None) for name in config.sub_configs)]:
        if own is not None:
            own.dtype = dtype
    return config


def _tensors(model: Any) -> dict[str, torch.Tensor]:
    return dict(chain(model.named_parameters(remove_duplicate=False), model.named_buffers(remove_duplicate=False)))
