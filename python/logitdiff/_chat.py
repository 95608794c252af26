"""`chat`: whether the model reads what it should, and the client gets what it wrote."""

from __future__ import annotations

import os

from . import _native
from ._errors import InputError
from ._host import Host
from ._report import Report


def chat(reference: str | os.PathLike[str], candidate: str | os.PathLike[str]) -> Report:
    """Check the tokenizer, chat template, stops, default sampling, parsers and images of ``candidate``.

    Each of ``report.findings`` has a ``pattern``, such as ``"template"``, and the shortest input that shows it.

    Args:
        reference: The model, as ``"hf:MODEL"`` or its folder. No weights are fetched.
        candidate: A server's URL, a GGUF file or a model's folder.

    Raises:
        InputError: A side cannot be read or reached, and nothing was judged.
    """
    if not all(isinstance(side, str | os.PathLike) for side in (reference, candidate)):
        raise InputError('a side is neither a path nor a URL.\nSave a tokenizer first, or give it as "hf:MODEL".')
    return Report(_native.chat(os.fspath(reference), os.fspath(candidate), Host()))
