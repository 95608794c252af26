"""The departures that were confirmed in an engine's source, each with its remedy. docs/reference/hunt.md has their causes."""

from __future__ import annotations

from dataclasses import dataclass

from remedies import Edit, Remedy


@dataclass(frozen=True)
class Departure:
    name: str
    engine: str
    families: tuple[str, ...]
    remedy: Remedy


DEPARTURES: list[Departure] = []
