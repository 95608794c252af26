"""Puts a model into a dtype as loading it in that dtype would have.

`model.to(dtype)` would also round what a model keeps in fp32 on purpose, such as its rotary frequencies.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor

# The dtype of each parameter and buffer, by name.
DtypePlan = dict[str, torch.dtype]

_AS_BUILT: dict[tuple[type, str, torch.dtype], DtypePlan] = {}
_MOST_KEPT_PLANS = 16


def plan_of_transformers(model: Any, dtype: torch.dtype) -> DtypePlan | None:
    """Read off a copy of the model that is built without weights. None if no such copy can be built.

    This file is the one place that uses transformers' private functions for it.
    """
    try:
        kept_in_fp32 = [pattern.replace("*", ".*") for pattern in _kept_in_fp32(model, dtype)]
        plan = dict(_dtypes_as_built(type(model), model.config, dtype))
    except Exception:
        return None
    if plan.keys() != _tensors(model).keys():
        return None
    for name in plan.keys() & model.state_dict().keys() if kept_in_fp32 else ():
        if plan[name].is_floating_point and any(re.search(pattern, name) for pattern in kept_in_fp32):
            plan[name] = torch.promote_types(dtype, torch.float32)
    return plan


def _kept_in_fp32(model: Any, dtype: torch.dtype) -> Iterable[str]:
    """Patterns of the weights that loading leaves in fp32. Where they are listed has changed with the version."""
    if hasattr(model, "_get_dtype_plan"):
        return list(model._get_dtype_plan(dtype))
    if hasattr(model, "dtype_plan"):
        return list(model.dtype_plan)
    only_in_fp16 = model._keep_in_fp32_modules if dtype == torch.float16 else None
    return [rf"(^|\.){name}($|\.)" for name in [*(only_in_fp16 or ()), *(model._keep_in_fp32_modules_strict or ())]]


def _dtypes_as_built(kind: Any, config: Any, dtype: torch.dtype) -> DtypePlan:
    """Building takes as long as a forward pass of a tiny model, so the answer is kept for the next comparison."""
    key = (kind, repr(vars(config)), dtype)
    if key not in _AS_BUILT:
        with torch.device("meta"):
            empty_copy = kind._from_config(_configured_for(config, dtype), dtype=dtype)
        if len(_AS_BUILT) >= _MOST_KEPT_PLANS:
            _AS_BUILT.clear()
        _AS_BUILT[key] = {name: tensor.dtype for name, tensor in _tensors(empty_copy).items()}
    return _AS_BUILT[key]


def plan_of_any_module(model: Any, dtype: torch.dtype) -> DtypePlan:
    """Parameters take the dtype. Buffers are never narrowed, since they are tables such as rotary frequencies."""
    plan = {
        name: torch.promote_types(buffer.dtype, dtype) for name, buffer in model.named_buffers() if _is_wide(buffer)
    }
    return plan | {name: dtype for name, _ in model.named_parameters()}


def cast_for_good(model: Any, plan: DtypePlan, dtype: torch.dtype) -> None:
    """Each tensor's old values are freed as it is cast, so this needs no more memory than the model had."""
    for tensor, wanted in _changes(model, plan):
        tensor.data = tensor.data.to(wanted)
    # Some models read the dtype of what they create from their configuration.
    for config in configs_of(model):
        config.dtype = dtype


@contextmanager
def cast_meanwhile(model: Any, plan: DtypePlan, dtype: torch.dtype) -> Iterator[None]:
    with ExitStack() as undo:
        for tensor, _ in _changes(model, plan):
            undo.callback(setattr, tensor, "data", tensor.data)
        for config in configs_of(model):
            undo.callback(setattr, config, "dtype", config.dtype)
        cast_for_good(model, plan, dtype)
        yield


def is_all_in(model: Any, dtype: torch.dtype) -> bool:
    return all(tensor.dtype == dtype for tensor in _tensors(model).values() if _is_wide(tensor))


def _changes(model: Any, plan: DtypePlan) -> Iterator[tuple[Tensor, torch.dtype]]:
    for name, tensor in _tensors(model).items():
        if name in plan and _is_wide(tensor) and tensor.dtype != plan[name]:
            yield tensor, plan[name]


def _is_wide(tensor: Tensor) -> bool:
    """Weights of 8 bits belong to a quantised kernel, and are left alone."""
    return bool(tensor.is_floating_point() and tensor.element_size() > 1)


def _tensors(model: Any) -> dict[str, Tensor]:
    return dict(chain(model.named_parameters(remove_duplicate=False), model.named_buffers(remove_duplicate=False)))


def configs_of(model: Any) -> list[Any]:
    """Those of a model of transformers and of its parts."""
    configs = {id(module.config): module.config for module in model.modules() if hasattr(module, "config")}
    return [config for config in configs.values() if hasattr(config, "sub_configs") and hasattr(config, "dtype")]


def _configured_for(config: Any, dtype: torch.dtype) -> Any:
    config = copy.deepcopy(config)
    for own in [config, *(getattr(config, name, None) for name in config.sub_configs)]:
        if own is not None:
            own.dtype = dtype
    return config
