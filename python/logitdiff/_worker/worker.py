"""Answers one request."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _native, _pictures
from .._errors import Declined, InputError, explaining, refusal
from .._protocol import (
    Decode,
    Draw,
    Encode,
    Fetch,
    Fetched,
    FetchSettings,
    Ids,
    Process,
    Recorded,
    Render,
    Score,
    Search,
    Searched,
    Text,
    Tokenize,
    Tokenized,
    Twin,
)
from . import hub, scoring, templates, tokenizing
from .cache import Entry, Machine
from .requests import Request, check, parse

if TYPE_CHECKING:
    from .._diagnose.mistakes import KnownMistake
    from .models import Models

_COME_WITH_TRANSFORMERS = ("torch", "transformers", "huggingface_hub", "numpy", "safetensors", "tokenizers")


class Worker:
    """`live_modules` are the modules that requests name by their place, and `own_mistakes` a user's own mistakes."""

    def __init__(
        self,
        live_modules: Sequence[Any] = (),
        own_mistakes: Sequence[KnownMistake] = (),
        *,
        is_own_process: bool = False,
    ) -> None:
        self._is_own_process = is_own_process
        self._live_modules, self._own_mistakes = live_modules, own_mistakes
        self._machine = Machine()

    def answer(self, line: str | bytes, candidate: _native.Run | None = None) -> str:
        """`candidate` is the run that a search is about, if the caller holds it in this process."""
        try:
            return json.dumps({"ok": vars(self.reply(parse(line), candidate))})
        except Declined as declined:
            return json.dumps({"declined": str(declined)})
        except ModuleNotFoundError as error:
            return _lacking(error.name or "a module")
        except InputError as error:
            cause, _, next_step = str(error).rpartition("\n")
            if not cause:
                cause, next_step = next_step, "Check the code that raised this."
            return error_answer(cause.removesuffix("."), next_step)

    def reply(
        self, request: Request, candidate: _native.Run | None = None
    ) -> Tokenized | Recorded | Fetched | Searched | Ids | Text:
        match request:
            case Tokenize():
                return self._tokenize(request)
            case Score():
                return self._score(request)
            case Fetch():
                return Fetched(folder=hub.fetch(request.model))
            case Search():
                return self._search(request, candidate)
            case FetchSettings():
                return Fetched(folder=hub.download(request.model, request.patterns))
            case Encode():
                return Ids(ids=tokenizing.encode(request))
            case Decode():
                return Text(text=tokenizing.decode(request))
            case Render():
                return Text(text=templates.render(request))
            case Draw():
                return Text(text=_pictures.draw(request))
            case Process():
                return self._process(request)
            case Twin():
                from .twins import write_twin

                return Text(text=write_twin(request))

    @cached_property
    def _models(self) -> Models:
        from .models import Models

        return Models(self._live_modules, self._is_own_process)

    def _tokenize(self, request: Tokenize) -> Tokenized:
        entry = Entry.of(request, self._machine)
        if entry and (tokens := entry.read_fact("tokens")):
            return Tokenized(tokens=tokens)
        from .loading import tokenize

        tokens = tokenize(request)
        if entry and entry == Entry.of(request, self._machine):
            entry.store_fact("tokens", tokens)
        return Tokenized(tokens=tokens)

    def _process(self, request: Process) -> Ids:
        processor = _pictures.processor_of(request.folder)
        # Reading the pictures may take long, so only the template is held to the bounds.
        with templates.bounded():
            _pictures.process(processor, request.body, tokenize=False)
        return Ids(ids=_pictures.process(processor, request.body)["input_ids"][0].tolist())

    def _score(self, request: Score) -> Recorded:
        check(request)
        # `_models` imports torch, which a run from the cache does not need.
        return scoring.score(request, self._machine, lambda own: self._models.for_scoring(own))

    def _search(self, request: Search, candidate: _native.Run | None) -> Searched:
        from .._diagnose.session import search
        from .._executor.borrowing import borrowed

        comparison, is_live = request.comparison, request.model.live_index is not None
        if candidate is None:
            if comparison.candidate_file is None:
                raise refusal("the candidate has no file for another process to read", "Save it, and give its path.")
            candidate = _native.Run.open(comparison.candidate_file).named(comparison.candidate_name)
        executor = self._models.for_searching(request.model, max(map(len, candidate.tokens())))
        with (
            explaining("replay mistakes in the model", "Run `logitdiff compare` for the verdict without a search."),
            # A user's own mistake may hold one of the module's tensors, and would have no effect on its stand-in.
            borrowed(executor.model) if is_live and not self._own_mistakes else nullcontext(),
        ):
            result = search(executor, request, candidate, self._own_mistakes)
        if result.replayed:
            Path(request.replayed_file).write_bytes(result.replayed)
        has_replayed = result.replayed is not None
        return Searched(diagnosis=json.dumps(result.diagnosis), has_replayed=has_replayed, probes=result.probes)


def _lacking(module: str) -> str:
    if module.partition(".")[0] in _COME_WITH_TRANSFORMERS:
        cause = f"it needs transformers and torch, and {sys.executable} cannot import {module}"
        return error_answer(cause, f"Install them with: {sys.executable} -m pip install torch transformers")
    return error_answer(f"{sys.executable} cannot import {module}", "Install the package that has it.")


def error_answer(cause: str, next_step: str) -> str:
    return json.dumps({"error": {"cause": cause, "next_step": next_step}})
