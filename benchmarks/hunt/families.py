"""Finds the families that an engine shares with transformers, from the registries of both."""

from __future__ import annotations

import pkgutil

from spelling import PUBLISHED_CLASSES
from transformers.models.auto import modeling_auto

# Each family's classes that predict text, with a tower for pictures or without.
_CLASSES = [
    *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.items(),
    *modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.items(),
]


def of_mlx_lm() -> list[str]:
    """mlx-lm chooses its code by the model's type."""
    import mlx_lm.models
    import mlx_lm.utils

    types = {module.name for module in pkgutil.iter_modules(mlx_lm.models.__path__)} | set(mlx_lm.utils.MODEL_REMAPPING)
    return sorted({family for family, _ in _CLASSES if family in types})


def of_llama_cpp() -> list[str]:
    """The converter chooses its code by the class's name."""
    import conversion

    known = conversion.TEXT_MODEL_MAP
    return sorted({family for family, name in _CLASSES if PUBLISHED_CLASSES.get(family, name) in known})
