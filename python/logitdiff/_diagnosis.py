"""`diagnose`, and the mistakes that a user may add to its catalogue."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import InputError
from ._options import Settings
from ._record.job import Job
from ._report import Report
from ._sources import to_run

if TYPE_CHECKING:
    from ._diagnose.recipes import Recipe

_OUTPUT_OF_NO_FILE = ""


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
) -> Report:
    """Compare ``candidate`` with ``model`` and, if it diverges, name the mistake that reproduces it.

    The result is in ``report.diagnosis``. Ctrl-C ends the search, and the report then says what was tried.

    Args:
        model: ``"hf:MODEL"``, or a causal language model of torch. That is changed while the search runs, so nothing
            else may use it meanwhile, and is left as it was found.
        candidate: Any run that :func:`compare` takes from memory or from a file, with its tokens, or a server's URL.
        precision: The arithmetic that the candidate is meant to use: fp32, fp16 or bf16.
        input_ids: The tokens, where ``candidate`` does not hold them.
        attention_mask: 1 for tokens and 0 for padding, where ``candidate`` does not hold it.
        budget: The seconds that the search may take.
        mistakes: Further mistakes to try.
        trust_remote_code: Whether an ``hf:`` model may run the code in its repository.
        checkpoint: The weights that the candidate ran on, such as a GGUF file. The ``hf:`` model is run on them.

    Raises:
        InputError: The model or the candidate is unusable, and nothing was judged.
    """
    if not budget > 0:
        raise InputError(f"budget cannot be {budget!r}.\nGive a number of seconds.")
    settings = Settings({"precision": precision, "input_ids": input_ids, "attention_mask": attention_mask})
    options = _native.checked_options(settings.judging)
    is_server = isinstance(candidate, str) and candidate.lower().startswith(("http://", "https://"))
    run = _native.record_server(candidate) if is_server else to_run(candidate, "candidate", settings.inputs)
    run.tokens()

    # torch takes seconds to import, so a bad candidate is refused first.
    from ._diagnose import session

    if checkpoint is not None and not isinstance(model, str):
        raise InputError('a checkpoint cannot be loaded into a live module.\nGive the model as "hf:MODEL".')
    dequantised = None if checkpoint is None else _native.Dequantised(model, os.fspath(checkpoint))
    weights, checked = (dequantised.folder(), dequantised.report()) if dequantised else (None, None)
    loaded, name, hub_name = _load(model, trust_remote_code, weights)
    result = session.diagnose(loaded, name, run, options, budget, [_as_recipe(own) for own in mistakes], weights)
    diagnosis = json.dumps(result.diagnosis)
    return Report(_native.diagnosed(result.before, result.after, diagnosis, options, hub_name, checked))


def _load(model: Any, trust_remote_code: bool, weights: str | None) -> tuple[Any, str, str | None]:
    """The module, its name in the report, and the name of its tokenizer."""
    if hasattr(model, "named_modules"):
        return model, type(model).__name__, None
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else ""
    if not name.startswith("hf:"):
        raise InputError(f'the model is {model!r}.\nGive "hf:MODEL" or a torch module: mistakes are replayed in it.')
    from ._record.model import load_decoder

    fields = json.loads(_native.model_job(name, trust_remote_code)) | {"output": _OUTPUT_OF_NO_FILE, "weights": weights}
    job = Job.parse(fields)
    return load_decoder(job), name, job.model


def _as_recipe(mistake: Mistake) -> Recipe:
    from ._diagnose.recipes import Number, Recipe

    return Recipe(
        mistake.kind,
        mistake.description,
        "where the port does that",
        lambda replay, *value: replay.enter_context(mistake.commit(replay.anatomy.model, *value)),
        None if mistake.value is None else Number(mistake.value),
    )
