"""The tensor that stands for a parameter, and holds only a recipe for its values.

While transformers loads the model, whatever it does to such a tensor is added to the recipe. Once the tensor has a
`Stream`, an operation on it waits for the values. Three operations take only a piece at a time: choosing one expert,
looking up embeddings, and a product with a large matrix or a whole stack.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from .._errors import refusal
from .recipes import Changed, Held, Recipe, Stack, Step, cast, slices_of
from .stream import Path, Stream

# What can be answered without values.
_OF_THE_RECIPE = {"shape", "dtype", "ndim", "size", "dim", "numel", "nelement", "element_size", "is_floating_point"}
_OF_THE_RECIPE |= {"stride", "is_contiguous", "is_complex", "is_sparse", "layout", "nbytes", "__len__"}
_OF_THE_OBJECT = {"requires_grad", "requires_grad_", "grad", "grad_fn", "is_leaf", "is_inference", "_version"}
# What gives the same values again.
_ALIASES = {"data", "detach", "contiguous", "clone", "cpu"}
_CASTS = {"to", "float", "bfloat16", "half", "double"}
_BYTES_OF_AN_EQUALITY_TEST = 16 << 20


class LazyWeight(Tensor):  # type: ignore[misc]
    _own_recipe: Recipe
    # What a lane files its own recipe for this weight under.
    _key: object
    stream: Stream | None
    # The first is that of the embeddings, and the last that of a head that is tied to them.
    paths: Sequence[Path]

    @classmethod
    def of(cls, recipe: Recipe, like: LazyWeight | None = None) -> LazyWeight:
        weight: LazyWeight = Tensor._make_subclass(cls, recipe.meta)
        weight._own_recipe, weight._key = recipe, object()
        weight.stream, weight.paths = (None, ()) if like is None else (like.stream, like.paths)
        return weight

    @property
    def recipe(self) -> Recipe:
        if self.stream is None:
            return self._own_recipe
        recipe: Recipe = self.stream.lanes.current.recipes.get(self._key, self._own_recipe)
        return recipe

    def changed_by(self, change: Callable[[Tensor], Tensor]) -> LazyWeight:
        return self.of(Changed(self.recipe, change), self)

    def __repr__(self) -> str:
        return f"LazyWeight({list(self.shape)}, {self.dtype})"

    @classmethod
    def __torch_function__(
        cls, function: Any, _types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, function.__name__
        if name in ("__get__", "__set__"):
            name = function.__self__.__name__
        if args and isinstance(args[0], cls):
            result = args[0]._without_values(name, function, args[1:], kwargs)
            if result is not NotImplemented:
                return result
            if name.startswith("__i") or name == "__setitem__" or (name.endswith("_") and not name.endswith("__")):
                cause = f"it cannot be streamed, since its code changes a weight in place, by {name}"
                raise refusal(cause, "Give it enough memory to be loaded whole.")
        if any(weight.stream is None for weight in _weights_in(args, kwargs)):
            return _recorded(name, function, args, kwargs)
        result = _IN_PIECES[name](*args, **kwargs) if name in _IN_PIECES else NotImplemented
        if result is not NotImplemented:
            return result
        args, kwargs = tree_map_only(cls, _whole, (args, kwargs))
        return function(*args, **kwargs)

    def _without_values(self, name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if name in _OF_THE_RECIPE:
            return function(self.recipe.meta, *args, **kwargs)
        if name in _OF_THE_OBJECT:
            with torch._C.DisableTorchFunctionSubclass():
                return function(self, *args, **kwargs)
        if name in ("device", "is_meta", "is_cuda", "is_cpu"):
            return function(torch.empty(0, device=self.stream.device if self.stream else "cpu"))
        if name == "data" and args:
            return self._become(args[0])
        if name in _ALIASES or (name == "__getitem__" and args[0] is Ellipsis):
            return self.of(self.recipe, self)
        if name in _CASTS:
            args = tree_map_only(LazyWeight, lambda other: other.dtype, args)
            dtype = function(torch.empty(0, dtype=self.dtype), *args, **kwargs).dtype
            return self.of(cast(self.recipe, dtype), self)
        return NotImplemented

    def _become(self, other: Tensor) -> None:
        """Only in the running lane."""
        recipe = other.recipe if isinstance(other, LazyWeight) else Held(other)
        if self.stream is None:
            self._own_recipe = recipe
        else:
            self.stream.lanes.current.recipes[self._key] = recipe


def to_load(recipe: Recipe) -> Tensor:
    """What transformers is given for a checkpoint's tensor. Some families change a vector in place as they load it."""
    return recipe.read(None) if recipe.meta.ndim < 2 else LazyWeight.of(recipe)


