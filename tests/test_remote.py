"""Remote paths, on fsspec's store in memory."""

from __future__ import annotations

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import logitdiff
from support import random_logits, with_noise

REFERENCE = random_logits(3, 30, 3001)
CORRECT, BASELINE = with_noise(REFERENCE, 1), with_noise(REFERENCE, 2)


@pytest.fixture(autouse=True)
def store():
    logitdiff.save("memory://bucket/reference", REFERENCE)
    yield fsspec.filesystem("memory")
    fsspec.filesystem("memory").rm("/bucket", recursive=True)


def test_a_remote_run_gives_the_same_figures_in_few_requests(monkeypatch):
    requests, cat_file = [], MemoryFileSystem.cat_file
    monkeypatch.setattr(MemoryFileSystem, "cat_file", lambda *a, **k: requests.append(k) or cat_file(*a, **k))
    remote = logitdiff.compare("memory://bucket/reference#logits", CORRECT, baseline=BASELINE)
    assert remote.metrics == logitdiff.compare(REFERENCE, CORRECT, baseline=BASELINE).metrics
    assert 0 < len(requests) < remote.metrics["positions"] / 2


def test_a_golden_is_written_and_read_remotely():
    logitdiff.pack("memory://bucket/golden", "memory://bucket/reference", baseline=BASELINE, precision="bf16")
    assert logitdiff.compare("memory://bucket/golden", CORRECT).verdict == "noise"


@pytest.mark.parametrize(
    ("path", "message"),
    [("memory://bucket/other", "no such file"), ("memory://bucket", "a folder"), ("abacus://a", "not known")],
)
def test_bad_paths(path, message):
    with pytest.raises(logitdiff.InputError, match=f"{path}: .*{message}"):
        logitdiff.compare(path, CORRECT)


def drop_the_connection(_data):
    raise ConnectionResetError("the store hung up")


@pytest.mark.parametrize(("fault", "message"), [(drop_the_connection, "hung up"), (lambda data: data[:-1], "shrank")])
def test_a_store_that_fails_midway(fault, message, monkeypatch):
    cat_file = MemoryFileSystem.cat_file

    def failing(self, path, start, end):
        data = cat_file(self, path, start, end)
        return fault(data) if start else data

    monkeypatch.setattr(MemoryFileSystem, "cat_file", failing)
    with pytest.raises(logitdiff.InputError, match=f"memory://bucket/reference: .*{message}"):
        logitdiff.compare("memory://bucket/reference", CORRECT)
