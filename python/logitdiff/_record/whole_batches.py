"""Runs a model of any kind on another run's batches as they are, and stores the result in the same layout."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._arrays import to_host
from .._errors import refusal
from .._executor.executor import Executor
from .._executor.mode import AS_GIVEN, Mode
from .._hooks import Sink, find_blocks, state_names, watch
from .._model_kinds import keeps_vectors
from .._native import AtomicFile, TensorWriter
from .._pictures import process, processor_of
from .._protocol import Outputs, Score
from .._writing import batch_endings
from .named import find_modules, watch_modules
from .pooling import Pooling

Batch = dict[str, Tensor]

# They ask for a loss or a part of the result, and do not decide it.
_NO_INPUTS = {"labels", "cache_position", "logits_to_keep", "cache", "past_key_values", "use_cache", "kwargs"}
_RESULTS = ("logits", "last_hidden_state")
# What people call a sequence's one vector.
_POOLED_NAMES = ("embeddings", "sentence_embedding")


def given_batches(tensors_file: str | None, model: Any) -> list[Batch]:
    """The other run's tensors that are arguments of the model."""
    from safetensors.torch import load_file

    arguments = inspect.signature(model.forward).parameters.keys() - _NO_INPUTS
    batches: dict[int, Batch] = {}
    for key, tensor in load_file(tensors_file).items() if tensors_file else ():
        name, _, index = key.rpartition(".")
        if name.endswith(("_ids", "_mask")):
            tensor = torch.atleast_2d(tensor).long()
        if name in arguments:
            batches.setdefault(int(index), {})[name] = tensor
    return [batches[index] for index in sorted(batches)]


def batches_with_pictures(request: Score, model: Any) -> list[Batch]:
    """A batch for each chat request, with the rest of its sequence after the processor's tokens."""
    processor, batches = processor_of(request.model.name, request.model.revision), []
    arguments = inspect.signature(model.forward).parameters
    for body, tokens in zip(request.inputs.chat_requests, request.inputs.tokens, strict=True):
        batch = {name: value for name, value in process(processor, body).items() if name in arguments}
        shape = batch["input_ids"].shape
        for name, value in batch.items():
            # Whatever has a value for each token marks the rest as text that is attended.
            if value.shape == shape and ("mask" in name or "type" in name):
                batch[name] = torch.nn.functional.pad(value, (0, len(tokens) - shape[1]), value=int("mask" in name))
        batches.append(batch | {"input_ids": torch.tensor([tokens])})
    return batches


def batches_of_tokens(request: Score, model: Any) -> list[Batch]:
    """A batch for each sequence. Given only prompts, an encoder-decoder scores each as its own answer."""
    batches = [{"input_ids": torch.tensor([tokens])} for tokens in request.inputs.tokens]
    if request.outputs.scores is None and hasattr(model, "prepare_decoder_input_ids_from_labels"):
        for batch in batches:
            batch["decoder_input_ids"] = model.prepare_decoder_input_ids_from_labels(labels=batch["input_ids"])
    return batches


