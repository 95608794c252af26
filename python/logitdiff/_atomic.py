"""A file that appears whole or not at all."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ._errors import InputError


@contextmanager
def reporting_write_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot write: {error.strerror}.\nCheck that the folder exists and has room; nothing was changed."
        ) from error


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Yields a new file that takes the place of `path` once the block has finished and the data is on disk."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: this is not a regular file.\nGive the name of a file to write.")
    partial = target.with_name(f".logitdiff-{uuid.uuid4().hex}.partial")
    with reporting_write_errors(path):
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
