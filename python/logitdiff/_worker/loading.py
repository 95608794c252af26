"""Loads a model or its tokenizer through transformers."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import transformers

from .._errors import explaining, refusal
from .._executor.mode import Mode
from .._lengths import long_prompt
from .._model_kinds import keeps_vectors, longest_sequence
from .._protocol import Model, Outputs, Tokenize
from .architecture import config_class_for, loader_for

if TYPE_CHECKING:
    import torch

_CHECK_THE_NAME = "Check the name or folder and the revision; log in for a gated model."
_SCALES_OF_WEIGHTS = ("_scale_inv", "weight_scale", "_proj_scale")


class Tensors(NamedTuple):
    """A checkpoint's, as logitdiff has decoded them."""

    by_name: dict[str, torch.Tensor]
    has_own_head: bool
    are_lazy: bool


def tokenize(request: Tokenize) -> list[list[int]]:
    model = request.model
    config = config_of(model) if request.cut_to_context else None
    tokenizer = _from_pretrained(transformers.AutoTokenizer, model, "the tokenizer")
    if request.as_chat:
        if not tokenizer.chat_template:
            raise refusal("the model has no chat template", "Give the instruction-tuned model that the server runs.")
        chats = [[{"role": "user", "content": prompt}] for prompt in request.prompts]
        return list(tokenizer.apply_chat_template(chats, add_generation_prompt=True, return_dict=True)["input_ids"])
    limit = longest_sequence(config) if config else None
    if limit:
        # Some encoders keep their first positions for padding.
        limit = min(limit, tokenizer.model_max_length)
    ids = [(tokenizer(prompt).input_ids if isinstance(prompt, str) else prompt)[:limit] for prompt in request.prompts]
    if request.adds_a_long_one and (long_one := long_prompt(config, ids)):
        ids.append(long_one)
    return ids


def device_for(model: Model, mode: Mode) -> str:
    import torch

    device = model.device or ("cuda" if torch.cuda.is_available() else "cpu")
    if mode.name == "cuda-graph" and not (device.startswith("cuda") and torch.cuda.is_available()):
        raise refusal("the mode cuda-graph needs an NVIDIA GPU", "Use mode=padded for the same padding without one.")
    return device


def load_model(model: Model, dtype: torch.dtype, mode: Mode, outputs: Outputs, tensors: Tensors | None = None) -> Any:
    """With `tensors`, those are loaded in place of the model's files. Lazy ones stay where they are."""
    import torch

    device, config = device_for(model, mode), config_of(model)
    is_lazy = tensors is not None and tensors.are_lazy
    options = {
        "dtype": dtype,
        "attn_implementation": mode.attention,
        "device_map": "auto" if device == "auto" and not is_lazy else None,
        "output_loading_info": True,
    }
    # The kernel that runs all experts at once has no fp64, and needs them all in memory.
    if (is_lazy or dtype == torch.float64) and hasattr(transformers.PreTrainedModel, "set_experts_implementation"):
        options["experts_implementation"] = "eager"
    with _no_progress_bars_in_a_log():
        if tensors is None:
            is_dequantised = dtype in (torch.float32, torch.float64) and _ask_to_dequantise(config)
            if is_dequantised or (hasattr(config, "auto_map") and not model.trust_remote_code):
                options["config"] = config
            loader = loader_for(config, outputs, model.trust_remote_code)
            loaded, loading = _from_pretrained(loader, model, "the model", **options)
        else:
            loaded, loading = _from_tensors(model, outputs, tensors, options)
    if missing := sorted(name for name in loading["missing_keys"] if _is_needed(name, outputs)):
        raise refusal(
            f"the checkpoint lacks {len(missing)} of the weights of {type(loaded).__name__}, such as {missing[0]}, "
            "so they would be random",
            "Give a whole checkpoint. For a model with no head, save its output as `last_hidden_state`.",
        )
    if scales := sorted(name for name in loading["unexpected_keys"] if name.endswith(_SCALES_OF_WEIGHTS)):
        raise refusal(
            f"transformers loads this model's quantised weights without their scales, such as {scales[0]}",
            "Give the model that it was quantised from, and this one as the checkpoint.",
        )
    if model.adapter:
        with explaining(f"load the adapter {model.adapter}", "Check that it is a PEFT adapter for this model."):
            loaded.load_adapter(model.adapter)
    if device != "auto" and not is_lazy:
        with explaining(f"move the model to {device}", "Choose another device, as in device=cpu."):
            loaded.to(device)
    return loaded.eval()


def config_of(model: Model) -> Any:
    with explaining("load the model", _CHECK_THE_NAME):
        settings, _ = transformers.PretrainedConfig.get_config_dict(model.name, revision=model.revision)
        kind = config_class_for(settings, model.trust_remote_code)
        if kind is not transformers.AutoConfig:
            # transformers looks up how to stack and rename a checkpoint's tensors by this type.
            return kind.from_dict(settings | {"model_type": kind.model_type})
    return _from_pretrained(kind, model, "the model")


def without_weights(model: Model, config: Any, outputs: Outputs) -> Any:
    """The model as it would be if it were not quantised, built of tensors that take no memory."""
    import torch

    loader, config = loader_for(config, outputs, model.trust_remote_code), copy.deepcopy(config)
    for own in (config, config.get_text_config()):
        vars(own).pop("quantization_config", None)
    with explaining("build the model", _CHECK_THE_NAME), torch.device("meta"):
        if hasattr(loader, "from_config"):
            return loader.from_config(config, trust_remote_code=model.trust_remote_code)
        return loader._from_config(config)


def _from_tensors(model: Model, outputs: Outputs, tensors: Tensors, options: dict[str, Any]) -> Any:
    original = config_of(model)
    empty = without_weights(model, original, outputs)
    config = empty.config
    if tensors.has_own_head:
        config.tie_word_embeddings = config.get_text_config().tie_word_embeddings = False
    with explaining("load the model", "Check that its files are those of its config.json."):
        loaded, loading = type(empty).from_pretrained(None, config=config, state_dict=tensors.by_name, **options)
    if not model.weights and hasattr(original, "quantization_config"):
        # A recording says what its weights were quantised to.
        loaded.config.quantization_config = original.quantization_config
    return loaded, loading


def _ask_to_dequantise(config: Any) -> bool:
    """A GPU would keep these formats, with scales that only its kernels apply. A reference needs their values."""
    settings = getattr(config, "quantization_config", None)
    if not isinstance(settings, dict) or settings.get("quant_method") not in ("fp8", "mxfp4"):
        return False
    settings["dequantize"] = True
    return True


def _from_pretrained(loader: Any, model: Model, what: str, **options: Any) -> Any:
    with explaining(f"load {what}", _CHECK_THE_NAME):
        return loader.from_pretrained(
            model.name, revision=model.revision, trust_remote_code=model.trust_remote_code, **options
        )


@contextmanager
def _no_progress_bars_in_a_log() -> Iterator[None]:
    logging = transformers.utils.logging
    with ExitStack() as undo:
        if logging.is_progress_bar_enabled() and not sys.stderr.isatty():
            logging.disable_progress_bar()
            undo.callback(logging.enable_progress_bar)
        yield


def _is_needed(weight: str, outputs: Outputs) -> bool:
    """Many encoders are published without the pooler of their class, or without what only training uses."""
    if weight.startswith("pooler.") and keeps_vectors(outputs):
        return "pooler_output" in (outputs.scores, *outputs.activations)
    return not weight.endswith("masked_spec_embed")
