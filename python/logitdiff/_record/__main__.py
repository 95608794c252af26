from __future__ import annotations

import sys

from .._process import serve
from .job import Job


def _work(line: bytes) -> None:
    job = Job.parse(line)
    # It imports transformers, which takes seconds and may be missing, so a bad job is refused first.
    from .recorder import run

    run(job)


if __name__ == "__main__":
    sys.exit(serve(_work))
