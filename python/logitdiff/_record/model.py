"""Loads a model and its tokens, and says where they came from."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import try_to_load_from_cache

from .._errors import InputError
from .job import PRECISIONS, Job

_BUILT_IN_PROMPTS = Path(__file__).parent.parent / "_prompts.json"


@contextmanager
def explaining(job: Job, doing: str, next_step: str) -> Iterator[None]:
    """Turns whatever transformers, torch or a model's own code raises into a message."""
    try:
        yield
    except (InputError, ModuleNotFoundError):
        raise
    except Exception as error:
        cause = str(error).strip() or type(error).__name__
        if "trust_remote_code" in cause:
            cause = "it needs code from its own repository"
            next_step = "If you trust that code, add --trust-remote-code (in Python, trust_remote_code=True)."
        elif isinstance(error, MemoryError) or "out of memory" in cause or "can't allocate memory" in cause:
            next_step = "Add precision=bf16, mode=chunked, device=cpu or device=auto to the source, after a comma."
        raise job.error(f"cannot {doing}: {cause}", next_step) from error


def _from_hub(loader: Any, job: Job, what: str, **options: Any) -> Any:
    with explaining(job, f"load {what}", "Check the name or folder and the revision; log in for a gated model."):
        name = options.pop("folder", None) or job.model
        return loader.from_pretrained(name, revision=job.revision, trust_remote_code=job.trust_remote_code, **options)


def longest_sequence(config: Any) -> int | None:
    return getattr(config.get_text_config(), "max_position_embeddings", None)


def load_tokens(job: Job) -> list[list[int]]:
    if job.tokens is not None:
        return job.tokens
    prompts = job.prompts or json.loads(_BUILT_IN_PROMPTS.read_bytes())
    # The built-in prompts must run on every model. A user's own are never cut.
    limit = None if job.prompts else longest_sequence(_from_hub(transformers.AutoConfig, job, "the model"))
    needs_tokenizer = any(isinstance(prompt, str) for prompt in prompts)
    tokenizer: Any = _from_hub(transformers.AutoTokenizer, job, "the tokenizer") if needs_tokenizer else None
    return [(tokenizer(prompt).input_ids if isinstance(prompt, str) else prompt)[:limit] for prompt in prompts]


def load_model(job: Job) -> Any:
    import torch

    device = job.device or ("cuda" if torch.cuda.is_available() else "cpu")
    if job.mode_name == "cuda-graph" and not (device.startswith("cuda") and torch.cuda.is_available()):
        raise job.error("the mode cuda-graph needs an NVIDIA GPU", "Use mode=padded for the same padding without one.")
    if not sys.stderr.isatty():
        transformers.utils.logging.disable_progress_bar()
    model, loading = _from_hub(
        transformers.AutoModelForCausalLM,
        job,
        "the model",
        folder=job.weights,
        dtype=getattr(torch, PRECISIONS[job.precision]) if job.precision in PRECISIONS else activations(job).dtype,
        # The fused kernels leave out features of some models, such as a cap on attention scores.
        attn_implementation="sdpa" if job.mode_name == "sdpa" else "eager",
        device_map="auto" if device == "auto" else None,
        output_loading_info=True,
    )
    if missing := sorted(loading["missing_keys"]):
        raise job.error(
            f"the checkpoint lacks {len(missing)} of a causal language model's weights, such as {missing[0]}, "
            "so they would be random",
            "Run other kinds of model yourself, and pass their logits to logitdiff.compare or logitdiff.save.",
        )
    if job.adapter:
        with explaining(job, f"load the adapter {job.adapter}", "Check that it is a PEFT adapter for this model."):
            model.load_adapter(job.adapter)
    if device != "auto":
        with explaining(job, f"move the model to {device}", "Choose another device, as in device=cpu."):
            model.to(device)
    return model.eval()


def activations(job: Job) -> Any:
    """Only for a job with `weights`."""
    from .._activations import Activations

    return Activations(job.weights or "")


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


def provenance(job: Job, model: Any) -> dict[str, str]:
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
    return {key: str(value) for key, value in facts.items() if value is not None}


def _commit(job: Job) -> str | None:
    """The commit that a branch or tag stood for, which names the cache's folder."""
    if Path(job.model).is_dir():
        return None
    config = try_to_load_from_cache(job.model, "config.json", revision=job.revision)
    return Path(config).parent.name if isinstance(config, str) else None
