"""Keeps results on disk under a hash of all that decides them. It imports neither torch nor transformers.

An entry appears by a rename and is never written to again, so processes need no lock. Whatever goes wrong with the
cache only makes it miss.
"""

from __future__ import annotations

import hashlib
import json
import os
import platform
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .._protocol import Model, Score, Tokenize
from . import hub

# The command's `cache --clear` removes the files with this ending.
_ENDING = ".logitdiff-run"
# People who port a model edit these where they are installed, so their files count and not only their versions.
_EDITED_PACKAGES = ("transformers", "peft", "logitdiff")
# Variables that choose a device, a kernel or an order of summation.
_SETTINGS = ("CUDA_", "CUBLAS_", "NVIDIA_", "TORCH_", "PYTORCH_", "ATEN_", "MKL_", "ONEDNN_", "DNNL_", "OMP_NUM_")


@dataclass(frozen=True)
class Entry:
    """The place of one request's result: a run, or else a small fact such as its tokens."""

    folder: Path
    key: str
    most_bytes: int

    @classmethod
    def of(cls, request: Score | Tokenize, machine: Machine) -> Entry | None:
        # A repository's own code may import code from anywhere.
        if not request.cache or request.model.trust_remote_code:
            return None
        try:
            facts = json.dumps(_all_that_decides(request, machine), sort_keys=True, default=vars)
        except (OSError, ValueError):
            return None
        return cls(Path(request.cache.folder), hashlib.sha256(facts.encode()).hexdigest(), request.cache.most_bytes)

    def path(self, kind: str = "run") -> Path:
        return self.folder / f"{self.key}-{kind}{_ENDING}"

    def restore_run(self, output: str) -> bool:
        """The caller opens the run, and asks for it again if it is damaged."""
        try:
            _link_or_copy(self.path(), Path(output))
        except OSError:
            return False
        _mark_as_used(self.path())
        return True

    def store_run(self, output: str) -> None:
        with suppress(OSError), self._storing("run", Path(output).stat().st_size) as unfinished:
            _link_or_copy(Path(output), unfinished)

    def read_fact(self, kind: str) -> Any:
        try:
            fact = json.loads(self.path(kind).read_bytes())
        except (OSError, ValueError):
            return None
        _mark_as_used(self.path(kind))
        return fact

    def store_fact(self, kind: str, fact: Any) -> None:
        contents = json.dumps(fact).encode()
        with suppress(OSError), self._storing(kind, len(contents)) as unfinished:
            unfinished.write_bytes(contents)

    @contextmanager
    def _storing(self, kind: str, size: int) -> Iterator[Path]:
        if size > self.most_bytes:
            raise OSError("it is larger than the whole cache")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._shrink_to(self.most_bytes - size)
        unfinished = self.folder / f"unfinished-{uuid.uuid4().hex}{_ENDING}"
        try:
            yield unfinished
            unfinished.replace(self.path(kind))
        finally:
            unfinished.unlink(missing_ok=True)

    def _shrink_to(self, room: int) -> None:
        """Keeps the entries that were used last."""
        entries = []
        for path in self.folder.glob(f"*{_ENDING}"):
            with suppress(FileNotFoundError):
                entries.append((path.stat(), path))
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            room -= status.st_size
            if room < 0:
                path.unlink(missing_ok=True)


class Machine:
    """What decides a result besides the request. Each part is looked up once for a command."""

    def __init__(self) -> None:
        self._commits: dict[tuple[str, str | None], str | None] = {}

    @cached_property
    def software(self) -> str:
        """Any package may bring a kernel that transformers then uses, so all versions count."""
        # The folder of an installed package's metadata has the version in its name.
        folders = [folder for folder in map(Path, sys.path) if not _is_inside_a_package(folder)]
        versions = sorted(str(path) for folder in folders for path in folder.glob("*.*-info"))
        specs = filter(None, map(find_spec, _EDITED_PACKAGES))
        files = [files_in(Path(spec.origin or "").parent) for spec in specs]
        settings = sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
        facts = json.dumps([platform.node(), platform.python_version(), versions, files, settings])
        return hashlib.sha256(facts.encode()).hexdigest()

    def version_of(self, name: str, settings_file: str, revision: str | None) -> Any:
        """Of a model or an adapter: its files if it is a folder, and otherwise its commit on the hub."""
        if Path(name).is_dir():
            return files_in(Path(name))
        if (name, revision) not in self._commits:
            self._commits[name, revision] = hub.commit_of(name, settings_file, revision, ask_the_hub=True)
        if self._commits[name, revision] is None:
            raise FileNotFoundError(name)
        return self._commits[name, revision]


def _is_inside_a_package(folder: Path) -> bool:
    """setuptools and Ray put their own copies of libraries on the path when imported. Their versions cover those."""
    return any(parent.name in ("site-packages", "dist-packages") for parent in folder.parents)


def _all_that_decides(request: Score | Tokenize, machine: Machine) -> dict[str, Any]:
    # Not `asdict`, which would copy every token.
    facts: dict[str, Any] = vars(request) | {"cache": None, "model": _model_facts(request.model, machine)}
    if isinstance(request, Score):
        # These paths are new for each comparison.
        facts |= {"file": None, "replace_cached": None, "next": None, "progress": None}
        if request.inputs.tensors_file:
            digest = hashlib.sha256(Path(request.inputs.tensors_file).read_bytes()).hexdigest()
            facts["inputs"] = replace(request.inputs, tensors_file=digest)
    return facts | {"software": machine.software}


def _model_facts(model: Model, machine: Machine) -> dict[str, Any]:
    return asdict(model) | {
        "memory": None,
        "weights": model.weights and [_stamp(os.path.abspath(file)) for file in model.weights.origins],
        "model's files": machine.version_of(model.name, "config.json", model.revision),
        "adapter's files": model.adapter and machine.version_of(model.adapter, "adapter_config.json", None),
    }


def files_in(folder: Path) -> list[Any]:
    stamps = []
    for parent, folders, names in os.walk(folder.absolute()):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        stamps += [_stamp(os.path.join(parent, name)) for name in sorted(names)]
    if not stamps:
        raise FileNotFoundError(folder)
    return stamps


def _stamp(path: str) -> list[Any]:
    # A copy can keep the time of the last write, but not that of the last change.
    status = os.stat(path)
    return [path, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _mark_as_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        with source.open("rb") as original, target.open("wb") as copy:
            shutil.copyfileobj(original, copy, 1 << 20)
            os.fsync(copy.fileno())
