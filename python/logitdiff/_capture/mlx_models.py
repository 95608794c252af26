"""Records an MLX module. MLX has no hooks, so its modules get subclasses that record, until the block ends."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import mlx.core as mx
from mlx import nn
from mlx.utils import tree_flatten

from .._arrays import HostArray
from .._errors import InputError
from .._module_names import SUBLAYERS, TOWERS
from .paths import modules_with_paths, path_of_call
from .spilled_run import SpilledRun

# Tied embeddings give the logits through `as_linear`.
_METHODS = {"__call__": "output", "as_linear": "as_linear"}
# The kernels that models call without a module of their own, and how many of their first arguments are activations.
_FUNCTIONS = [
    (mx.fast, "scaled_dot_product_attention", 3),
    (mx.fast, "rope", 1),
    (mx.fast, "rms_norm", 1),
    (mx.fast, "layer_norm", 1),
    (mx, "softmax", 1),
    (mx, "quantized_matmul", 1),
]


@contextmanager
def record(model: Any, blocks: Sequence[Any] | None, *, sublayers: bool, ops: bool) -> Iterator[SpilledRun]:
    blocks = _find_blocks(model, are_needed=not ops) if blocks is None else blocks
    states = _state_names(blocks, sublayers=sublayers)
    recorder = _Recorder(model, states, ops=ops)
    with ExitStack() as stack:
        for module, paths in modules_with_paths(model.named_modules()):
            if ops or module is model or id(module) in states:
                stack.callback(object.__setattr__, module, "__class__", type(module))
                object.__setattr__(module, "__class__", recorder.subclass(type(module), paths))
        for library, name, activations in _FUNCTIONS if ops else ():
            stack.callback(setattr, library, name, getattr(library, name))
            setattr(library, name, recorder.function(getattr(library, name), name, activations))
        yield recorder.run


class _Recorder:
    def __init__(self, model: Any, states: dict[int, str], *, ops: bool) -> None:
        self.run = SpilledRun(_from_host, ops=ops)
        self._model, self._states, self._has_ops = model, states, ops
        self._weights = {id(weight): weight for weight in _arrays(model.parameters())}
        # The functions are replaced for every thread, and only calls from within the model count.
        self._thread = threading.local()

    @property
    def _running_modules(self) -> list[str]:
        paths: list[str] = vars(self._thread).setdefault("paths", [])
        return paths

    def subclass(self, kind: type, paths: list[str]) -> type:
        own = {name: op for name, op in _METHODS.items() if any(name in vars(base) for base in kind.__mro__)}
        methods = {name: self._method(getattr(kind, name), paths, op) for name, op in own.items()}
        return type(kind.__name__, (kind,), {"__module__": kind.__module__, **methods})

    def _method(self, original: Callable[..., Any], paths: list[str], op: str) -> Callable[..., Any]:
        @wraps(original)
        def method(module: Any, *args: Any, **kwargs: Any) -> Any:
            if module is self._model:
                self._start_call([*args, *kwargs.values()])
            path = path_of_call(paths, self._running_modules)
            self._add_ops(path, "input", [args, kwargs], only_if_new=True)
            self._running_modules.append(path)
            try:
                output = original(module, *args, **kwargs)
            finally:
                self._running_modules.pop()
            self._add_ops(path, op, output)
            if id(module) in self._states:
                self._add_first(self._states[id(module)], output)
            if module is self._model:
                logits = output.get("logits") if isinstance(output, dict) else getattr(output, "logits", output)
                self._add_first("logits", logits)
            return output

        return method

    def function(self, original: Callable[..., Any], name: str, activations: int) -> Callable[..., Any]:
        def function(*args: Any, **kwargs: Any) -> Any:
            output = original(*args, **kwargs)
            for path in self._running_modules[-1:]:
                self._add_ops(path, f"{name}_input", args[:activations], only_if_new=True)
                self._add_ops(path, name, output)
            return output

        return function

    def _start_call(self, arguments: list[Any]) -> None:
        caches = [cache for value in arguments if isinstance(value, list | tuple) for cache in value]
        self.run.start_call(goes_on=any(map(_holds_tokens, caches)))
        for ids in _arrays(arguments)[:1]:
            if mx.issubdtype(ids.dtype, mx.integer):
                self._add_first("input_ids", ids)

    def _add_first(self, name: str, values: Any) -> None:
        for array in _arrays(values)[:1]:
            if not _evaluate(array):
                raise InputError(
                    f"{name} has no values yet, as it is computed inside mx.compile or another transformation.\n"
                    "Call the model itself, or call mx.disable_compile() first."
                )
            self.run.add(name, array)

    def _add_ops(self, path: str, op: str, values: Any, *, only_if_new: bool = False) -> None:
        for array in _arrays(values) if self._has_ops else ():
            if mx.issubdtype(array.dtype, mx.floating) and id(array) not in self._weights and _evaluate(array):
                self.run.add_op(path, op, array, only_if_new=only_if_new)


def _evaluate(array: Any) -> bool:
    """False within a compiled function, whose arrays only stand for values."""
    try:
        mx.eval(array)
    except ValueError as error:
        if "transformations" not in str(error) and "without a primitive" not in str(error):
            raise
        return False
    return True


def _holds_tokens(cache: Any) -> bool:
    """As mlx-lm's caches tell it. One for a batch has an offset for each sequence, and a recurrent one has none."""
    if callable(getattr(cache, "empty", None)):
        return not cache.empty()
    return bool(mx.any(mx.array(getattr(cache, "offset", 0)) > 0))


def _arrays(values: Any) -> list[Any]:
    return [value for _, value in tree_flatten(values) if isinstance(value, mx.array)]


def _find_blocks(model: Any, *, are_needed: bool) -> list[Any]:
    """The list of modules that holds the most weights, outside any tower."""
    stacks = {
        f"{path}.{name}": value
        for path, module in model.named_modules()
        for name, value in module.items()
        if isinstance(value, list) and value and all(isinstance(item, nn.Module) for item in value)
    }
    if not stacks and are_needed:
        raise InputError(
            f"{type(model).__name__} has no list of modules to take as its blocks.\n"
            "Name them, as in logitdiff.capture(model, blocks=[model.first, model.second])."
        )
    decoders = [stack for path, stack in stacks.items() if not TOWERS.search(path)] or list(stacks.values())
    return max(decoders, key=lambda stack: sum(weight.size for weight in _arrays(stack)), default=[])


def _state_names(blocks: Sequence[Any], *, sublayers: bool) -> dict[int, str]:
    """By the modules' ids, since a module is a dict and has no hash."""
    names = {}
    for number, block in enumerate(blocks):
        names[id(block)] = f"layers.{number}"
        for kind, keys in SUBLAYERS.items() if sublayers else ():
            for key in [key for key in keys if key in block][:1]:
                names[id(block[key])] = f"layers.{number}.{kind}"
    return names


def _from_host(array: HostArray) -> Any:
    if array.dtype == "bfloat16":
        return mx.array(array.values).view(mx.bfloat16)
    return mx.array(array.values, mx.float64 if array.dtype == "float64" else None)
