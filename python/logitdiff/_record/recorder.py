"""Carries out one request for a run."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from .._errors import Declined, explaining, refusal
from .._executor.executor import Executor, Task
from .._executor.mode import Mode
from .._executor.parts import NotInPartsError
from .._model_kinds import keeps_vectors, longest_sequence, predicts_next_tokens
from .._protocol import Score
from .._writing import replacing
from .equivalence import departure, likely_mode, sound_mode
from .progress import progress
from .provenance import provenance
from .sequences import SequenceRecording
from .whole_batches import BatchRecording, batches_of_tokens, batches_with_pictures, given_batches

if TYPE_CHECKING:
    from .._streaming.journal import Journal


def record(executor: Executor, request: Score, commit: str | None, journal: Journal | None = None) -> None:
    """`commit` is that of the model on the hub. The file appears whole or not at all.

    Raises:
        Declined: A baseline was asked for, and none of its modes is sound for this model.
    """
    precision, mode = request.arithmetic.precision, Mode.parse(request.arithmetic.mode)
    was_training = any(module.training for module in executor.model.modules())

    def write(mode: Mode, how_it_departs: str | None = None) -> None:
        facts = provenance(executor, request, mode, commit, how_it_departs, was_training)
        try:
            _write(executor, recording, request, mode, facts)
        except NotInPartsError:
            assert isinstance(recording, SequenceRecording)
            recording.attends_in_parts = False
            _write(executor, recording, request, mode, facts)

    with (
        explaining("run the model", _advice(executor, request.inputs.tokens)),
        executor.evaluating(),
        executor.computing_in(precision, in_a_graph=mode.is_graph),
    ):
        recording = _recording(executor, request, journal)
        names = request.arithmetic.baseline_modes

        def choose() -> tuple[Mode | None, str | None]:
            """The mode, and how it departs from eager."""
            if names:
                return sound_mode(executor, recording, names, precision), None
            return mode, departure(executor, recording, mode, precision)

        # Trying a mode first would cost a streamed model a reading, so it writes the likely result meanwhile.
        likely = None if not executor.is_streamed else likely_mode(executor, names, precision) if names else mode
        tasks: list[Task[Any]] = [choose, partial(write, likely)] if likely else [choose]
        chosen, how_it_departs = executor.together(tasks)[0]
        if chosen is None:
            raise Declined(f"this model has no second way to compute the same in {precision}")
        if chosen != likely or how_it_departs:
            write(chosen, how_it_departs)


def _write(
    executor: Executor, recording: SequenceRecording | BatchRecording, request: Score, mode: Mode, facts: dict[str, str]
) -> None:
    # A streamed model has no rows until its end, and shows its own progress.
    shown = progress(f"Recording {request.arithmetic.precision}, {mode}", recording.tokens)
    with replacing(request.file) as file, nullcontext(lambda _: None) if executor.is_streamed else shown as advance:
        recording.write(mode, file, facts, advance)


def _recording(executor: Executor, request: Score, journal: Journal | None) -> SequenceRecording | BatchRecording:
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
        return SequenceRecording(executor, request, journal)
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
