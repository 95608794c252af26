"""Reads prompts: the built-in ones or a user's file.

A file is a JSON array, JSON Lines, or plain text with a prompt on each line. In JSON a prompt is a string, a list of
token ids, or an object with `tokens`, `input_ids`, `prompt` or `text`.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .._errors import InputError

Prompt = str | list[int]

BUILT_IN = Path(__file__).parent.parent / "_prompts.json"
_KEYS = ("tokens", "input_ids", "prompt", "text")
_LAYOUTS = 'Give a prompt on each line of a text file, or JSON: strings, lists of ids or {"prompt": ...} objects.'


def read_prompts(path: Path) -> list[Prompt]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.\nCheck the path given to --prompts.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8.\nSave the prompts as UTF-8 text.") from error
    prompts = [_prompt(entry, f"{path}: {place}") for place, entry in _entries(path, text)]
    if not prompts:
        raise InputError(f"{path}: the file holds no prompt.\n{_LAYOUTS}")
    return prompts


def _entries(path: Path, text: str) -> list[tuple[str, Any]]:
    lines = [(f"line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    try:
        whole = json.loads(text)
    except json.JSONDecodeError:
        whole = None
    if isinstance(whole, dict) or _is_ids(whole):
        return [("prompt 0", whole)]
    if isinstance(whole, list):
        return [(f"prompt {index}", entry) for index, entry in enumerate(whole)]
    if path.suffix.lower() not in (".json", ".jsonl", ".ndjson") and not text.lstrip().startswith('{"'):
        return lines
    return [(place, _parse_line(line, f"{path}: {place}")) for place, line in lines]


def _parse_line(line: str, place: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(f"{place}: not valid JSON ({error.msg}).\n{_LAYOUTS}") from error


def _is_ids(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is int for item in value)


def _prompt(entry: Any, place: str) -> Prompt:
    values: list[Any] = [entry.get(key) for key in _KEYS] if isinstance(entry, dict) else [entry]
    for value in values:
        if isinstance(value, str) and value:
            return value
        if _is_ids(value):
            return list(value)
    raise InputError(f"{place}: this is neither text nor token ids.\n{_LAYOUTS}")
