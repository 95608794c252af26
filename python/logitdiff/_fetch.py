"""Puts a model's weights and settings into the Hugging Face cache, without torch.

The command hands it a job as it does the recorder, and `output` gets the path of the model's folder.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from ._process import serve
from ._record.job import Job

# Many repositories hold a model in several forms, of which the first here is enough.
_FORMS = ("model*.safetensors", "*.safetensors", "pytorch_model*.bin")


def _work(fields: dict[str, Any]) -> None:
    job = Job.parse(fields)
    from huggingface_hub import snapshot_download

    for form in _FORMS:
        try:
            patterns = [form, "*config.json", "*.index.json"]
            folder = snapshot_download(job.model, revision=job.revision, allow_patterns=patterns)
        except (OSError, ValueError) as error:
            raise job.error(str(error).strip(), "Check the name and the revision; log in for a gated model.") from error
        if any(Path(folder).glob(form)):
            break
    Path(job.output).write_text(str(folder), encoding="utf-8")


if __name__ == "__main__":
    sys.exit(serve(_work))
