"""For a model whose attention cannot run in parts: long sequences go through its cache in chunks instead."""

from __future__ import annotations

from typing import Any

from .._executor.executor import Executor
from .._executor.mode import LONGEST_WHOLE_PASS, Mode
from .equivalence import Recording, departure

_CHUNKS = (16, 512)
# These choose their frequencies by the length of the whole sequence, which an early chunk does not know.
_ROPES_THAT_FOLLOW_THE_LENGTH = ("dynamic", "longrope")


def chunk_for_long_sequences(executor: Executor, recording: Recording, mode: Mode, precision: str) -> int | None:
    """None where there is no long sequence, or where chunks might compute another function than one pass."""
    if recording.longest <= LONGEST_WHOLE_PASS or mode.name not in ("eager", "sdpa") or not executor.is_transformers:
        return None
    # A streamed model would read its weights for each chunk.
    if executor.is_streamed or _follows_the_length(executor.model):
        return None
    try:
        if departure(executor, recording, Mode("chunked"), precision) is not None:
            return None
    except Exception:
        # Whatever a model raises when it is given a cache, it can still run in one pass.
        return None
    heads = getattr(executor.model.config.get_text_config(), "num_attention_heads", None)
    fitting = executor.part_bytes // (4 * recording.longest * (heads if isinstance(heads, int) else 1))
    return min(max(fitting, _CHUNKS[0]), _CHUNKS[1])


def _follows_the_length(model: Any) -> bool:
    # A module has one kind of RoPE, or one for each type of layer.
    kinds = [str(getattr(module, "rope_type", "")) for module in model.modules()]
    return any(name in kind for kind in kinds for name in _ROPES_THAT_FOLLOW_THE_LENGTH)
