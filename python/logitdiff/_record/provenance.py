"""What a recording says of its own making."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import Any

import torch

from .. import _transformers_version
from .._executor.executor import Executor
from .._executor.mode import AS_GIVEN, Mode
from .._hooks import experts_per_token
from .._lengths import unreached_lengths
from .._protocol import Score


def provenance(
    executor: Executor, request: Score, mode: Mode, commit: str | None, departure: str | None, was_training: bool
) -> dict[str, str]:
    """`departure` says how the mode departs from eager, if it does."""
    model, device, precision = executor.model, executor.device, request.arithmetic.precision
    facts = {
        "model": request.model.name,
        "revision": commit or request.model.revision,
        "adapter": request.model.adapter,
        # A live module may compute in less than its weights' dtype, so its precision is inferred as any array's is.
        "precision": quantised_as(model) or (None if precision == AS_GIVEN else precision),
        "mode": None if mode.name == AS_GIVEN else mode,
        "experts_per_token": experts_per_token(model),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device,
        # The executor switches it off, unless a live module runs just as the caller has set it up.
        "tf32": "off" if device.type == "cuda" and precision != AS_GIVEN else None,
        "torch": torch.__version__,
        "transformers": _transformers_version.installed() if executor.is_transformers else None,
        "recorded": datetime.now(timezone.utc).isoformat(timespec="seconds"),
    }
    if executor.is_transformers and request.inputs.tokens:
        facts["unreached_lengths"] = unreached_lengths(model.config, max(map(len, request.inputs.tokens)))
    notes = []
    if departure is not None:
        facts["departs_from_eager"] = departure
        notes.append(f"The mode {mode} {departure}.")
    is_of_transformers = executor.is_transformers and type(model).__module__.startswith("transformers.")
    if is_of_transformers and getattr(model.config, "auto_map", None):
        notes.append(f"It ran as transformers' own {type(model).__name__}, and not by the code in its repository.")
    if was_training and precision == AS_GIVEN:
        notes.append("It was taken out of training mode for this run. To keep that, give a function that calls it.")
    watches_experts = executor.is_transformers and request.outputs.layers and experts_per_token(model)
    if watches_experts and not _transformers_version.shows_gates():
        notes.append(f"transformers {facts['transformers']} hides the gates and some routers. Version 5 shows them.")
    facts["logitdiff_notes"] = "\n".join(notes) or None
    return {key: str(value) for key, value in facts.items() if value is not None}


def quantised_as(model: Any) -> str | None:
    """The precision of a quantised checkpoint's weights, whatever they are computed in."""
    settings = getattr(getattr(model, "config", None), "quantization_config", None)
    if settings is None:
        return None
    settings = settings if isinstance(settings, dict) else settings.to_dict()
    groups = [group.get("weights") or {} for group in (settings.get("config_groups") or {}).values()]
    bits = [own.get("bits") or own.get("num_bits") or 8 for own in groups or [settings]]
    method = str(settings.get("quant_method"))
    if min(bits) < 8 or settings.get("load_in_4bit") or "fp4" in method.lower():
        return "int4"
    return "fp8" if "fp8" in method.lower() or any(group.get("type") == "float" for group in groups) else "int8"
