"""Makes each mistake in a twin, and has the judge say whether it shows."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from unittest.mock import patch

import torch
from torch import Tensor, nn

from .. import _native
from .._errors import refusal
from .._executor.executor import Executor, dtype_of
from .._record.progress import progress
from .._report import Report
from .._sources import to_run
from .family import Family
from .keys import Settings
from .mistakes import SettingMistake, mistakes_in

# Each row of the head is as random as any other, so a few thousand tell what all would.
_MOST_LOGITS = 2048

Shows = Literal["bf16", "fp32", "never"]


@dataclass
class Proof:
    # The judge's verdict on the twin in bf16, with no baseline to excuse its noise.
    correct_run: str
    outcomes: list[tuple[SettingMistake, Shows]]
    # The settings that transformers' code for this model never looks at.
    unread: list[str]


class _DoesNotFit(Exception):
    """The mistaken model cannot take the weights or cannot run, so no port would get as far as logits."""


def prove(family: Family, settings: Settings, folder: Path, prompts: list[list[int]]) -> Proof:
    """The twin is loaded from its files, as a user loads it."""
    runner, config = _Runner(family, folder, prompts), family.config(settings)
    with _noting_reads(type(config.get_text_config(decoder=True))) as read:
        reference = runner.logits(settings, "fp32")
    baseline = runner.logits(settings, "bf16")
    if not all(logits.isfinite().all() for logits in [*reference, *baseline]):
        raise refusal("its twin gives logits that are not finite", "Please report this, with its config.json.")

    proof = Proof(_verdict([reference, baseline], "bf16"), [], [])
    mistakes = list(mistakes_in(settings, family.text, _defaults(at_text := config.get_text_config(decoder=True))))
    with progress("making mistakes", len(mistakes)) as advance:
        for mistake in mistakes:
            mistaken = mistake.made_in(settings)
            try:
                shows = _shows(runner, mistaken, reference, baseline)
                if shows == "never" and not read & _changed(at_text, family.config(mistaken)):
                    proof.unread.append(mistake.setting)
                else:
                    proof.outcomes.append((mistake, shows))
            except _DoesNotFit:
                pass
            advance(1)
    return proof


def _shows(runner: _Runner, mistaken: Settings, reference: list[Tensor], baseline: list[Tensor]) -> Shows:
    if _verdict([reference, runner.logits(mistaken, "bf16"), baseline], "bf16") == "diverged":
        return "bf16"
    return "fp32" if _verdict([reference, runner.logits(mistaken, "fp32")], "fp32") == "diverged" else "never"


def _verdict(sides: list[list[Tensor]], precision: str) -> str:
    """The sides are the reference, the candidate and any baseline."""
    runs = [to_run(side, name, {}) for side, name in zip(sides, ("reference", "candidate", "baseline"), strict=False)]
    options = json.dumps({"precision": precision})
    return Report(_native.conclude([bytes(_native.measure(runs, options, None))], options, None)).verdict


class _Runner:
    def __init__(self, family: Family, folder: Path, prompts: list[list[int]]) -> None:
        self._family, self._folder, self._prompts = family, folder, prompts
        self._has_run = False

    def logits(self, settings: Settings, precision: str) -> list[Tensor]:
        try:
            executor = Executor(self._load(settings, precision), dtype_of(precision, None))
            with executor.evaluating(), executor.computing_in(precision):
                outputs = [executor.call(torch.tensor([prompt]), use_cache=False) for prompt in self._prompts]
        except Exception as error:
            if self._has_run:
                raise _DoesNotFit from error
            raise
        self._has_run = precision == "bf16" or self._has_run
        return [output.logits[0, :, :_MOST_LOGITS] for output in outputs]

    def _load(self, settings: Settings, precision: str) -> Any:
        model, loading = self._family.model_class.from_pretrained(
            self._folder,
            config=self._family.config(settings),
            dtype=dtype_of(precision, None),
            # The fused kernels leave out some features, such as a cap on the scores.
            attn_implementation="eager",
            output_loading_info=True,
        )
        if missing := loading["missing_keys"]:
            raise ValueError(f"transformers does not find {min(missing)} in what it saved")
        head = model.get_output_embeddings()
        if isinstance(head, nn.Linear):
            # transformers declines to tie two matrices that differ, but a port would not.
            weight = model.get_input_embeddings().weight if settings.get("tie_word_embeddings") else head.weight
            head.weight = nn.Parameter(weight[:_MOST_LOGITS])
            head.bias = None if head.bias is None else nn.Parameter(head.bias[:_MOST_LOGITS])
        return model


def _defaults(config: Any) -> Settings:
    return {field.name: field.default for field in dataclasses.fields(config)}


def _changed(text_config: Any, mistaken: Any) -> set[str]:
    """The attributes in which the two differ, once their class has derived what it derives."""
    right, wrong = vars(text_config), vars(mistaken.get_text_config(decoder=True))
    return {name for name in right.keys() | wrong.keys() if right.get(name) != wrong.get(name)}


@contextmanager
def _noting_reads(config_class: Any) -> Iterator[set[str]]:
    """Yields the names of the attributes that the model's code reads from configurations of that class."""
    names: set[str] = set()
    plain = config_class.__getattribute__

    def noting(config: Any, name: str) -> Any:
        if "modeling" in sys._getframe(1).f_code.co_filename:
            names.add(config_class.attribute_map.get(name, name))
        return plain(config, name)

    with patch.object(config_class, "__getattribute__", noting):
        yield names
