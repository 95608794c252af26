"""Loads a model if it fits in memory, and otherwise streams it."""

from __future__ import annotations

import math
from pathlib import Path

import torch

from .._errors import InputError, refusal
from .._executor.activations import Activations
from .._executor.executor import Executor, dtype_of
from .._executor.mode import Mode
from .._native import Decoded
from .._protocol import Model, Outputs
from .._streaming.executor import StreamedExecutor
from .._streaming.lazy import to_load
from .._streaming.memory import Allowance, Shares, Sizes, free_on, size_in_words
from .._streaming.recipes import Recipe, stored_in
from .._transformers_version import check_can_load, installed
from . import hub, loading

# By class and settings. Building a model to count its weights takes as long as a tiny one's forward pass.
_KNOWN_SIZES: dict[tuple[type, str], Sizes] = {}


def executor_for(
    model: Model, precision: str, mode: Mode, outputs: Outputs, longest: int, allowance: Allowance
) -> tuple[Executor, torch.dtype]:
    """Returns the dtype that it holds its weights in too. `longest` is the most tokens of a sequence."""
    check_can_load()
    checkpoint = Decoded(model.weights.original, model.weights.path) if model.weights else None
    activations = Activations(checkpoint.activation_blocks()) if checkpoint else None
    dtype, device = dtype_of(precision, activations), loading.device_for(model, mode)

    config = loading.config_of(model)
    sizes = _sizes_of(model, config, outputs)
    is_stored_in_16_bits = getattr(config, "dtype", None) in (torch.bfloat16, torch.float16) and not checkpoint
    needed = sizes.when_loaded(dtype.itemsize, 2 if is_stored_in_16_bits else 4, longest) if sizes else 0
    if sizes is None or _fits(needed, sizes.when_loaded(dtype.itemsize, 0, longest), device, allowance):
        tensors = None
        if checkpoint:
            values = {name: _read(recipe, dtype) for name, recipe in stored_in(checkpoint).items()}
            tensors = loading.Tensors(values, checkpoint.has_own_head(), are_lazy=False)
        return Executor(loading.load_model(model, dtype, mode, outputs, tensors), dtype, activations), dtype

    _refuse_what_cannot_stream(mode, needed)
    place = torch.device(device if device != "auto" else "cuda" if torch.cuda.is_available() else "cpu")
    # What cannot fit is refused before anything is downloaded.
    Shares.of(sizes, longest, allowance, place)
    checkpoint = checkpoint or Decoded(model.name if Path(model.name).is_dir() else hub.fetch(model), None)
    # transformers would make room for whatever is missing, and fill it at random.
    if 4 * (missing := sizes.weights - sum(math.prod(shape) for _, _, shape in checkpoint.tensors())) > allowance.room:
        raise refusal(f"the checkpoint lacks {missing:,} of the model's weights", "Give a whole checkpoint.")
    lazy = {name: to_load(recipe) for name, recipe in stored_in(checkpoint).items()}
    tensors = loading.Tensors(lazy, checkpoint.has_own_head(), are_lazy=True)
    try:
        loaded = loading.load_model(model, torch.float32, mode, outputs, tensors)
    except InputError as error:
        cause, _, next_step = str(error).rpartition("\n")
        raise refusal(
            f"it needs about {size_in_words(needed)} of memory, and to stream it fails: {cause}", next_step
        ) from error
    return StreamedExecutor(loaded, activations, place, allowance), torch.float32


def _sizes_of(model: Model, config: object, outputs: Outputs) -> Sizes | None:
    """None where it cannot be built without weights. Loading it then says what is wrong, if anything is."""
    key = (type(config), repr(vars(config)))
    if key not in _KNOWN_SIZES:
        try:
            _KNOWN_SIZES[key] = Sizes.of(loading.without_weights(model, config, outputs))
        except Exception:
            return None
    return _KNOWN_SIZES[key]


def _fits(while_loading: int, while_running: int, device: str, allowance: Allowance) -> bool:
    if not torch.cuda.is_available() or not device.startswith(("cuda", "auto")):
        return while_loading <= allowance.room
    if device == "auto":
        # Its weights go straight to the devices, and what is left stays on the host.
        on_devices = sum(free_on(torch.device("cuda", index)) for index in range(torch.cuda.device_count()))
        return while_running <= on_devices + allowance.room
    return while_loading <= allowance.room and while_running <= free_on(torch.device(device))


def _read(recipe: Recipe, dtype: torch.dtype) -> torch.Tensor:
    """Matrices are narrowed at once, to save memory. A model may keep its vectors in fp32."""
    values = recipe.read(None)
    return values.to(dtype) if values.is_floating_point() and values.numel() > 1 << 22 else values


def _refuse_what_cannot_stream(mode: Mode, needed: int) -> None:
    lack = f"it needs about {size_in_words(needed)} of memory, so it must be streamed"
    if mode.is_graph:
        raise refusal(f"{lack}, which the mode {mode.name} cannot be", "Choose another mode, or give it more memory.")
    if installed().startswith("4."):
        raise refusal(f"{lack}, which needs transformers 5", "Upgrade transformers, or give it more memory.")