class BatchRecording:
    def __init__(self, executor: Executor, request: Score, batches: list[Batch]) -> None:
        self._executor, self._model, self._batches = executor, executor.model, batches
        self._outputs = outputs = request.outputs
        self._runs = self._part_to_run()
        wants_pooling = set(outputs.pooled) & set(_POOLED_NAMES)
        self._pooling = Pooling.of(request.model, outputs.pooling) if wants_pooling else None
        self.tokens = sum(map(_size, batches))
        self.longest = max(map(_size, batches))

    def _part_to_run(self) -> Any:
        model, outputs, given = self._model, self._outputs, self._batches[0].keys()
        if model.main_input_name != "input_ids" and model.main_input_name not in given:
            next_step = f"Save `{model.main_input_name}` with the run, beside its scores."
            raise refusal(f"it reads {model.main_input_name}, and the run holds none", next_step)
        if outputs.top_k is not None:
            raise refusal("only a decoder of text can be recorded as top logprobs", "Record it as safetensors.")
        if not model.config.is_encoder_decoder or "decoder_input_ids" in given:
            return model
        if keeps_vectors(outputs):
            return model.get_encoder()
        if "decoder_input_ids" not in inspect.signature(model.forward).parameters or not model.can_generate():
            return model
        raise refusal(
            "it is an encoder-decoder, and the run does not say what its decoder read",
            f"Save `decoder_input_ids` with the logits, beside the encoder's `{model.main_input_name}`.",
        )

    def sample(self, mode: Mode, to_test: Mode) -> Tensor:
        scores = self._call(mode, self._batches[0], lambda _name, _state: None)[1]
        return scores.reshape(-1, scores.shape[-1])

    def write(self, mode: Mode, file: AtomicFile, facts: dict[str, str], advance: Callable[[int], None]) -> None:
        outputs = self._outputs
        blocks = find_blocks(self._runs) if outputs.layers else []
        modules = find_modules(self._model, outputs.activations)
        # A module may be called `embeddings` too.
        for name in (outputs.scores, *(set(outputs.pooled) & set(_POOLED_NAMES))):
            modules.pop(name or "", None)
        names = {*_RESULTS, outputs.scores or "", *outputs.activations, *modules, *state_names(len(blocks))}
        names |= {name for batch in self._batches for name in batch}
        endings = batch_endings(len(self._batches), as_list=len(self._batches) > 1)
        stated = {"inputs": ", ".join(self._batches[0])} | (
            {"logitdiff_scores": outputs.scores} if outputs.scores else {}
        )
        tensors = TensorWriter(file, [name + ending for name in names for ending in endings], facts | stated)
        for batch, ending in zip(self._batches, endings, strict=True):
            store = _storing(tensors, ending)
            for name, tensor in batch.items():
                store(name, tensor)
            with watch(blocks, store, sublayers=outputs.layers == "all"), watch_modules(modules, store):
                store(*self._call(mode, batch, store))
            advance(_size(batch))
        tensors.finish()

    def _call(self, mode: Mode, batch: Batch, store: Sink) -> tuple[str, Tensor]:
        """Returns the scores under their name, and hands `store` the other results that are wanted."""
        if mode.name not in ("eager", "sdpa", AS_GIVEN):
            raise refusal(f"only a decoder of text can run in the mode {mode.name}", "Use eager or sdpa.")
        model, outputs = self._model, self._outputs
        inputs = {name: _for_model(tensor, model) for name, tensor in batch.items()}
        with self._executor.attending_by(mode.attention):
            results = {name: value for name, value in self._runs(**inputs).items() if isinstance(value, Tensor)}
        if self._pooling and (states := results.get("last_hidden_state")) is not None:
            mask = inputs.get("attention_mask")
            vectors = self._pooling(states, mask if mask is not None and mask.shape == states.shape[:2] else None)
            results |= {name: vectors for name in _POOLED_NAMES if name in outputs.pooled}
        scores = _choose_scores(outputs, results)
        for name, value in results.items():
            if name in outputs.activations and name != scores[0]:
                store(name, value)
        return scores


def _choose_scores(outputs: Outputs, results: Batch) -> tuple[str, Tensor]:
    name = outputs.scores or next((name for name in _RESULTS if name in results), "logits")
    if name in results:
        return name, results[name]
    if keeps_vectors(outputs) and name not in outputs.pooled and "last_hidden_state" in results:
        return name, results["last_hidden_state"]
    if keeps_vectors(outputs):
        raise refusal(
            f"nothing says how it makes one vector of a sequence for `{name}`",
            "Add ,pooling=mean to the source, or cls, last or max. Write mean:unit for vectors of length 1.",
        )
    next_step = f"Save one of those under its name, as in `{next(iter(results), 'logits')}`."
    raise refusal(f"it gives no logits, but {', '.join(results) or 'nothing'}", next_step)


def _storing(tensors: TensorWriter, ending: str) -> Sink:
    stored = set()

    def store(name: str, tensor: Tensor) -> None:
        if name not in stored:
            stored.add(name)
            tensors.append(name + ending, to_host(tensor, name), tensor.shape)

    return store


def _for_model(tensor: Tensor, model: Any) -> Tensor:
    return tensor.to(model.device, model.dtype if tensor.is_floating_point() else None)


def _size(batch: Batch) -> int:
    """Its tokens, or else its sequences."""
    ids = batch.get("decoder_input_ids", batch.get("input_ids"))
    return int(ids.numel()) if ids is not None else len(next(iter(batch.values())))