def _weights_in(args: Sequence[Any], kwargs: dict[str, Any]) -> list[LazyWeight]:
    values = [*args, *kwargs.values()]
    values += [item for value in values if isinstance(value, list | tuple) for item in value]
    return [value for value in values if isinstance(value, LazyWeight)]


def _recorded(name: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if name == "equal":
        return _are_equal(args[0].recipe, args[1].recipe)
    if name.endswith("_like"):
        return function(torch.empty_like(args[0].recipe.meta, device="cpu"), *args[1:], **kwargs)
    if name == "stack" and [*args[1:], kwargs.get("dim", 0)][0] == 0:
        return LazyWeight.of(Stack([item.recipe for item in args[0]]))
    arguments = tree_map_only(LazyWeight, lambda weight: weight.recipe, (args, kwargs))
    step = Step(function, arguments)
    if isinstance(step.meta, Tensor):
        return LazyWeight.of(step)
    return tuple(LazyWeight.of(Step(function, arguments, output)) for output in range(len(step.meta)))


def _are_equal(one: Recipe, other: Recipe) -> bool:
    """transformers asks this before it ties a head that the checkpoint holds too."""
    slices = slices_of(one, _BYTES_OF_AN_EQUALITY_TEST) if other.has_rows else [None]
    return one.meta.shape == other.meta.shape and all(
        torch.equal(one.read(rows).double(), other.read(rows).double()) for rows in slices
    )


def _whole(weight: LazyWeight) -> Tensor:
    assert weight.stream is not None
    return weight.stream.piece(weight.recipe, weight.paths[-1])


def _item(stack: Any, index: Any) -> Any:
    is_one = isinstance(index, int) or (isinstance(index, Tensor) and index.ndim == 0)
    if not (isinstance(stack, LazyWeight) and stack.stream and stack.ndim > 1 and is_one):
        return NotImplemented
    row = range(len(stack))[int(index)]
    *module, name = stack.paths[-1]
    return stack.stream.piece(stack.recipe, (*module, str(row), name), range(row, row + 1))[0]


def _embedding(ids: Tensor, weight: Any, *, max_norm: float | None = None, **_for_training: Any) -> Any:
    if not isinstance(weight, LazyWeight) or weight.stream is None or max_norm is not None:
        return NotImplemented
    if ids.numel() and not 0 <= int(ids.min()) <= int(ids.max()) < len(weight):
        raise IndexError("index out of range in self")
    output = torch.empty(*ids.shape, weight.shape[1], dtype=weight.dtype, device=ids.device)
    for rows in slices_of(weight.recipe, weight.stream.part_bytes):
        span = rows or range(len(weight))
        is_here = (ids >= span.start) & (ids < span.stop)
        if is_here.any():
            output[is_here] = weight.stream.piece(weight.recipe, weight.paths[0], rows)[ids[is_here] - span.start]
    return output


def _linear(inputs: Tensor, weight: Any, bias: Tensor | None = None) -> Any:
    if not isinstance(weight, LazyWeight) or weight.stream is None:
        return NotImplemented
    stream, path, recipe = weight.stream, weight.paths[-1], weight.recipe
    slices = slices_of(recipe, stream.part_bytes)
    if len(slices) == 1:
        return NotImplemented
    bias = _whole(bias) if isinstance(bias, LazyWeight) else bias
    shape = torch.Size([*inputs.shape[:-1], len(weight)])
    group, output = stream.group_for(path, shape.numel() * inputs.element_size()), None
    for rows in slices:
        assert rows is not None
        own = slice(rows.start, rows.stop)
        part = nn.functional.linear(
            inputs, stream.piece(recipe, path, rows, group), None if bias is None else bias[own]
        )
        output = part.new_empty(shape) if output is None else output
        output[..., own] = part
        del part
    return output


def _product_with_a_stack(inputs: Tensor, stack: Any) -> Any:
    if not isinstance(stack, LazyWeight) or isinstance(inputs, LazyWeight):
        return NotImplemented
    return torch.stack([own @ stack[row] for row, own in enumerate(inputs)])


_IN_PIECES: dict[str, Callable[..., Any]] = {
    "__getitem__": _item,
    "embedding": _embedding,
    "linear": _linear,
    "bmm": _product_with_a_stack,
}
