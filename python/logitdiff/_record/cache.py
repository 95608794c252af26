"""Keeps recordings on disk under a hash of all that decides them. It imports neither torch nor transformers.

An entry appears by a rename and is never written to again, so processes need no lock. Whatever goes wrong with the
cache only makes it miss.
"""

from __future__ import annotations

import hashlib
import json
import os
import platform
import shutil
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .. import _native
from .._errors import InputError
from .job import Job

# The command's `cache --clear` removes the files with this ending.
_ENDING = ".logitdiff-run"
# People who port a model edit these where they are installed, so their files count and not only their versions.
_EDITED_PACKAGES = ("transformers", "peft", "logitdiff")
# Variables that choose a device, a kernel or an order of summation.
_SETTINGS = ("CUDA_", "CUBLAS_", "NVIDIA_", "TORCH_", "PYTORCH_", "ATEN_", "MKL_", "ONEDNN_", "DNNL_", "OMP_NUM_")


@dataclass(frozen=True)
class Entry:
    path: Path
    most_bytes: int

    @classmethod
    def of(cls, job: Job) -> Entry | None:
        # A repository's own code may import code from anywhere.
        if not job.cache or job.trust_remote_code:
            return None
        try:
            facts = json.dumps(_all_that_decides(job), sort_keys=True)
        except (OSError, ValueError):
            return None
        name = hashlib.sha256(facts.encode()).hexdigest() + _ENDING
        return cls(Path(job.cache["folder"], name), job.cache["most_bytes"])

    def restore(self, output: str) -> bool:
        try:
            _link_or_copy(self.path, Path(output))
            # An empty entry says that there is no baseline. Any other must still be a run.
            if Path(output).stat().st_size:
                _native.Run.open(output)
        except (OSError, InputError):
            return False
        with suppress(OSError):
            self.path.touch()
        return True

    def store(self, output: str) -> None:
        unfinished = self.path.with_name(f"unfinished-{uuid.uuid4().hex}{_ENDING}")
        with suppress(OSError):
            if (size := Path(output).stat().st_size) > self.most_bytes:
                return
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._shrink_to(self.most_bytes - size)
            try:
                _link_or_copy(Path(output), unfinished)
                unfinished.replace(self.path)
            finally:
                unfinished.unlink(missing_ok=True)

    def _shrink_to(self, room: int) -> None:
        """Keeps the entries that were used last."""
        entries = []
        for path in self.path.parent.glob(f"*{_ENDING}"):
            with suppress(FileNotFoundError):
                entries.append((path.stat(), path))
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            room -= status.st_size
            if room < 0:
                path.unlink(missing_ok=True)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        with source.open("rb") as original, target.open("wb") as copy:
            shutil.copyfileobj(original, copy, 1 << 20)
            os.fsync(copy.fileno())


def _all_that_decides(job: Job) -> dict[str, Any]:
    # The paths that are replaced here are new for each comparison.
    return asdict(job) | {
        "output": None,
        "cache": None,
        "inputs": job.inputs and hashlib.sha256(Path(job.inputs).read_bytes()).hexdigest(),
        "weights": job.weights and _checkpoint(job.checkpoint or job.weights),
        "model's files": _version_of(job.model, "config.json", job.revision),
        "adapter's files": job.adapter and _version_of(job.adapter, "adapter_config.json", None),
        "machine": _machine(),
    }


def _checkpoint(source: str) -> Any:
    """A file may be one shard of several, which lie beside it."""
    path = Path(source)
    if not path.is_file():
        return files_in(path)
    return [_stamp(file) for file in sorted(path.parent.iterdir()) if file.suffix in (path.suffix, ".json")]


def _version_of(name: str, settings: str, revision: str | None) -> Any:
    return files_in(Path(name)) if Path(name).is_dir() else _commit(name, settings, revision)


@cache
def _commit(name: str, settings: str, revision: str | None) -> str:
    """It asks the hub as transformers will, and so notices a branch that has moved."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, settings, revision=revision)).parent.name
    except Exception as error:
        raise OSError from error


def files_in(folder: Path) -> list[Any]:
    stamps = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        stamps += [_stamp(Path(parent, name)) for name in sorted(names)]
    if not stamps:
        raise FileNotFoundError(folder)
    return stamps


def _stamp(path: Path) -> list[Any]:
    # A copy can keep the time of the last write, but not that of the last change.
    status = path.stat()
    return [str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@cache
def _machine() -> str:
    """Any package may bring a kernel that transformers then uses, so all versions count."""
    versions = sorted(f"{package.name} {package.version}" for package in metadata.distributions())
    specs = filter(None, map(find_spec, _EDITED_PACKAGES))
    files = [files_in(Path(spec.origin or "").parent) for spec in specs]
    settings = sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
    return json.dumps([platform.node(), platform.python_version(), versions, files, settings])
