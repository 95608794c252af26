"""Runs attention and the head on some rows at a time, so that memory grows only with a sequence's length.

One pass over n tokens holds n² attention scores for each head, and n rows of logits. For 32,768 tokens and 16 heads the
scores alone take 69 GB. But a query's output depends on no other query, so the family's own attention function can be
called for a few queries at a time, with their rows of the mask. It is still one pass, with no cache.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._hooks import find_blocks

LARGEST_PART = 128 << 20
# The attribute of an attention module's configuration that holds the most bytes of its scores.
PART_BYTES = "_logitdiff_part_bytes"
# transformers takes any name with "sdpa" in it for its own.
_NAMES = {"eager": "logitdiff-eager-in-parts", "sdpa": "logitdiff-fused-in-parts"}
# Each call is first tried on so many queries, in one part and in two.
_TRIED_ROWS = 48
# The parts have only so many numbers of keys, since torch keeps a compiled kernel for each shape of a 16-bit product.
_MOST_SHAPES = 16


class NotInPartsError(Exception):
    """This model's attention needs more than rows of the mask."""


@dataclass(frozen=True)
class MaskInRows:
    """What transformers would make the whole mask from."""

    arguments: dict[str, Any]

    def rows(self, start: int, end: int) -> Tensor:
        from transformers.masking_utils import eager_mask

        given = self.arguments
        if "cache_position" in given:
            own = {"cache_position": given["cache_position"][start:end]}
        else:
            own = {"q_length": end - start, "q_offset": given.get("q_offset", 0) + start}
        return eager_mask(**given | own | {"allow_is_bidirectional_skip": False})


def attention_in_parts(attention: str) -> str:
    """The name under which transformers knows it."""
    from transformers import AttentionInterface, AttentionMaskInterface

    AttentionInterface.register(_NAMES[attention], partial(_attend_in_parts, attention))
    AttentionMaskInterface.register(_NAMES[attention], lambda **arguments: MaskInRows(arguments))
    return _NAMES[attention]


def eager_attention_of(module: nn.Module) -> Any:
    """The eager attention function of the file that defines the module, or None."""
    return getattr(sys.modules.get(type(module).__module__), "eager_attention_forward", None)


def _attend_in_parts(
    attention: str, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    from transformers import AttentionInterface

    function = eager_attention_of(module) if attention == "eager" else AttentionInterface()[attention]
    if function is None or not isinstance(attention_mask, MaskInRows):
        raise NotInPartsError

    def attend(start: int, end: int, stride: int = 1) -> Tensor:
        mask = attention_mask.rows(start, end)
        # Keys that none of these queries see are left out, which halves the work.
        keys = int((mask == 0).flatten(0, -2).any(0).nonzero().max()) + 1
        keys = -(-keys // stride) * stride
        tensors = query[:, :, start:end], key[:, :, :keys], value[:, :, :keys], mask[..., :keys]
        return function(module, *tensors, **options)[0]

    batch, heads, length, _ = query.shape
    tried = _checked_in_parts(attend, min(length, _TRIED_ROWS))
    # Small results that lay between the freed scores would keep the allocator from using their memory again.
    output = tried.new_empty(batch, length, *tried.shape[2:])
    step = max(getattr(module.config, PART_BYTES) // (4 * batch * heads * key.shape[2]), 1)
    stride = max(key.shape[2] // _MOST_SHAPES, 1)
    for start in reversed(range(0, length, step)):
        output[:, start : start + step] = attend(start, min(start + step, length), stride)
    return output, None


def _checked_in_parts(attend: Callable[[int, int], Tensor], rows: int) -> Tensor:
    """The output of some of the first rows. A function might count positions from its first query."""
    whole, last = attend(0, rows)[:, rows // 2 :].float(), attend(rows // 2, rows)
    if (whole - last).norm() > max(4 * torch.finfo(last.dtype).eps, 1e-4) * whole.norm():
        raise NotInPartsError
    return last


@contextmanager
def head_in_parts(model: Any) -> Iterator[Callable[[slice], None]]:
    """Within it the decoder runs only once, and each call of the model gives the rows that were chosen last.

    What a model does after its head, such as a cap on the logits, is in its own `forward`. So that is called each time.
    """
    chosen = [slice(None)]

    def choose_rows(_head: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return (arguments[0][:, chosen[-1]], *arguments[1:])

    first_block = find_blocks(model)[0]
    with ExitStack() as undo:
        undo.enter_context(model.get_output_embeddings().register_forward_pre_hook(choose_rows))
        for module in model.modules():
            if module is not model and module is not first_block and first_block in module.modules():
                module.forward = _once(module.forward)
                undo.callback(delattr, module, "forward")
        yield chosen.append


def has_head_after_a_decoder(model: Any) -> bool:
    first_block = find_blocks(model)[0]
    holders = [module for module in model.children() if first_block in module.modules()]
    return isinstance(model.get_output_embeddings(), nn.Linear) and not isinstance(holders[0], nn.ModuleList)


def _once(forward: Callable[..., Any]) -> Callable[..., Any]:
    outputs: list[Any] = []

    def first_output(*args: Any, **kwargs: Any) -> Any:
        if not outputs:
            outputs.append(forward(*args, **kwargs))
        return outputs[0]

    return first_output
