"""Which of transformers' classes a checkpoint is loaded as."""

from __future__ import annotations

from typing import Any

import transformers

from .._model_kinds import keeps_vectors
from .._protocol import Outputs


def loader_for(config: Any, outputs: Outputs, trust_remote_code: bool) -> Any:
    """The checkpoint's own class where it gives the outputs, and otherwise the nearest one that does."""
    own = _first_known(getattr(config, "architectures", None))
    own_code = getattr(config, "auto_map", None) or {}
    if own_code and (trust_remote_code or own is None):
        return _loader_of_own_code(outputs, own_code)

    is_headless = own is not None and own.__name__.endswith("Model") and "LM" not in own.__name__[-12:]
    if keeps_vectors(outputs):
        return own if is_headless else transformers.AutoModel
    is_decoder = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not config.is_encoder_decoder
    if own is not None and not is_headless:
        return own
    # A decoder's head may be its embeddings, and so be missing from no checkpoint.
    if is_decoder and (outputs.scores or type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING):
        return transformers.AutoModelForCausalLM
    if own is None and type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForSeq2SeqLM
    return own or transformers.AutoModel


def config_class_for(settings: dict[str, Any], trust_remote_code: bool) -> Any:
    """Some models, such as Kimi K2, have a type and code of their own, but name a class that transformers has too."""
    own = _first_known(settings.get("architectures"))
    is_custom = (
        "AutoConfig" in settings.get("auto_map", {}) and settings.get("model_type") not in transformers.CONFIG_MAPPING
    )
    return own.config_class if own and is_custom and not trust_remote_code else transformers.AutoConfig


def _first_known(names: list[str] | None) -> Any:
    return next((getattr(transformers, name) for name in names or [] if hasattr(transformers, name)), None)


def _loader_of_own_code(outputs: Outputs, offered: dict[str, str]) -> Any:
    with_heads = [name for name in offered if name.startswith("AutoModelFor") and hasattr(transformers, name)]
    if keeps_vectors(outputs) and "AutoModel" in offered:
        return transformers.AutoModel
    if "AutoModelForCausalLM" in offered:
        return transformers.AutoModelForCausalLM
    return getattr(transformers, with_heads[0]) if with_heads else transformers.AutoModel
