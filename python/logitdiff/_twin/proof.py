"""Makes each mistake in a twin, and has the judge say whether it shows."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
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
from .._settings.family import Family
from .._settings.keys import Settings
from .._settings.mistakes import TIE, SettingMistake, mistakes_in
from .._sources import to_run
from .vocabulary import JUDGED_LOGITS

Shows = Literal["bf16", "fp32", "never"]
# The logits of each prompt.
_Run = list[Tensor]


@dataclass
class Proof:
    # The judge's verdict on the twin in bf16, with no baseline to excuse its noise.
    correct_run: str
    outcomes: list[tuple[SettingMistake, Shows]] = field(default_factory=list)
    # The settings that transformers never looks at as it builds and runs this model.
    unread: list[str] = field(default_factory=list)
    # Those whose mistake gives a model that cannot take the weights or cannot run, so a port would notice by itself.
    fatal: list[str] = field(default_factory=list)


def prove(family: Family, settings: Settings, folder: Path, prompts: list[list[int]]) -> Proof:
    """The twin is loaded from its files, as a user loads it."""

    def run(config: Any, precision: str, *, ties_head: bool = False) -> _Run:
        return _logits(_load(family, folder, config, precision, ties_head), precision, prompts)

    config = family.config(settings)
    text_config = config.get_text_config(decoder=True)
    with _noting_reads(type(text_config)) as read:
        reference = run(config, "fp32")
    baseline = run(config, "bf16")
    if not all(logits.isfinite().all() for logits in [*reference, *baseline]):
        raise refusal("its twin gives logits that are not finite", "Please report this, with its config.json.")

    proof = Proof(correct_run=_verdict("bf16", reference, baseline))
    defaults = {entry.name: entry.default for entry in dataclasses.fields(text_config)}
    mistakes = list(mistakes_in(settings, family.text, defaults))
    tokens = sum(map(len, prompts))
    with progress("making mistakes", len(mistakes) * tokens) as advance:
        for mistake in mistakes:
            advance(tokens)
            ties_head = mistake.place[-1] == TIE and mistake.value
            try:
                mistaken = family.config(mistake.made_in(settings))
                in_bf16 = run(mistaken, "bf16", ties_head=ties_head)
            except Exception:
                proof.fatal.append(mistake.setting)
                continue
            if all(map(torch.equal, in_bf16, baseline)) and not read & _changed(config, mistaken):
                proof.unread.append(mistake.setting)
            elif _verdict("bf16", reference, in_bf16, baseline) == "diverged":
                proof.outcomes.append((mistake, "bf16"))
            elif _verdict("fp32", reference, run(mistaken, "fp32", ties_head=ties_head)) == "diverged":
                proof.outcomes.append((mistake, "fp32"))
            else:
                proof.outcomes.append((mistake, "never"))
    return proof


def _load(family: Family, folder: Path, config: Any, precision: str, ties_head: bool) -> Any:
    model, loading = family.model_class.from_pretrained(
        folder,
        config=config,
        dtype=dtype_of(precision, None),
        # The fused kernels leave out some features, such as a cap on the scores.
        attn_implementation="eager",
        output_loading_info=True,
    )
    if missing := loading["missing_keys"]:
        raise ValueError(f"the checkpoint lacks {min(missing)}")
    head = model.get_output_embeddings()
    if isinstance(head, nn.Linear):
        # transformers declines to tie two matrices that differ, but a port would not.
        weight = model.get_input_embeddings().weight if ties_head else head.weight
        head.weight = nn.Parameter(weight[: min(head.out_features, JUDGED_LOGITS)])
        head.bias = None if head.bias is None else nn.Parameter(head.bias[:JUDGED_LOGITS])
    return model


def _logits(model: Any, precision: str, prompts: list[list[int]]) -> _Run:
    executor = Executor(model, dtype_of(precision, None))
    with executor.evaluating(), executor.computing_in(precision):
        outputs = [executor.call(torch.tensor([prompt]), use_cache=False) for prompt in prompts]
    return [output.logits[0, :, :JUDGED_LOGITS] for output in outputs]


def _verdict(precision: str, reference: _Run, candidate: _Run, baseline: _Run | None = None) -> str:
    sides = {"reference": reference, "candidate": candidate, "baseline": baseline}
    runs = [to_run(side, name, {}) for name, side in sides.items() if side]
    options = json.dumps({"precision": precision})
    return Report(_native.conclude([bytes(_native.measure(runs, options, None))], options, None)).verdict


def _changed(config: Any, mistaken: Any) -> set[str]:
    """The attributes in which the two differ, once their class has derived what it derives."""
    right, wrong = (vars(each.get_text_config(decoder=True)) for each in (config, mistaken))
    return {name for name in right.keys() | wrong.keys() if right.get(name) != wrong.get(name)}


@contextmanager
def _noting_reads(config_class: Any) -> Iterator[set[str]]:
    """Yields the names of the attributes that are read from configurations of that class meanwhile."""
    names: set[str] = set()
    plain = config_class.__getattribute__

    def noting(config: Any, name: str) -> Any:
        names.add(config_class.attribute_map.get(name, name))
        return plain(config, name)

    with patch.object(config_class, "__getattribute__", noting):
        yield names
