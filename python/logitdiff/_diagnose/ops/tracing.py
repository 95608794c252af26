"""Shows every op of a forward pass to a watcher, who may change its output.

Beside each value that depends on the tokens, the tracer can carry a *shadow*: the same value from a second computation,
in which each op's output is perturbed as rounding to bf16 would. The difference between the two is the noise that an
engine may have gathered since the watcher last gave the value. It is proportional to the size of the perturbation, so
it serves every precision.

Everything is kept by storage, so views need no care of their own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ..model_parts import ModelParts
from . import limits
from .decompositions import DECOMPOSITIONS

# The relative size of the shadow's perturbations.
SHADOW_UNIT = limits.ROUNDING["bf16"]

# Views of these kinds hold a part of a tensor, which a port may keep as a tensor of its own.
_PARTS = ("slice", "split", "split_with_sizes", "select", "unbind")
_COPIES = ("clone", "_to_copy", "copy_", "cat", "stack", "repeat", "constant_pad_nd", "index", "index_select", *_PARTS)
_WITHOUT_VALUES = ("empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided")
# These return a view, although their schemas do not say so.
_HIDDEN_VIEWS = ("_unsafe_view", "unsafe_split")


class OpKey(NamedTuple):
    """It is the same in every pass."""

    # The path of the innermost module, and the op's place among that module's own.
    module: str
    number: int
    follows_tokens: bool


@dataclass(eq=False)
class Op:
    key: OpKey
    # As torch calls it, such as "bmm".
    name: str
    # Its place in the pass.
    time: int
    # 0 before the first block, n + 1 in block n, and one more after the last block.
    stage: int
    layer: int | None
    parents: list[Op]

    @property
    def is_copy(self) -> bool:
        """Whether it only moves values."""
        return self.name in _COPIES

    @property
    def role(self) -> tuple[str, int, str]:
        """What it shares with the same op of other layers."""
        return self.key.module.replace(f".{self.layer}", ".*", 1), self.key.number, self.name


@dataclass(eq=False)
class Trace:
    """What is known of the values in one storage."""

    # The op that wrote them last, and those that have taken parts of them since.
    ops: list[Op] = field(default_factory=list)
    follows_tokens: bool = False
    shadow: torch.UntypedStorage | None = None
    # The positions at which a router had a near tie on the way here. A correct port may differ there by any amount.
    near_ties: Tensor | None = None
    # Whether its rows are in the order of their experts, and not of their tokens.
    is_sorted_by_expert: bool = False


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    """One forward pass over `length` tokens. `watcher` gets each op that gives floats, with its output."""

    def __init__(self, length: int, watcher: Callable[[Tracer, Op, Tensor], None], unit: float | None = None) -> None:
        """`unit` is the relative rounding of the candidate's precision. Without it there are no shadows."""
        super().__init__()
        self.length, self.stage = length, 0
        # Once the running block has chosen its experts: how many a token has, and the order that sorts them.
        self.slots = 0
        self.expert_order: Tensor | None = None
        self._watcher, self._unit = watcher, unit
        self._traces: WeakKeyDictionary[torch.UntypedStorage, Trace] = WeakKeyDictionary()
        self._modules, self._time = [""], 0
        self._layer: int | None = None
        self._counts: Counter[tuple[str, bool]] = Counter()
        self._random = torch.Generator().manual_seed(0)

    @contextmanager
    def following(self, parts: ModelParts, last_stage: int | None = None) -> Iterator[None]:
        """Within it, a call of the model is traced. It raises `PassEnded` after `last_stage`."""

        def enter_block(layer: int, *_: Any) -> None:
            self._begin(layer + 1, last_stage)
            self._layer = layer

        def leave_block(layer: int, *_: Any) -> None:
            self._layer = None
            if layer + 1 == len(parts.blocks):
                self._begin(layer + 2, last_stage)

        def leave_module(*_: Any) -> None:
            self._modules.pop()

        with ExitStack() as hooks:
            hooks.enter_context(parts.model.register_forward_pre_hook(self._mark_tokens, with_kwargs=True))
            for path, module in parts.model.named_modules():
                hooks.enter_context(module.register_forward_pre_hook(lambda *_, own=path: self._modules.append(own)))
                hooks.enter_context(module.register_forward_hook(leave_module))
            for block in parts.blocks:
                hooks.enter_context(block.module.register_forward_pre_hook(partial(enter_block, block.layer)))
                hooks.enter_context(block.module.register_forward_hook(partial(leave_block, block.layer)))
            with self:
                yield

    def trace_of(self, tensor: Tensor) -> Trace | None:
        """None for a weight."""
        return self._traces.get(tensor.untyped_storage()) if tensor.layout == torch.strided else None

    def shadow_of(self, tensor: Tensor) -> Tensor:
        trace = self.trace_of(tensor)
        if trace is None or trace.shadow is None:
            return tensor
        return tensor.new_empty(0).set_(trace.shadow, tensor.storage_offset(), tensor.shape, tensor.stride())

    def perturbed(self, values: Tensor) -> Tensor:
        # Even draws are quicker than normal ones, and are what rounding gives.
        reach = SHADOW_UNIT * 3**0.5
        factors = torch.empty(values.shape).uniform_(1 - reach, 1 + reach, generator=self._random)
        return values * factors.to(values.device)

    def take_as_activation(self, tensor: Tensor) -> None:
        """For a tensor that stands in for the work of skipped blocks."""
        self._traces[tensor.untyped_storage()] = Trace(follows_tokens=True)

    def __torch_dispatch__(
        self, function: Any, _types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, function.overloadpacket.__name__
        if name in DECOMPOSITIONS:
            with self:
                result = DECOMPOSITIONS[name](*args, **kwargs)
            if result is not NotImplemented:
                return result
        if function.is_view or name in _HIDDEN_VIEWS:
            result = function(*args, **kwargs)
            if name in _PARTS:
                self._show_parts(name, args[0], tree_leaves(result))
            return result
        result = self._compute(name, function, args, kwargs)
        if name == "sort" and not args[0].is_floating_point() and args[0].shape == (self.length * self.slots,):
            self.expert_order = result[1].clone()
            for output in result:
                self._traces[output.untyped_storage()].is_sorted_by_expert = True
        return result

    def _begin(self, stage: int, last_stage: int | None) -> None:
        if last_stage is not None and stage > last_stage:
            raise PassEnded
        self.stage, self.slots, self.expert_order = stage, 0, None

    def _mark_tokens(self, _model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.take_as_activation(args[0] if args else kwargs["input_ids"])

    def _compute(self, name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        inputs = [own for own in tree_leaves((args, kwargs)) if isinstance(own, Tensor)]
        traces = [trace for own in inputs if (trace := self.trace_of(own)) is not None]
        follows_tokens = any(trace.follows_tokens for trace in traces)
        has_shadow = follows_tokens and self._unit is not None and name not in _WITHOUT_VALUES
        written = _written_by(function, args, kwargs)
        if any(self.trace_of(own) is None for own in written):
            # The model changes one of its own buffers, which nobody else may do.
            return function(*args, **kwargs)

        for own in written if has_shadow else ():
            self._give_a_shadow(own)
        of_shadows = None
        if has_shadow and any(_is_inexact(own) for own in inputs) and all(map(_is_inexact, written)):
            shadow_args, shadow_kwargs = tree_map_only(Tensor, self.shadow_of, (args, kwargs))
            of_shadows = function(*shadow_args, **shadow_kwargs)
        result = function(*args, **kwargs)

        ties = [trace.near_ties for trace in traces if trace.near_ties is not None]
        if name == "topk" and follows_tokens:
            ties += self._note_choice(args[0], result[1])
        # Rows that are sorted by expert are put back by indexing them once more.
        of_floats = [self.trace_of(own) for own in inputs if own.is_floating_point()]
        is_put_back = name.startswith(("index", "scatter")) and any(
            own and own.is_sorted_by_expert for own in of_floats
        )
        is_sorted = any(trace.is_sorted_by_expert for trace in traces) and not is_put_back
        parents = list(dict.fromkeys(op for trace in traces for op in trace.ops))
        outputs = tree_leaves(result)
        for output, shadow in zip(
            outputs, tree_leaves(of_shadows) if of_shadows is not None else outputs, strict=False
        ):
            if not isinstance(output, Tensor) or output.layout != torch.strided:
                continue
            op = self._new_op(name, parents, follows_tokens)
            trace = self._traces.setdefault(output.untyped_storage(), Trace())
            trace.ops, trace.follows_tokens, trace.is_sorted_by_expert = [op], follows_tokens, is_sorted
            trace.near_ties = torch.stack(ties).any(0) if ties else None
            if has_shadow and _is_inexact(output) and shadow.shape == output.shape:
                self._give_a_shadow(output)
                self.shadow_of(output).copy_(shadow if op.is_copy else self.perturbed(shadow))
            if name not in _WITHOUT_VALUES:
                self._show(op, output)
        return result

    def _give_a_shadow(self, tensor: Tensor) -> None:
        trace = self.trace_of(tensor)
        if trace is not None and trace.shadow is None and _is_inexact(tensor):
            trace.shadow = tensor.untyped_storage().clone()

    def _show_parts(self, name: str, whole: Tensor, parts: list[Tensor]) -> None:
        trace = self.trace_of(whole)
        if trace is None or not trace.ops:
            return
        for part in parts:
            # A loop over the positions takes many thin parts, and a port keeps none of them.
            if whole.numel() > part.numel() >= whole.numel() / limits.MOST_FUSED_PARTS:
                op = self._new_op(name, trace.ops[:1], trace.follows_tokens)
                trace.ops = [*trace.ops, op]
                self._show(op, part)

    def _new_op(self, name: str, parents: list[Op], follows_tokens: bool) -> Op:
        module = self._modules[-1]
        self._counts[module, follows_tokens] += 1
        self._time += 1
        key = OpKey(module, self._counts[module, follows_tokens], follows_tokens)
        return Op(key, name, self._time, self.stage, self._layer, parents)

    def _show(self, op: Op, output: Tensor) -> None:
        # The elements of an expanded tensor share their memory, so they cannot be given values of their own.
        is_expanded = any(step == 0 and size > 1 for step, size in zip(output.stride(), output.shape, strict=True))
        if output.is_floating_point() and output.numel() and not output.is_meta and not is_expanded:
            self._watcher(self, op, output)

    def _note_choice(self, scores: Tensor, chosen: Tensor) -> list[Tensor]:
        """Returns the positions at which rounding could have given another choice."""
        count = chosen.shape[-1]
        if chosen.numel() == self.length * count:
            self.slots = count
        if self._unit is None or self.length not in scores.shape[:-1] or count >= scores.shape[-1]:
            return []
        best = scores.topk(count + 1)
        noise = (self.shadow_of(scores) - scores).gather(-1, best.indices).nan_to_num(0, 0, 0) / SHADOW_UNIT
        noise = self._unit * (noise.square().mean(-1) + best.values[..., -1].square()).sqrt()
        is_near = best.values[..., -2] - best.values[..., -1] <= limits.NEAR_TIE * noise
        return [is_near.movedim(is_near.shape.index(self.length), 0).reshape(self.length, -1).any(1).cpu()]


class PassEnded(BaseException):
    """The rest of the model is not needed. It is no `Exception`, since some models' code catches those."""


def _is_inexact(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _written_by(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    """The arguments that an op changes in place."""
    if not function._schema.is_mutable:
        return []
    values = dict(zip((own.name for own in function._schema.arguments), args, strict=False)) | kwargs
    names = [own.name for own in function._schema.arguments if own.alias_info and own.alias_info.is_write]
    return [own for own in tree_leaves([values.get(name) for name in names]) if isinstance(own, Tensor)]
