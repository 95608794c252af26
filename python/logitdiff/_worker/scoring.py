"""Answers a request for a run: from the cache, or by running the model."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import Declined, refusal
from .._executor.mode import AS_GIVEN
from .._model_kinds import keeps_vectors
from .._native import AtomicFile
from .._protocol import Recorded, Score
from . import hub
from .cache import Entry, Machine

if TYPE_CHECKING:
    from .._executor.executor import Executor
    from .._streaming.executor import StreamedExecutor
    from .._streaming.journal import Journal


def score(request: Score, machine: Machine, executor_for: Callable[[Score], Executor]) -> Recorded:
    entry = Entry.of(request, machine)
    if entry and not request.replace_cached:
        if entry.restore_run(request.file):
            return Recorded(from_cache=True, has_next=False)
        if reason := entry.read_fact("declined"):
            raise Declined(reason)
    # A wrong path must show before a model has been downloaded.
    AtomicFile(request.file).discard()
    executor = executor_for(request)

    from .._streaming.executor import StreamedExecutor

    if isinstance(executor, StreamedExecutor):
        return Recorded(from_cache=False, has_next=_stream(executor, request, entry, machine))
    _record(executor, request, entry, machine)
    return Recorded(from_cache=False, has_next=False)


def _stream(executor: StreamedExecutor, request: Score, entry: Entry | None, machine: Machine) -> bool:
    """Returns whether the next run was made too."""
    from .._streaming.journal import Journal
    from .._streaming.meter import note

    runs = [(request, entry)]
    if request.next:
        following = replace(request, arithmetic=request.next.arithmetic, file=request.next.file, next=None)
        own_entry = Entry.of(following, machine)
        if not (own_entry and own_entry.path().exists()):
            runs.append((following, own_entry))
    _refuse_a_small_disk(executor, [own for own, _ in runs])
    executor.prepare_for([len(tokens) for tokens in request.inputs.tokens or [[0]]] * len(runs), request.model.name)

    places = [Entry.of(replace(own, cache=request.progress), machine) for own, _ in runs]
    journals = [Journal(place.path, place.most_bytes // len(runs)) if place else None for place in places]
    if any(journal and journal.has_entries for journal in journals):
        note("It goes on from where it was interrupted.")

    def record(index: int) -> bool:
        try:
            _record(executor, *runs[index], machine, journals[index])
        except Declined:
            # The next run is only a guess, and says why it is declined if it is asked for.
            if index == 0:
                raise
            return False
        return True

    made = executor.together([partial(record, index) for index in range(len(runs))])
    for journal in filter(None, journals):
        journal.clear()
    return made[1:] == [True]


def _record(
    executor: Executor, request: Score, entry: Entry | None, machine: Machine, journal: Journal | None = None
) -> None:
    from .._executor.borrowing import borrowed
    from .._record.recorder import record

    is_cast_by_us = request.model.live_index is not None and request.arithmetic.precision != AS_GIVEN
    # A model that has changed meanwhile gives another entry, under which this result must not be kept.
    try:
        with borrowed(executor.model) if is_cast_by_us else nullcontext():
            record(executor, request, hub.cached_commit(request.model), journal)
    except Declined as declined:
        if entry and entry == Entry.of(request, machine):
            entry.store_fact("declined", str(declined))
        raise
    if entry and entry == Entry.of(request, machine):
        entry.store_run(request.file)


def _refuse_a_small_disk(executor: StreamedExecutor, requests: list[Score]) -> None:
    """A streamed model writes its logits only at its end, perhaps hours from now."""
    from .._streaming.memory import size_in_words

    first = requests[0]
    if first.outputs.top_k is not None or keeps_vectors(first.outputs):
        return
    values = sum(map(len, first.inputs.tokens)) * executor.sizes.vocabulary
    needed = sum(values * executor.dtype_of(own.arithmetic.precision).itemsize for own in requests)
    folder = Path(first.file).absolute().parent
    if needed > (free := shutil.disk_usage(folder).free):
        raise refusal(
            f"its logits need {size_in_words(needed)} in {folder}, and only {size_in_words(free)} are free",
            "Make room there, or set TMPDIR to another disk.",
        )
