"""Reads and writes a model's files of settings."""

from __future__ import annotations

import json
from pathlib import Path

from .._errors import refusal
from .._settings.keys import Settings


def read_settings(file: Path) -> Settings:
    try:
        settings = json.loads(file.read_text(encoding="utf-8"))
    except (OSError, ValueError, RecursionError) as error:
        raise refusal(f"its {file.name} cannot be read: {error}", "Mend the file, or fetch it again.") from error
    if not isinstance(settings, dict):
        raise refusal(f"its {file.name} holds no JSON object", "Mend the file, or fetch it again.")
    return settings


def write_settings(file: Path, settings: Settings) -> None:
    file.write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
