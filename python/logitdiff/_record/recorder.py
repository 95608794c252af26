"""Carries out a job."""

from __future__ import annotations

import json
from contextlib import nullcontext
from functools import cache
from typing import Any

from .._native import AtomicFile
from .._writing import replacing
from .job import PRECISIONS, Job
from .model import activations, explaining, load_model, load_tokens, longest_sequence
from .progress import progress
from .provenance import provenance


def run(job: Job, *, keep_model: bool = False) -> None:
    # The file is opened first, so that a wrong path shows before a model has been downloaded.
    with replacing(job.output) as file:
        sequences = load_tokens(job)
        if job.tokenize_only:
            for tokens in sequences:
                file.write(json.dumps({"tokens": tokens}).encode() + b"\n")
            return
        model = _kept_model().for_job(job) if keep_model else load_model(job)
        with nullcontext() if job.precision in PRECISIONS else activations(job).rounded(model, job.precision):
            _record(job, model, sequences, file)


# The functions below import torch only when they run, since that takes seconds and tokenising does without it.
@cache
def _kept_model() -> Any:
    from .kept import KeptModel

    return KeptModel()


def _record(job: Job, model: Any, sequences: list[list[int]], file: AtomicFile) -> None:
    import torch

    from .equivalence import departure, sound_mode

    with explaining(job, "run the model", _advice(model, sequences)), torch.inference_mode():
        recording = _recording(job, model, sequences)
        chosen = sound_mode(job, model, recording.probe, recording.longest) if job.modes is not None else job
        if chosen is None:
            return
        facts = provenance(chosen, model, None if job.modes else departure(job, model, recording.probe))
        with progress(f"Recording {chosen.precision}, {chosen.mode}", recording.tokens) as advance:
            recording.write(chosen, file, facts, advance)


def _recording(job: Job, model: Any, sequences: list[list[int]]) -> Any:
    from .architecture import predicts_next_tokens
    from .sequences import SequenceRecording
    from .whole_batches import BatchRecording, batches_of_tokens, given_batches

    batches = given_batches(job, model)
    has_only_tokens = all(batch.keys() <= {"input_ids", "attention_mask"} for batch in batches)
    if has_only_tokens and model.main_input_name == "input_ids":
        _check_tokens(job, sequences, model.get_input_embeddings().weight.shape[0])
    if has_only_tokens and predicts_next_tokens(model) and not job.keeps_vectors:
        return SequenceRecording(model, sequences)
    return BatchRecording(job, model, batches or batches_of_tokens(job, model, sequences) or [{}])


def _check_tokens(job: Job, sequences: list[list[int]], vocabulary: int) -> None:
    if not sequences or not all(sequences):
        raise job.error("a sequence has no tokens to score", "Give prompts that are not empty.")
    for index, tokens in enumerate(sequences):
        for position, token in enumerate(tokens):
            if not 0 <= token < vocabulary:
                raise job.error(
                    f"sequence {index}, position {position}: the id {token} is outside the vocabulary of {vocabulary}",
                    "Check that the tokens come from this model's tokenizer.",
                )


def _advice(model: Any, sequences: list[list[int]]) -> str:
    longest, limit = max(map(len, sequences), default=0), longest_sequence(model.config)
    if limit and longest > limit:
        return f"Shorten the sequences: the longest has {longest} tokens, and the model was made for {limit}."
    return "Check that the run holds every input of the model, or try another mode, precision or device."
