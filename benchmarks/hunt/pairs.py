"""Takes one pair of engine and family through its steps, and keeps what each has found."""

from __future__ import annotations

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import llama_runs
import mlx_runs
from departures import DEPARTURES
from isolation import StepFailed, isolated
from originals import make_twin
from remedies import Remedy, change_settings, combined, make_edits
from spelling import as_published

import logitdiff

Outcome = dict[str, Any]
PASSES = ("identical", "noise")


@dataclass(frozen=True)
class Pair:
    engine: str
    # A family, or a folder with a config.json.
    original: str
    results: Path
    # Whether the engine gets config.json as transformers has saved it, without the older spellings.
    is_as_saved: bool = False

    @property
    def family(self) -> str:
        return Path(self.original).name

    @property
    def twin(self) -> Path:
        return self.results / self.family / "twin"

    @property
    def folder(self) -> Path:
        return self.results / self.family / (f"{self.engine}-as-saved" if self.is_as_saved else self.engine)


def hunt(pair: Pair, release: str, budget: float) -> Outcome:
    """Does only the steps that the pair's outcome.json lacks. Another release of the engine starts afresh."""
    file, log = pair.folder / "outcome.json", pair.folder / "log"
    outcome = json.loads(file.read_text()) if file.exists() else {}
    if outcome.get("release") != release:
        shutil.rmtree(pair.folder, ignore_errors=True)
        pair.folder.mkdir(parents=True)
        outcome = {"engine": pair.engine, "release": release, "family": pair.family} | _first_run(pair, log)
        file.write_text(json.dumps(outcome, indent=2))
    if not is_alarm(outcome):
        return outcome

    known = [each for each in DEPARTURES[pair.engine] if pair.family in each.families]
    remedy = combined(each.remedy for each in known)
    if known and outcome.get("remedy") != repr(remedy):
        outcome |= {"departures": [each.name for each in known], "remedy": repr(remedy)}
        outcome["remedied"] = _or_failure(log, _run_remedied, pair, remedy)
    if budget and "diagnosis" not in outcome:
        outcome["diagnosis"] = _or_failure(log, _diagnose, pair, failed_runs(outcome)[0]["file"], budget)
    file.write_text(json.dumps(outcome, indent=2))
    return outcome


def failed_runs(outcome: Outcome) -> list[dict[str, str]]:
    return [run for run in outcome.get("runs", []) if run["verdict"] not in PASSES]


def is_alarm(outcome: Outcome) -> bool:
    return bool(failed_runs(outcome))


def is_confirmed(outcome: Outcome) -> bool:
    remedied = outcome.get("remedied", {})
    return "runs" in remedied and not is_alarm(remedied)


def _first_run(pair: Pair, log: Path) -> Outcome:
    if not pair.twin.exists():
        try:
            isolated(log, make_twin, pair.original, pair.twin)
        except StepFailed as error:
            return {"failure": str(error), "has_twin": False}
    return _or_failure(log, _run_and_judge, pair, pair.folder, Remedy())


def _or_failure(log: Path, *step: Any) -> Outcome:
    try:
        return isolated(log, *step)
    except StepFailed as error:
        return {"failure": str(error)}


def _run_remedied(pair: Pair, remedy: Remedy) -> Outcome:
    folder = pair.folder / "remedied"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    make_edits(remedy.edits)
    return _run_and_judge(pair, folder, remedy)


def _run_and_judge(pair: Pair, folder: Path, remedy: Remedy) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        settings = json.loads((pair.twin / "config.json").read_text())
        checkpoint = _copy(
            pair.twin, Path(scratch, "checkpoint"), settings if pair.is_as_saved else as_published(pair.twin)
        )
        if pair.engine == "mlx-lm":
            files = mlx_runs.run(checkpoint, folder)
        else:
            files = llama_runs.run(checkpoint, folder, pair.results, has_fp32_gelu=remedy.has_fp32_gelu)
        change_settings(settings, remedy.settings)
        reference = _copy(pair.twin, Path(scratch, "reference"), settings)
        runs = []
        for path, file in files.items():
            report = logitdiff.compare(f"hf:{reference}", file, precision="fp32")
            file.with_suffix(".txt").write_text(str(report))
            runs.append({"path": path, "file": file.name, "verdict": report.verdict, "summary": report.summary})
    return {"runs": runs}


def _copy(twin: Path, folder: Path, settings: dict[str, Any]) -> Path:
    shutil.copytree(twin, folder)
    (folder / "config.json").write_text(json.dumps(settings, indent=2))
    return folder


def _diagnose(pair: Pair, file: str, budget: float) -> Outcome:
    report = logitdiff.diagnose(f"hf:{pair.twin}", pair.folder / file, precision="fp32", budget=budget)
    (pair.folder / "diagnosis.txt").write_text(str(report))
    return {"summary": report.summary, **(report.diagnosis or {})}
