"""The one place where a model is called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .._errors import InputError
from .._hooks import find_blocks
from .._logits import logits_in, wrong_dtype
from .activations import Activations
from .mode import AS_GIVEN, DTYPE_NAMES, ROUNDED_PRECISIONS
from .parts import LARGEST_PART, PART_BYTES, attention_in_parts
from .precision import (
    DtypePlan,
    cast_for_good,
    cast_meanwhile,
    configs_of,
    is_all_in,
    plan_of_any_module,
    plan_of_transformers,
)
from .wide_products import quick_products

Result = TypeVar("Result")
Task = Callable[[], Result]


class Executor:
    """A model, with the ways to run it. Whatever a `with` block changes is undone when that block ends.

    Args:
        model: A model of transformers, or any module that takes token ids as its first argument and gives logits.
        loaded_in: The dtype that it was loaded in, if we loaded it.
        activations: For a decoded checkpoint, how its engine rounds activations.
    """

    is_streamed = False
    # The most bytes of attention scores or of logits that a long sequence may hold at once.
    part_bytes = LARGEST_PART

    def __init__(
        self, model: Any, loaded_in: torch.dtype | None = None, activations: Activations | None = None
    ) -> None:
        self.model = model
        self.is_transformers = hasattr(model, "main_input_name") and hasattr(model, "config")
        self._activations = activations
        self._dtype = loaded_in
        self._plans: dict[torch.dtype, DtypePlan] = {}
        self._arguments = inspect.signature(model.forward).parameters.keys()

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters(), torch.empty(0)).device

    @property
    def readings(self) -> int:
        """How often a streamed model's weights have been read."""
        return 0

    def together(self, tasks: Sequence[Task[Result]], tokens: Sequence[int] = ()) -> list[Result]:
        """The results of tasks that do not depend on each other, and run so many `tokens` each at one time.

        A streamed model runs them side by side, on one reading of its weights. Each may change the model as if it were
        alone, but they must not share other state across a call of it.
        """
        return [task() for task in tasks]

    def accepts(self, argument: str) -> bool:
        return argument in self._arguments

    def can_compute_in(self, precision: str) -> bool:
        return precision in DTYPE_NAMES or (precision in ROUNDED_PRECISIONS and self._activations is not None)

    def dtype_of(self, precision: str) -> torch.dtype:
        return dtype_of(precision, self._activations)

    def call(self, ids: Tensor, **optional: Any) -> Any:
        """The model's output for `ids`. A plain module gets only those of the other arguments that it names."""
        if not self.is_transformers:
            return self.model(ids, **{name: value for name, value in optional.items() if self.accepts(name)})
        if not self.accepts("position_ids"):
            optional.pop("position_ids", None)
        return self.model(input_ids=ids, **optional)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No dropout, and no gradients unless they are asked for again."""
        with ExitStack() as undo, torch.no_grad():
            for module in self.model.modules():
                if module.training:
                    undo.callback(setattr, module, "training", True)
                    module.training = False
            yield

    @contextmanager
    def computing_in(self, precision: str, *, in_a_graph: bool = False) -> Iterator[None]:
        """These blocks may nest. In a compiled or captured graph, the products must stay those of the graph."""
        with ExitStack() as undo:
            if precision != AS_GIVEN:
                dtype = self.dtype_of(precision)
                if dtype != self._dtype:
                    undo.enter_context(cast_meanwhile(self.model, self._plan(dtype), dtype))
                    undo.callback(setattr, self, "_dtype", self._dtype)
                    self._dtype = dtype
                undo.enter_context(without_callers_shortcuts(self.device))
                if not in_a_graph:
                    undo.enter_context(quick_products(dtype, self.device))
            if self._activations and precision in ROUNDED_PRECISIONS:
                undo.enter_context(self._activations.rounded(self.model, precision))
            yield

    def narrow_for_good(self, dtype: torch.dtype) -> bool:
        """Makes a model that was loaded in fp32 what loading it in `dtype` would have, or returns False."""
        plan = plan_of_transformers(self.model, dtype)
        if plan is None:
            return False
        cast_for_good(self.model, plan, dtype)
        self._dtype = dtype
        return True

    def can_attend_by(self, attention: str) -> bool:
        """Whether the model can be switched to that attention without loading it again."""
        can_switch = hasattr(self.model, "_can_set_attn_implementation") and self.model._can_set_attn_implementation()
        return bool(can_switch and (attention == "eager" or self.model._supports_sdpa))

    @contextmanager
    def attending_by(self, attention: str | None) -> Iterator[None]:
        """A model that cannot be switched keeps the attention that it has."""
        before = self.model.config._attn_implementation if self.is_transformers else None
        with ExitStack() as undo:
            if attention not in (None, before) and attention and self.can_attend_by(attention):
                # The parts of a model, such as its vision tower, may each have another attention.
                for config in configs_of(self.model):
                    undo.callback(setattr, config, "_attn_implementation_internal", config._attn_implementation)
                self.model.set_attn_implementation(attention)
            yield

    @contextmanager
    def attending_in_parts(self, attention: str) -> Iterator[None]:
        """Whatever the model raises within this may only mean that its code needs a whole mask."""
        with ExitStack() as undo:
            for config in configs_of(self.model):
                undo.callback(setattr, config, "_attn_implementation_internal", config._attn_implementation)
                undo.callback(delattr, config, PART_BYTES)
                setattr(config, PART_BYTES, self.part_bytes)
                config._attn_implementation_internal = attention_in_parts(attention)
            yield

    def can_be_nudged(self) -> bool:
        try:
            self._first_layer()
        except InputError:
            return False
        return True

    @contextmanager
    def nudged(self) -> Iterator[None]:
        """Changes the last bit of the embeddings. Every later rounding then falls as it might with other kernels."""
        with self._first_layer().register_forward_hook(_nudge):
            yield

    def _first_layer(self) -> nn.Module:
        embeddings = [module for module in self.model.modules() if isinstance(module, nn.Embedding)]
        return embeddings[0] if embeddings else find_blocks(self.model)[0]

    def _plan(self, dtype: torch.dtype) -> DtypePlan:
        if dtype == torch.float32 and is_all_in(self.model, dtype):
            return {}
        if dtype not in self._plans:
            self._plans[dtype] = plan_of_transformers(self.model, dtype) or plan_of_any_module(self.model, dtype)
        return self._plans[dtype]


def dtype_of(precision: str, activations: Activations | None) -> torch.dtype:
    if activations and precision in ROUNDED_PRECISIONS:
        return activations.dtype
    return getattr(torch, DTYPE_NAMES[precision])


def logits_of(output: Any) -> Tensor:
    logits = torch.as_tensor(logits_in(output))
    if not logits.is_floating_point():
        raise wrong_dtype(str(logits.dtype).removeprefix("torch."))
    return logits


def _nudge(_module: nn.Module, _inputs: Any, output: Any) -> Any:
    factor = 1 + torch.finfo(torch.float32).eps
    return (output[0] * factor, *output[1:]) if isinstance(output, tuple) else output * factor


@contextmanager
def without_callers_shortcuts(device: torch.device) -> Iterator[None]:
    """The process may be the user's own, whose autocast or TF32 would make a reference in fp32 something less.

    On NVIDIA, torch even uses TF32 in convolutions unless it is told not to.
    """
    with ExitStack() as undo:
        if torch.amp.is_autocast_available(device.type):
            undo.enter_context(torch.autocast(device.type, enabled=False))
        # torch 2.9 brought a setting for each backend, and refuses to read the old one once a new one is set.
        if hasattr(torch.backends.mkldnn, "matmul"):
            cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
            for backend in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn):
                if backend.fp32_precision in ("tf32", "bf16"):
                    undo.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                    backend.fp32_precision = "ieee"
        else:
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
            undo.callback(setattr, torch.backends.cudnn, "allow_tf32", torch.backends.cudnn.allow_tf32)
            torch.backends.cudnn.allow_tf32 = False
        yield
