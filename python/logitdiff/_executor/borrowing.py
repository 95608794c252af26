"""Lets a user's module run in other precisions without a trace.

Casting a parameter and casting it back is not enough. It drops the node that collects the parameter's gradient, on
which DistributedDataParallel has its hooks. And a table that a module builds in its first call would stay behind, in
our dtype and not in the module's own.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


@contextmanager
def borrowed(model: nn.Module) -> Iterator[None]:
    """Meanwhile the model holds stand-ins for its tensors. Afterwards each submodule has its old attributes again."""
    modules = list(model.modules())
    saved = [(container, container.copy()) for module in modules for container in _containers(module)]
    try:
        put_in_stand_ins(modules)
        yield
    finally:
        for container, contents in saved:
            container.clear()
            if isinstance(container, list):
                container.extend(contents)
            else:
                container.update(contents)


def _containers(module: nn.Module) -> list[Any]:
    """Its attributes, and those of them that can grow: torch's tables of tensors and hooks, and its own caches."""
    attributes = vars(module)
    return [attributes, *(value for value in attributes.values() if type(value) in (dict, OrderedDict, list, set))]


def put_in_stand_ins(modules: list[nn.Module]) -> None:
    # Tied weights stay tied.
    stand_ins: dict[int, Tensor] = {}
    for module in modules:
        for table in (module._parameters, module._buffers):
            for name, tensor in table.items():
                # A subclass, such as a quantised or a sharded weight, is more than its values.
                if type(tensor) in (nn.Parameter, Tensor):
                    if id(tensor) not in stand_ins:
                        stand_ins[id(tensor)] = _stand_in(tensor)
                    table[name] = stand_ins[id(tensor)]


def _stand_in(tensor: Tensor) -> Tensor:
    """It shares the tensor's memory, unless that was made in inference mode and so cannot be cast in place."""
    with torch.inference_mode(False):
        values = tensor.detach().clone() if tensor.is_inference() else tensor.detach()
        stand_in = nn.Parameter(values, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else values
    vars(stand_in).update(vars(tensor))
    return stand_in
