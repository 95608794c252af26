from __future__ import annotations

import sys
from typing import Any

from .._process import Answer, serve
from .cache import Entry
from .job import Job


def _work(fields: dict[str, Any]) -> Answer:
    job = Job.parse(fields)
    entry = Entry.of(job)
    if entry and entry.restore(job.output):
        return {"cached": True}
    # It imports transformers, which takes seconds and may be missing, so it waits until it is needed.
    from .recorder import run

    run(job, keep_model=True)
    # A model that changed meanwhile, or that has only now been downloaded, gives another entry.
    if entry and entry == Entry.of(job):
        entry.store(job.output)
    return {"cached": False}


if __name__ == "__main__":
    sys.exit(serve(_work))
