"""Lets a mistake change the queries, keys, values, mask and scale inside attention.

Hooks cannot reach those, since they exist only within a module's `forward`. But transformers lets us register an
attention function, which most families then call. Ours applies the edits, and calls the family's own eager attention.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._executor.parts import eager_attention_of

_NAME = "logitdiff"
# The attribute of an attention module that holds the edits to its calls.
EDITS_ATTRIBUTE = "_logitdiff_edits"


@dataclass
class AttentionCall:
    """Queries, keys and values are [1, head, position, channel], after RoPE. The mask is added to the scores."""

    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor
    scale: float
    options: dict[str, Any]

    def positions(self) -> tuple[Tensor, Tensor]:
        """A column of the queries' positions, and a row of the keys'."""
        queries, keys = (torch.arange(size, device=self.mask.device) for size in self.mask.shape[-2:])
        return queries[:, None], keys[None, :]

    def hide(self, where: Tensor) -> None:
        """Masks the keys where the [query, key] table is true. `show` unmasks them."""
        self.mask = self.mask.masked_fill(where, torch.finfo(self.mask.dtype).min)

    def show(self, where: Tensor) -> None:
        self.mask = self.mask.masked_fill(where, 0)


AttentionEdit = Callable[[AttentionCall], None]


@contextmanager
def editable_attention(model: Any) -> Iterator[None]:
    """Within it, a model of transformers runs eager attention. Where its family allows, the edits come first."""
    if not hasattr(model, "set_attn_implementation"):
        yield
        return
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.masking_utils import eager_mask

    AttentionInterface.register(_NAME, _attend)
    AttentionMaskInterface.register(_NAME, eager_mask)
    has_interface = any(eager_attention_of(module) for module in model.modules())
    before = model.config._attn_implementation
    model.set_attn_implementation(_NAME if has_interface else "eager")
    try:
        yield
    finally:
        model.set_attn_implementation(before)


def is_editable(attention: nn.Module | None) -> bool:
    return getattr(getattr(attention, "config", None), "_attn_implementation", None) == _NAME


def _without_overflow(eager: Any, module: nn.Module, *tensors: Tensor, **options: Any) -> Any:
    """Some models' scores overflow in fp16, which a port's fused kernel hides by keeping them in fp32."""
    output, weights = eager(module, *tensors, **options)
    if output.dtype == torch.float16 and not output.isfinite().all():
        output, weights = eager(module, *(tensor.float() for tensor in tensors), **options)
        return output.half(), weights
    return output, weights


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor, **options: Any
) -> Any:
    eager = partial(_without_overflow, eager_attention_of(module))
    edits = getattr(module, EDITS_ATTRIBUTE, ())
    if not edits:
        return eager(module, query, key, value, attention_mask, **options)
    scale = options.pop("scaling", None) or query.shape[-1] ** -0.5
    call = AttentionCall(query, key, value, attention_mask, scale, options)
    for edit in edits:
        edit(call)
    # An edit may have given each query head its own keys, which must then not be repeated.
    groups = getattr(module, "num_key_value_groups", 1)
    module.num_key_value_groups = call.query.shape[1] // call.key.shape[1]
    try:
        return eager(module, call.query, call.key, call.value, call.mask, scaling=call.scale, **call.options)
    finally:
        module.num_key_value_groups = groups
