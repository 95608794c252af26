"""Makes each mistake in a twin, and has the judge say whether it shows."""

from __future__ import annotations

import dataclasses
import json
import re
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
from .keys import Settings, at
from .mistakes import SettingMistake, mistakes_in
from .vocabulary import JUDGED_LOGITS

Shows = Literal["bf16", "fp32", "never"]


@dataclass
class Proof:
    # The judge's verdict on the twin in bf16, with no baseline to excuse its noise.
    correct_run: str
    outcomes: list[tuple[SettingMistake, Shows]]
    # The settings that transformers' code for this model never looks at.
    unread: list[str]


def prove(family: Family, settings: Settings, folder: Path, prompts: list[list[int]]) -> Proof:
    """The twin is loaded from its files, as a user loads it."""
    runner = _Runner(family, settings, folder, prompts)
    text_config = family.config(settings).get_text_config(decoder=True)
    with _noting_reads(type(text_config)) as read:
        reference = runner.logits(settings, "fp32")
    baseline = runner.logits(settings, "bf16")
    if not all(logits.isfinite().all() for logits in [*reference, *baseline]):
        raise refusal("its twin gives logits that are not finite", "Please report this, with its config.json.")

    proof = Proof(_verdict([reference, baseline], "bf16"), [], [])
    mistakes = list(mistakes_in(settings, family.text, _defaults(text_config)))
    with progress("making mistakes", len(mistakes)) as advance:
        for mistake in mistakes:
            advance(1)
            mistaken = mistake.made_in(settings)
            try:
                in_bf16 = runner.logits(mistaken, "bf16")
            except Exception:
                # The weights do not fit such a model, or it cannot run. No port would get as far as logits.
                continue
            is_unchanged = all(map(torch.equal, in_bf16, baseline))
            if is_unchanged and not read & _changed(text_config, family.config(mistaken)):
                proof.unread.append(mistake.setting)
            elif _verdict([reference, in_bf16, baseline], "bf16") == "diverged":
                proof.outcomes.append((mistake, "bf16"))
            else:
                shows_in_fp32 = _verdict([reference, runner.logits(mistaken, "fp32")], "fp32") == "diverged"
                proof.outcomes.append((mistake, "fp32" if shows_in_fp32 else "never"))
    return proof


def _verdict(sides: list[list[Tensor]], precision: str) -> str:
    """The sides are the reference, the candidate and any baseline."""
    runs = [to_run(side, name, {}) for side, name in zip(sides, ("reference", "candidate", "baseline"), strict=False)]
    options = json.dumps({"precision": precision})
    return Report(_native.conclude([bytes(_native.measure(runs, options, None))], options, None)).verdict


class _Runner:
    def __init__(self, family: Family, settings: Settings, folder: Path, prompts: list[list[int]]) -> None:
        self._family, self._folder, self._prompts = family, folder, prompts
        self._ties = self._ties_in(settings)

    def logits(self, settings: Settings, precision: str) -> list[Tensor]:
        executor = Executor(self._load(settings, precision), dtype_of(precision, None))
        with executor.evaluating(), executor.computing_in(precision):
            outputs = [executor.call(torch.tensor([prompt]), use_cache=False) for prompt in self._prompts]
        return [output.logits[0, :, :JUDGED_LOGITS] for output in outputs]

    def _ties_in(self, settings: Settings) -> int:
        return sum(bool(part.get("tie_word_embeddings")) for part in (settings, at(settings, self._family.text)))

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
            is_tied_by_mistake = self._ties_in(settings) > self._ties
            weight = model.get_input_embeddings().weight if is_tied_by_mistake else head.weight
            head.weight = nn.Parameter(weight[: min(head.out_features, JUDGED_LOGITS)])
            head.bias = None if head.bias is None else nn.Parameter(head.bias[:JUDGED_LOGITS])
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
        # What the class itself derives from a setting shows in its other attributes.
        if not re.search("configuration_|rope_params|dataclass|copy", _caller()):
            names.add(config_class.attribute_map.get(name, name))
        return plain(config, name)

    with patch.object(config_class, "__getattribute__", noting):
        yield names


def _caller() -> str:
    """The file and the function that called the caller."""
    code = sys._getframe(2).f_code
    return f"{Path(code.co_filename).name} {code.co_name}"
