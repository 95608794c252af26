"""Carries out a job."""

from __future__ import annotations

import json
from contextlib import nullcontext
from typing import Any

from tqdm import tqdm

from .._native import AtomicFile, TensorWriter
from .._writing import replacing
from .job import PRECISIONS, Job
from .model import activations, explaining, load_model, load_tokens, longest_sequence, provenance


def run(job: Job) -> None:
    # The file is opened first, so that a wrong path shows before a model has been downloaded.
    with replacing(job.output) as file:
        sequences = load_tokens(job)
        if job.tokenize_only:
            for tokens in sequences:
                file.write(json.dumps({"tokens": tokens}).encode() + b"\n")
            return
        model = load_model(job)
        _check_tokens(job, sequences, model.get_input_embeddings().weight.shape[0])
        with nullcontext() if job.precision in PRECISIONS else activations(job).rounded(model, job.precision):
            _record(job, model, sequences, file)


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


def _record(job: Job, model: Any, sequences: list[list[int]], file: AtomicFile) -> None:
    # torch takes seconds to import, and tokenising does without it.
    import torch

    from .._hooks import find_blocks, watch
    from .modes import Execution

    blocks = find_blocks(model) if job.layers else []
    writer = _writer(job, model, sequences, file, len(blocks))
    task = f"Recording {job.precision}, {job.mode}"
    with tqdm(desc=task, total=sum(map(len, sequences)), unit=" tokens", leave=False, disable=None) as progress:

        def sink(name: str, rows: torch.Tensor) -> None:
            writer.append(name, rows)
            progress.update(len(rows) if name == "logits" else 0)

        execution = Execution(job, model, sink)
        watching = watch(blocks, execution.emit, sublayers=job.layers == "all")
        with explaining(job, "run the model", _advice(model, sequences)), torch.inference_mode(), watching:
            execution.run(sequences)
    writer.finish()


def _writer(job: Job, model: Any, sequences: list[list[int]], file: AtomicFile, blocks: int) -> Any:
    from .._hooks import state_names
    from .writers import DenseWriter, TopWriter

    if job.top_k is not None:
        return TopWriter(file, job, sequences, provenance(job, model))
    prompt_lengths = None
    if job.prompt_lengths and any(job.prompt_lengths):
        prompt_lengths = [length or len(tokens) for length, tokens in zip(job.prompt_lengths, sequences, strict=True)]
    tensors = TensorWriter(file, [*DenseWriter.NAMES, *state_names(blocks)], provenance(job, model))
    return DenseWriter(tensors, sequences, prompt_lengths)


def _advice(model: Any, sequences: list[list[int]]) -> str:
    longest, limit = max(map(len, sequences)), longest_sequence(model.config)
    if limit and longest > limit:
        return f"Shorten the sequences: the longest has {longest} tokens, and the model was made for {limit}."
    return "Try another mode, precision or device."
