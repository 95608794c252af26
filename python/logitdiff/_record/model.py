"""Loads a model and its tokens."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import transformers

from .._errors import InputError
from .architecture import loader_for, predicts_next_tokens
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
    if limit and tokenizer:
        # Some encoders keep their first positions for padding.
        limit = min(limit, tokenizer.model_max_length)
    if job.chat:
        if not tokenizer.chat_template:
            raise job.error("the model has no chat template", "Give the instruction-tuned model that the server runs.")
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        return list(tokenizer.apply_chat_template(chats, add_generation_prompt=True, return_dict=True)["input_ids"])
    return [(tokenizer(prompt).input_ids if isinstance(prompt, str) else prompt)[:limit] for prompt in prompts]


def load_model(job: Job) -> Any:
    import torch

    device = job.device or ("cuda" if torch.cuda.is_available() else "cpu")
    if job.mode_name == "cuda-graph" and not (device.startswith("cuda") and torch.cuda.is_available()):
        raise job.error("the mode cuda-graph needs an NVIDIA GPU", "Use mode=padded for the same padding without one.")
    if not sys.stderr.isatty():
        transformers.utils.logging.disable_progress_bar()
    loader = loader_for(job, _from_hub(transformers.AutoConfig, job, "the model", folder=job.weights))
    # The kernel that runs all experts at once has no fp64.
    has_choice_of_experts = hasattr(transformers.PreTrainedModel, "set_experts_implementation")
    experts = {"experts_implementation": "eager"} if job.precision == "fp64" and has_choice_of_experts else {}
    model, loading = _from_hub(
        loader,
        job,
        "the model",
        folder=job.weights,
        dtype=getattr(torch, PRECISIONS[job.precision]) if job.precision in PRECISIONS else activations(job).dtype,
        attn_implementation=job.attention,
        device_map="auto" if device == "auto" else None,
        output_loading_info=True,
        **experts,
    )
    if missing := sorted(name for name in loading["missing_keys"] if _is_needed(name, job)):
        raise job.error(
            f"the checkpoint lacks {len(missing)} of the weights of {type(model).__name__}, such as {missing[0]}, "
            "so they would be random",
            "Give a whole checkpoint. For a model with no head, save its output as `last_hidden_state`.",
        )
    if job.adapter:
        with explaining(job, f"load the adapter {job.adapter}", "Check that it is a PEFT adapter for this model."):
            model.load_adapter(job.adapter)
    if device != "auto":
        with explaining(job, f"move the model to {device}", "Choose another device, as in device=cpu."):
            model.to(device)
    return model.eval()


def _is_needed(weight: str, job: Job) -> bool:
    """Many encoders are published without the pooler of their class, or without what only training uses."""
    if weight.startswith("pooler.") and job.keeps_vectors:
        return "pooler_output" in (job.scores, *(job.activations or ()))
    return not weight.endswith("masked_spec_embed")


def load_decoder(job: Job) -> Any:
    model = load_model(replace(job, scores="logits"))
    if not predicts_next_tokens(model):
        next_step = "Save the run's activations too: `logitdiff compare` then names the first that is wrong."
        raise job.error(
            f"mistakes are replayed only in a decoder of text, and {type(model).__name__} is none", next_step
        )
    return model


def activations(job: Job) -> Any:
    """Only for a job with `weights`."""
    from .._activations import Activations

    return Activations(job.weights or "")
