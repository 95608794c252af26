"""Gives each request its model. The last one stays loaded, so that a reference and its baseline share one load."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .._errors import refusal
from .._executor.executor import Executor
from .._executor.mode import EAGER, Mode
from .._model_kinds import keeps_vectors, predicts_next_tokens
from .._protocol import Model, Outputs, Score
from .._streaming.executor import StreamedExecutor
from .._streaming.memory import Allowance
from .._transformers_version import check_can_search
from .cache import files_in


@dataclass
class _Loaded:
    executor: Executor
    # Whatever must be the same for another request to use it.
    identity: tuple[object, ...]
    dtype: torch.dtype
    attention: str | None


class Models:
    def __init__(self, live_modules: Sequence[Any], is_own_process: bool) -> None:
        self._live_modules, self._is_own_process = live_modules, is_own_process
        self._loaded: _Loaded | None = None

    def for_scoring(self, request: Score) -> Executor:
        mode = Mode.parse(request.arithmetic.mode)
        longest = max(map(len, request.inputs.tokens), default=1)
        return self._executor(request.model, request.arithmetic.precision, mode, request.outputs, longest)

    def for_searching(self, model: Model, longest: int) -> Executor:
        executor = self._executor(model, "fp32", EAGER, Outputs(scores="logits"), longest)
        if executor.is_transformers:
            check_can_search()
        if executor.is_transformers and not predicts_next_tokens(executor.model):
            raise refusal(
                f"mistakes are replayed only in a decoder of text, and {type(executor.model).__name__} is none",
                "Save the run's activations too: `logitdiff compare` then names the first that is wrong.",
            )
        if isinstance(executor, StreamedExecutor):
            executor.prepare_for_search(longest)
        return executor

    def _executor(self, model: Model, precision: str, mode: Mode, outputs: Outputs, longest: int) -> Executor:
        if model.live_index is not None:
            return Executor(self._live_modules[model.live_index])
        identity = _identity(model, outputs)
        if self._loaded and self._loaded.identity == identity and _adapt(self._loaded, model, precision, mode):
            executor = self._loaded.executor
        else:
            self._unload()
            # A plain live module needs no transformers, so that is imported only here.
            from .fitting import executor_for

            allowance = Allowance(model.memory, self._is_own_process)
            executor, dtype = executor_for(model, precision, mode, outputs, longest, allowance)
            self._loaded = _Loaded(executor, identity, dtype, mode.attention)
        if mode.name == "compiled":
            # Its blocks stay compiled, so it cannot serve another mode.
            self._loaded = None
        return executor

    def _unload(self) -> None:
        """Two models may not fit at once."""
        if self._loaded:
            self._loaded = None
            gc.collect()


def _identity(model: Model, outputs: Outputs) -> tuple[object, ...]:
    """With a folder's files, so that what was saved there since the load is never taken for what is in memory."""
    files = files_in(Path(model.name)) if Path(model.name, "config.json").exists() else None
    return model, files, keeps_vectors(outputs)


def _adapt(loaded: _Loaded, model: Model, precision: str, mode: Mode) -> bool:
    """Makes the loaded model what loading it for this request would have, or returns False."""
    executor = loaded.executor
    if mode.attention not in (None, loaded.attention) and not executor.can_attend_by(mode.attention or ""):
        return False
    dtype = executor.dtype_of(precision)
    if loaded.dtype == dtype or executor.is_streamed:
        return True
    is_plain = not (
        model.adapter or model.device == "auto" or getattr(executor.model.config, "quantization_config", None)
    )
    can_narrow = is_plain and loaded.dtype == torch.float32 and dtype in (torch.bfloat16, torch.float16)
    if not (can_narrow and executor.narrow_for_good(dtype)):
        return False
    loaded.dtype = dtype
    return True
