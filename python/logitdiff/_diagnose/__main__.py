from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from .. import _native
from .._process import serve
from .._record.job import Job


def _work(fields: dict[str, Any]) -> None:
    path, name, options, budget = (fields.pop(key) for key in ("candidate", "name", "options", "budget"))
    job = Job.parse(fields)
    candidate = _native.Run.open(path).named(name)
    candidate.tokens()

    # torch takes seconds to import, so a bad candidate is refused first.
    from .._record.model import explaining, load_decoder
    from .session import diagnose

    model = load_decoder(job)
    with explaining(job, "run the model", "Check that it can score the candidate's tokens with `logitdiff compare`."):
        result = diagnose(model, f"hf:{job.model}", candidate, options, budget, weights=job.weights)
    folder = Path(job.output)
    (folder / "before").write_bytes(result.before)
    if result.after:
        (folder / "after").write_bytes(result.after)
    (folder / "diagnosis.json").write_text(json.dumps(result.diagnosis), encoding="utf-8")


if __name__ == "__main__":
    sys.exit(serve(_work))
