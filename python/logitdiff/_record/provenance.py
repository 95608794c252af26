"""What a recording says of its own making."""

from __future__ import annotations

from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import try_to_load_from_cache

from .job import Job


def _quantised_as(model: Any) -> str | None:
    """The precision of a quantised checkpoint's weights, whatever they are computed in."""
    settings = getattr(model.config, "quantization_config", None)
    if settings is None:
        return None
    settings = settings if isinstance(settings, dict) else settings.to_dict()
    groups = [group.get("weights") or {} for group in (settings.get("config_groups") or {}).values()]
    bits = [own.get("bits") or own.get("num_bits") or 8 for own in groups or [settings]]
    method = str(settings.get("quant_method"))
    if min(bits) < 8 or settings.get("load_in_4bit") or "fp4" in method.lower():
        return "int4"
    return "fp8" if "fp8" in method.lower() or any(group.get("type") == "float" for group in groups) else "int8"


def provenance(job: Job, model: Any, departure: str | None) -> dict[str, str]:
    """`departure` says how the mode departs from eager, if it does."""
    import torch

    from .._hooks import experts_per_token

    on_gpu = model.device.type == "cuda"
    facts = {
        "model": job.model,
        "revision": _commit(job) or job.revision,
        "adapter": job.adapter,
        "precision": _quantised_as(model) or job.precision,
        "mode": job.mode,
        "experts_per_token": experts_per_token(model),
        "device": torch.cuda.get_device_name(model.device) if on_gpu else model.device,
        "torch": torch.__version__,
        "transformers": transformers.__version__,
        "recorded": datetime.now(timezone.utc).isoformat(timespec="seconds"),
    }
    if departure is not None:
        facts["departs_from_eager"] = departure
        facts["logitdiff_notes"] = f"The mode {job.mode} {departure}."
    return {key: str(value) for key, value in facts.items() if value is not None}


def _commit(job: Job) -> str | None:
    """The commit that a branch or tag stood for, which names the cache's folder."""
    if Path(job.model).is_dir():
        return None
    config = try_to_load_from_cache(job.model, "config.json", revision=job.revision)
    return Path(config).parent.name if isinstance(config, str) else None
