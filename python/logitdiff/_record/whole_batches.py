"""Runs a model of any kind on another run's batches as they are, and stores the result in the same layout."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from .._arrays import to_host
from .._hooks import Sink, find_blocks, state_names, watch
from .._native import AtomicFile, TensorWriter
from .equivalence import attend_by
from .job import Job
from .named import find_modules, watch_modules
from .pooling import Pooling

Batch = dict[str, Tensor]

# They ask for a loss or a part of the result, and do not decide it.
_NO_INPUTS = {"labels", "cache_position", "logits_to_keep", "cache", "past_key_values", "use_cache", "kwargs"}
_RESULTS = ("logits", "last_hidden_state")
# What people call a sequence's one vector.
_POOLED_NAMES = ("embeddings", "sentence_embedding")


def given_batches(job: Job, model: Any) -> list[Batch]:
    """The other run's tensors that are arguments of the model."""
    arguments = inspect.signature(model.forward).parameters.keys() - _NO_INPUTS
    batches: dict[int, Batch] = {}
    for key, tensor in load_file(job.inputs).items() if job.inputs else ():
        name, _, index = key.rpartition(".")
        if name.endswith(("_ids", "_mask")):
            tensor = torch.atleast_2d(tensor).long()
        if name in arguments:
            batches.setdefault(int(index), {})[name] = tensor
    return [batches[index] for index in sorted(batches)]


def batches_of_tokens(job: Job, model: Any, sequences: list[list[int]]) -> list[Batch]:
    """A batch for each sequence. Given only prompts, an encoder-decoder scores each as its own answer."""
    batches = [{"input_ids": torch.tensor([tokens])} for tokens in sequences]
    if job.scores is None and hasattr(model, "prepare_decoder_input_ids_from_labels"):
        for batch in batches:
            batch["decoder_input_ids"] = model.prepare_decoder_input_ids_from_labels(labels=batch["input_ids"])
    return batches


class BatchRecording:
    def __init__(self, job: Job, model: Any, batches: list[Batch]) -> None:
        self._model, self._batches = model, batches
        self._runs = self._part_to_run(job)
        self._pooling = Pooling.of(job) if set(job.pooled or ()) & set(_POOLED_NAMES) else None
        self.tokens = sum(map(_size, batches))
        self.longest = max(map(_size, batches))

    def _part_to_run(self, job: Job) -> Any:
        model, given = self._model, self._batches[0].keys()
        if model.main_input_name != "input_ids" and model.main_input_name not in given:
            next_step = f"Save `{model.main_input_name}` with the run, beside its scores."
            raise job.error(f"it reads {model.main_input_name}, and the run holds none", next_step)
        if job.top_k is not None:
            raise job.error("only a decoder of text can be recorded as top logprobs", "Record it as safetensors.")
        if not model.config.is_encoder_decoder or "decoder_input_ids" in given:
            return model
        if job.keeps_vectors:
            return model.get_encoder()
        if "decoder_input_ids" not in inspect.signature(model.forward).parameters or not model.can_generate():
            return model
        raise job.error(
            "it is an encoder-decoder, and the run does not say what its decoder read",
            f"Save `decoder_input_ids` with the logits, beside the encoder's `{model.main_input_name}`.",
        )

    def probe(self, job: Job, _like: Job) -> Tensor:
        scores = self._call(job, self._batches[0], lambda _name, _state: None)[1]
        return scores.reshape(-1, scores.shape[-1])

    def write(self, job: Job, file: AtomicFile, facts: dict[str, str], advance: Callable[[int], None]) -> None:
        blocks = find_blocks(self._runs) if job.layers else []
        modules = find_modules(self._model, job.activations or [])
        # A module may be called `embeddings` too.
        for name in (job.scores, *(set(job.pooled or ()) & set(_POOLED_NAMES))):
            modules.pop(name or "", None)
        names = {*_RESULTS, job.scores or "", *(job.activations or []), *modules, *state_names(len(blocks))}
        names |= {name for batch in self._batches for name in batch}
        # Several batches are stored as lists.
        endings = [f".{index}" for index in range(len(self._batches))] if len(self._batches) > 1 else [""]
        stated = {"inputs": ", ".join(self._batches[0])} | ({"logitdiff_scores": job.scores} if job.scores else {})
        tensors = TensorWriter(file, [name + ending for name in names for ending in endings], facts | stated)
        for batch, ending in zip(self._batches, endings, strict=True):
            store = _storing(tensors, ending)
            for name, tensor in batch.items():
                store(name, tensor)
            with watch(blocks, store, sublayers=job.layers == "all"), watch_modules(modules, store):
                store(*self._call(job, batch, store))
            advance(_size(batch))
        tensors.finish()

    def _call(self, job: Job, batch: Batch, store: Sink) -> tuple[str, Tensor]:
        """Returns the scores under their name, and hands `store` the other results that the job asks for."""
        if job.mode_name not in ("eager", "sdpa"):
            raise job.error(f"only a decoder of text can run in the mode {job.mode_name}", "Use eager or sdpa.")
        model = self._model
        attend_by(model, job.attention)
        inputs = {name: _for_model(tensor, model) for name, tensor in batch.items()}
        results = {name: value for name, value in self._runs(**inputs).items() if isinstance(value, Tensor)}
        if self._pooling and (states := results.get("last_hidden_state")) is not None:
            mask = inputs.get("attention_mask")
            vectors = self._pooling(states, mask if mask is not None and mask.shape == states.shape[:2] else None)
            results |= {name: vectors for name in _POOLED_NAMES if name in (job.pooled or ())}
        scores = _choose_scores(job, results)
        for name, value in results.items():
            if name in (job.activations or ()) and name != scores[0]:
                store(name, value)
        return scores


def _choose_scores(job: Job, results: Batch) -> tuple[str, Tensor]:
    name = job.scores or next((name for name in _RESULTS if name in results), "logits")
    if name in results:
        return name, results[name]
    if job.keeps_vectors and name not in (job.pooled or ()) and "last_hidden_state" in results:
        return name, results["last_hidden_state"]
    if job.keeps_vectors:
        raise job.error(
            f"nothing says how it makes one vector of a sequence for `{name}`",
            "Add ,pooling=mean to the source, or cls, last or max. Write mean:unit for vectors of length 1.",
        )
    next_step = f"Save one of those under its name, as in `{next(iter(results), 'logits')}`."
    raise job.error(f"it gives no logits, but {', '.join(results) or 'nothing'}", next_step)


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
