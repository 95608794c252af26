"""Records each op that torch dispatches while a model runs, under the path of the module that called it."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .paths import modules_with_paths, path_of_call
from .spilled_run import SpilledRun

# These take only a shape, a type or a device from their arguments.
_ALLOCATES = re.compile(r"new_.*|.*_like|resize_.*")
# These leave the rest of a tensor as it was.
_WRITES_A_PART = re.compile(r"_?(index|masked|scatter|put).*_")


class OpRecorder(TorchDispatchMode):  # type: ignore[misc]
    """A kernel that goes past the dispatcher, as Triton's are, shows in its module's output or the next input."""

    def __init__(self, model: nn.Module, run: SpilledRun) -> None:
        super().__init__()
        self._model, self._run = model, run
        self._running_modules: list[str] = []
        self._is_paused = False
        # Both hold storages, which views share. What is computed from weights alone counts as a weight.
        self._weights: weakref.WeakSet[Any] = weakref.WeakSet(_storages(chain(model.parameters(), model.buffers())))
        self._uninitialised: weakref.WeakSet[Any] = weakref.WeakSet()

    @contextmanager
    def around(self, other_hooks: AbstractContextManager[None]) -> Iterator[None]:
        """Hooks run in the order of their adding. So the other hooks' own ops fall between a pause and its end."""
        named = self._model.named_modules(remove_duplicate=False)
        modules = modules_with_paths((path, module) for path, module in named if _takes_hooks(module))
        with ExitStack() as stack:
            for module, paths in modules:
                stack.enter_context(module.register_forward_pre_hook(partial(self._enter, paths)))
                stack.enter_context(module.register_forward_hook(partial(self._leave, paths), always_call=True))
            stack.enter_context(other_hooks)
            for module, _ in modules:
                stack.enter_context(module.register_forward_pre_hook(self._add_input, with_kwargs=True))
                stack.enter_context(module.register_forward_hook(self._resume, always_call=True))
            with self:
                yield

    def _enter(self, paths: list[str], _module: nn.Module, _args: Any) -> None:
        self._is_paused = True
        self._running_modules.append(path_of_call(paths, self._running_modules))

    def _add_input(self, _module: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        # Later arguments may be buffers for the result.
        for tensor in _tensors([args, kwargs])[:1]:
            self._add(self._running_modules[-1], "input", tensor, only_if_new=True)
        self._is_paused = False

    def _leave(self, paths: list[str], _module: nn.Module, _args: Any, output: Any) -> None:
        self._is_paused = True
        # An earlier hook may have raised before `_enter`.
        if self._running_modules and self._running_modules[-1] in paths:
            path = self._running_modules.pop()
            for tensor in _tensors(output):
                self._add(path, "output", tensor)

    def _resume(self, *_: Any) -> None:
        self._is_paused = False

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        if self._running_modules and not self._is_paused and hasattr(op, "_schema"):
            self._add_results(op, args, kwargs, result)
        return result

    def _add_results(self, op: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        name = op.overloadpacket.__name__
        inputs = _tensors([args, kwargs])
        # A view computes nothing, and may be of a whole cache.
        input_storages = set(_storages(inputs))
        fresh = [tensor for tensor in _tensors(result) if _storage(tensor) not in input_storages]
        if "empty" in name:
            self._uninitialised.update(_storages(fresh))
        elif inputs and all(map(self._is_weight, inputs)) and not _ALLOCATES.fullmatch(name):
            self._weights.update(_storages(fresh))
        elif inputs and not _ALLOCATES.fullmatch(name):
            for tensor in [*self._written(op, args, kwargs), *fresh]:
                self._add(self._running_modules[-1], name, tensor)

    def _written(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Iterator[Tensor]:
        """The arguments that the op changes, by its schema. A paged cache is left out, since it takes gigabytes."""
        arguments = op._schema.arguments
        given = dict(zip((argument.name for argument in arguments), args, strict=False)) | kwargs
        for argument in arguments:
            if not (argument.alias_info and argument.alias_info.is_write) or "cache" in argument.name:
                continue
            for tensor in _tensors(given.get(argument.name)):
                if (storage := _storage(tensor)) is not None:
                    self._weights.discard(storage)
                    if storage in self._uninitialised and _WRITES_A_PART.fullmatch(op.overloadpacket.__name__):
                        continue
                    if tensor.nbytes == storage.nbytes():
                        self._uninitialised.discard(storage)
                    yield tensor

    def _is_weight(self, tensor: Tensor) -> bool:
        # An offloaded model gets new parameters as it runs.
        return isinstance(tensor, nn.Parameter) or _storage(tensor) in self._weights

    def _add(self, path: str, op: str, tensor: Tensor, *, only_if_new: bool = False) -> None:
        has_floats = tensor.is_floating_point() and "float4" not in str(tensor.dtype)
        if has_floats and _storage(tensor) is not None and not self._is_weight(tensor):
            self._run.add_op(path, op, tensor, only_if_new=only_if_new)


def _takes_hooks(module: nn.Module) -> bool:
    return not isinstance(module, torch.jit.ScriptModule)


def _tensors(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def _storage(tensor: Tensor) -> Any:
    """None where the values do not lie in one plain block of memory."""
    is_plain = type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
    return tensor.untyped_storage() if is_plain and not (tensor.is_meta or tensor.is_nested) else None


def _storages(tensors: Any) -> list[Any]:
    return [storage for storage in map(_storage, tensors) if storage is not None]
