"""`diagnose`, and the mistakes that a user may add to its catalogue."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import InputError
from ._host import Host
from ._options import Settings
from ._report import Report
from ._sides import to_sides

if TYPE_CHECKING:
    from ._diagnose.edits import ModelEdits
    from ._diagnose.mistakes import KnownMistake


@dataclass(frozen=True)
class Mistake:
    """A mistake of your own for :func:`diagnose` to try.

    Args:
        kind: The ``kind`` of its cause in the report, such as ``"weights"``.
        description: What the port does, as in ``"halves the bias of the last MLP"``. It may hold ``{value}``.
        commit: Called with the model, and returns a context manager within which the model makes the mistake. A hook's
            handle is one.
        value: If the mistake has a positive number to fit, the model's own value of it. ``commit`` then gets the number
            to try as its second argument.
    """

    __module__ = "logitdiff"

    kind: str
    description: str
    commit: Callable[..., AbstractContextManager[Any]]
    value: float | None = None


def diagnose(
    model: Any,
    candidate: Any,
    *,
    precision: object = None,
    input_ids: Any = None,
    attention_mask: Any = None,
    budget: float = 300,
    mistakes: Sequence[Mistake] = (),
    trust_remote_code: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    prompts: str | os.PathLike[str] | None = None,
    memory: int | str | None = None,
    long_prompt: bool = False,
) -> Report:
    """Compare ``candidate`` with ``model`` and, if it diverges, name the mistake that reproduces it.

    Where the candidate holds activations, as from :func:`capture` with ``ops=True``, it also names the first wrong op.
    The result is in ``report.diagnosis``. Ctrl-C ends the search, and the report then says what was tried.

    Args:
        model: ``"hf:MODEL"``, or a causal language model of torch. That is changed while the search runs, so nothing
            else may use it meanwhile, and is left as it was found. Or a good dump of the candidate's own engine.
        candidate: Anything that :func:`compare` takes: a run with its tokens, a server, a module or a function.
        precision: The arithmetic that the candidate is meant to use: fp32, fp16 or bf16.
        input_ids: The tokens, where ``candidate`` does not hold them. A module or a function is asked to score them.
        attention_mask: 1 for tokens and 0 for padding, where ``candidate`` does not hold it.
        budget: The seconds that the search may take.
        mistakes: Further mistakes to try.
        trust_remote_code: Whether an ``hf:`` model may run the code in its repository.
        checkpoint: The weights that the candidate ran on, such as a GGUF file. The ``hf:`` model is run on them.
        prompts: A file of prompts to score in place of the built-in ones, where the candidate is a model or a server.
        memory: The most memory that the call may add, as ``"8GB"`` or in bytes. A larger model is streamed.
        long_prompt: Add a prompt that is longer than the model's windows, chunks and unscaled RoPE.

    Raises:
        InputError: The model or the candidate is unusable, and nothing was judged.
    """
    if not budget > 0:
        raise InputError(f"budget cannot be {budget!r}.\nGive a number of seconds.")
    settings = Settings(
        {
            "precision": precision,
            "input_ids": input_ids,
            "attention_mask": attention_mask,
            "prompts": prompts,
            "checkpoint": checkpoint,
            "trust_remote_code": trust_remote_code,
            "memory": memory,
            "long_prompt": long_prompt,
        }
    )
    host = Host([_as_known_mistake(mistake) for mistake in mistakes])
    reference, candidate = to_sides(model, candidate, [], settings, host)
    return Report(_native.diagnose(reference, candidate, budget, settings, host))


def _as_known_mistake(mistake: Mistake) -> KnownMistake:
    # Imported here, since it needs torch, and `logitdiff` must import without that.
    from ._diagnose.mistakes import FreeParameter, KnownMistake

    def edit_model(edits: ModelEdits, *value: float) -> None:
        edits.enter_context(mistake.commit(edits.parts.model, *value))

    parameter = None if mistake.value is None else FreeParameter(correct=mistake.value)
    return KnownMistake(mistake.kind, mistake.description, "where the port does that", edit_model, parameter)
