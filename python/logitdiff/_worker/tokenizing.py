"""Tokenizers for `chat`: a folder's tokenizer.json as it is, as transformers loads it, or with a change."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from .._errors import Declined
from .._protocol import Decode, Encode, Tokenizer


def encode(request: Encode) -> list[int]:
    with _declining():
        encoded = _load(request.tokenizer).encode(request.text, add_special_tokens=False)
    return list(encoded if request.tokenizer.by_transformers else encoded.ids)


def decode(request: Decode) -> str:
    with _declining():
        return str(_load(request.tokenizer).decode(request.ids, skip_special_tokens=False))


@contextmanager
def _declining() -> Iterator[None]:
    try:
        yield
    except (Declined, ModuleNotFoundError):
        raise
    except Exception as error:
        raise Declined(f"its tokenizer says {str(error).strip()[:200]!r}") from error


def _load(tokenizer: Tokenizer) -> Any:
    if not tokenizer.by_transformers:
        return _from_file(tokenizer.folder, tuple(tokenizer.splitter), tokenizer.skips_normal_forms)
    loaded = _by_transformers(tokenizer.folder)
    if loaded is None:
        raise Declined("transformers cannot load its tokenizer")
    return loaded


@cache
def _by_transformers(folder: str) -> Any:
    """A failure is kept too, since each try may take seconds."""
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception:
        return None


@cache
def _from_file(folder: str, splitter: tuple[str, ...], skips_normal_forms: bool) -> Any:
    import tokenizers
    from tokenizers import pre_tokenizers

    fields = json.loads((Path(folder) / "tokenizer.json").read_bytes())
    if skips_normal_forms:
        fields["normalizer"] = _without_normal_forms(fields["normalizer"])
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(fields))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if splitter:
        cuts = [pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated") for pattern in splitter]
        as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*cuts, as_bytes])
    return tokenizer


def _without_normal_forms(normalizer: dict[str, Any]) -> dict[str, Any]:
    steps = normalizer.get("normalizers", [normalizer])
    return {"type": "Sequence", "normalizers": [step for step in steps if not step["type"].startswith("NF")]}
