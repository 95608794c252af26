"""Finds the logits in whatever a module or a function returns. It imports no framework."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ._errors import InputError, refusal

_WHAT_TO_RETURN = "Return the logits of every position, as [batch, position, vocabulary]."


def logits_in(output: Any) -> Any:
    """The output itself, the first of a tuple, or its `logits`. Logprobs serve too: they differ by a constant."""
    if isinstance(output, Mapping):
        found = output.get("logits", output.get("logprobs"))
        if found is None:
            raise refusal(f"it gives no logits, but {', '.join(map(str, output)) or 'nothing'}", _WHAT_TO_RETURN)
        return found
    found = output[0] if isinstance(output, tuple) and output else getattr(output, "logits", output)
    if not (hasattr(found, "shape") or isinstance(found, list)):
        raise refusal(f"it gives no logits, but an object of the type {type(found).__name__}", _WHAT_TO_RETURN)
    return found


def wrong_shape(of_ids: Sequence[int], of_logits: Sequence[int]) -> InputError:
    return refusal(f"for ids of the shape {list(of_ids)} it gives the shape {list(of_logits)}", _WHAT_TO_RETURN)


def wrong_dtype(dtype: str) -> InputError:
    return refusal(f"it gives {dtype}, and logits are floats", _WHAT_TO_RETURN)
