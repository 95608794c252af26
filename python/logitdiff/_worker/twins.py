"""Finds the configuration and the classes of the model that a twin is made of."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import transformers

from .._errors import explaining, refusal
from .._protocol import Twin
from .._settings.family import Family
from .._settings.keys import Role, Settings, first_count, towers_in
from .._transformers_version import check_can_make_twins
from .._twin import tokenizer
from .._twin.files import read_settings
from .._twin.making import make_twin
from . import hub

# Even without weights, each layer takes time and memory to build.
_MOST_LAYERS = 1000


def write_twin(request: Twin) -> str:
    """Returns the text of its `twin.json`."""
    check_can_make_twins()
    original = Path(request.model.name)
    if not original.is_dir():
        if original.is_absolute() or request.model.name.startswith("."):
            raise refusal("there is no such folder", "Give the folder that holds the model's config.json.")
        original = Path(hub.download(request.model, ["config.json", *tokenizer.FILES]))
    settings = _original_settings(original / "config.json")
    with _quiet_transformers():
        make_twin(family_of(settings), request.name, original, Path(request.folder), request.seed)
    return Path(request.folder, "twin.json").read_text(encoding="utf-8")


def _original_settings(file: Path) -> Settings:
    if not file.is_file():
        raise refusal("it has no config.json", "Give a model of transformers, or a folder with its config.json.")
    settings = read_settings(file)
    if not isinstance(settings.get("model_type"), str):
        raise refusal("its config.json has no model_type", "Give the config.json of a model of transformers.")
    return settings


def family_of(settings: Settings) -> Family:
    """A twin has none of the original's code and none of its quantisation."""
    settings = copy.deepcopy(settings)
    for tower in towers_in(settings):
        for key in ("auto_map", "quantization_config", "quantization", "compression_config"):
            tower.pop(key, None)
        if (depth := first_count(tower, Role.DEPTH) or 0) > _MOST_LAYERS:
            raise refusal(f"its config.json has {depth} layers, which is no real model", "Check that setting.")
    names = settings.get("architectures")
    classes = [getattr(transformers, str(name), None) for name in (names if isinstance(names, list) else [])]
    own = next((kind for kind in classes if hasattr(kind, "config_class")), None)
    if settings["model_type"] not in transformers.CONFIG_MAPPING:
        if own is None:
            raise refusal(
                f"transformers {transformers.__version__} has no model of the type {settings['model_type']}",
                "Upgrade transformers. A twin cannot be made of a model that needs code of its own.",
            )
        # Such as Kimi K2, which names DeepSeek's class. Under its own type, transformers would not load the twin.
        settings["model_type"] = own.config_class.model_type
    config_class = transformers.CONFIG_MAPPING[settings["model_type"]]
    model_class = _decoder_class(config_class, own, settings)
    # Engines choose their code by this name, so one that transformers does not know stays.
    if not names or own not in (None, model_class):
        settings["architectures"] = [model_class.__name__]
    with explaining("read its config.json", "Check the settings in that file."):
        return Family(settings, config_class, model_class)


def _decoder_class(config_class: Any, own: Any, settings: Settings) -> Any:
    """The class that the checkpoint names, if that predicts tokens, so that the tensors have their published names."""
    if not settings.get("is_encoder_decoder", config_class.is_encoder_decoder):
        if own is not None and own.config_class is config_class and own.can_generate():
            return own
        # BERT and its like have a class that predicts the next token, but their checkpoints are not of it.
        is_encoder = own is not None and config_class in transformers.MODEL_FOR_MASKED_LM_MAPPING
        for mapping in (transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, transformers.MODEL_FOR_CAUSAL_LM_MAPPING):
            if config_class in mapping and not is_encoder:
                return mapping[config_class]
    raise refusal(
        f"twins are made only of decoders that predict text, and {own.__name__ if own else settings['model_type']} "
        "is none",
        "Compare the model itself: `logitdiff compare hf:MODEL RUN` takes other kinds too.",
    )


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """It would draw a bar for each load, and warn of each mistake that is made on purpose."""
    logging = transformers.utils.logging
    with ExitStack() as undo:
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity(logging.CRITICAL)
        if logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
            undo.callback(logging.enable_progress_bar)
        yield
