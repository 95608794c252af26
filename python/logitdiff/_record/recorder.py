"""Carries out one request for a run."""

from __future__ import annotations

from .._errors import Declined, explaining, refusal
from .._executor.executor import Executor
from .._executor.mode import Mode
from .._model_kinds import keeps_vectors, longest_sequence, predicts_next_tokens
from .._native import AtomicFile
from .._protocol import Score
from .equivalence import departure, sound_mode
from .progress import progress
from .provenance import provenance
from .sequences import SequenceRecording
from .whole_batches import BatchRecording, batches_of_tokens, batches_with_pictures, given_batches


def record(executor: Executor, request: Score, file: AtomicFile, commit: str | None) -> None:
    """`commit` is that of the model on the hub.

    Raises:
        Declined: A baseline was asked for, and none of its modes is sound for this model.
    """
    precision, mode = request.arithmetic.precision, Mode.parse(request.arithmetic.mode)
    was_training = any(module.training for module in executor.model.modules())
    with (
        explaining("run the model", _advice(executor, request.inputs.tokens)),
        executor.evaluating(),
        executor.computing_in(precision, in_a_graph=mode.is_graph),
    ):
        recording = _recording(executor, request)
        if request.arithmetic.baseline_modes:
            chosen = sound_mode(executor, recording, request.arithmetic.baseline_modes, precision)
            if chosen is None:
                raise Declined(f"this model has no second way to compute the same in {precision}")
            mode, how_it_departs = chosen, None
        else:
            how_it_departs = departure(executor, recording, mode, precision)
        facts = provenance(executor, request, mode, commit, how_it_departs, was_training)
        with progress(f"Recording {precision}, {mode}", recording.tokens) as advance:
            recording.write(mode, file, facts, advance)


def _recording(executor: Executor, request: Score) -> SequenceRecording | BatchRecording:
    model, sequences = executor.model, request.inputs.tokens
    if not executor.is_transformers:
        if keeps_vectors(request.outputs):
            next_step = "Run it yourself, and give its output under the name that the other side has."
            raise refusal("a module that is not of transformers can only be asked for logits", next_step)
        _check_tokens(sequences, None)
        return SequenceRecording(executor, request)

    if request.inputs.chat_requests:
        return BatchRecording(executor, request, batches_with_pictures(request, model))
    batches = given_batches(request.inputs.tensors_file, model)
    has_only_tokens = all(batch.keys() <= {"input_ids", "attention_mask"} for batch in batches)
    if has_only_tokens and model.main_input_name == "input_ids":
        _check_tokens(sequences, model.get_input_embeddings().weight.shape[0])
    if has_only_tokens and predicts_next_tokens(model) and not keeps_vectors(request.outputs):
        return SequenceRecording(executor, request)
    return BatchRecording(executor, request, batches or batches_of_tokens(request, model) or [{}])


def _check_tokens(sequences: list[list[int]], vocabulary: int | None) -> None:
    if not sequences or not all(sequences):
        raise refusal("a sequence has no tokens to score", "Give prompts that are not empty.")
    if vocabulary is None:
        return
    for index, tokens in enumerate(sequences):
        for position, token in enumerate(tokens):
            if not 0 <= token < vocabulary:
                raise refusal(
                    f"sequence {index}, position {position}: the id {token} is outside the vocabulary of {vocabulary}",
                    "Check that the tokens come from this model's tokenizer.",
                )


def _advice(executor: Executor, sequences: list[list[int]]) -> str:
    if not executor.is_transformers:
        return "It must take token ids and give logits. To run it exactly as it is, give a function that calls it."
    longest, limit = max(map(len, sequences), default=0), longest_sequence(executor.model.config)
    if limit and longest > limit:
        return f"Shorten the sequences: the longest has {longest} tokens, and the model was made for {limit}."
    return "Check that the run holds every input of the model, or try another mode, precision or device."
