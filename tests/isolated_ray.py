"""Tests that start Ray. test_ray.py runs them in a network namespace of their own."""

from __future__ import annotations

import fcntl
import json
import os
import signal
import socket
import struct
from pathlib import Path

import numpy as np
import pytest

import logitdiff
from support import ROOT, examples_in, random_logits, with_noise

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
SIDES = ("reference", "candidate", "baseline")


@pytest.fixture(scope="module")
def ray():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray must not see a network"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    search_path = filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")])
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "PYTHONPATH": os.pathsep.join(search_path)}
    import ray

    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20, _node_ip_address="127.0.0.1")
    yield ray
    ray.shutdown()


def write_shards(folder: Path, *, broken: bool) -> dict[str, list[Path]]:
    shards = {side: [folder / f"{side}-{index}.safetensors" for index in range(4)] for side in SIDES}
    for index in range(4):
        reference = random_logits(1 + index % 2, 40 + 8 * index, 400, seed=index)
        candidate = with_noise(reference, 10 + index)
        if broken:
            candidate[:, 32:] = with_noise(candidate[:, 32:], 30 + index, size=0.5)
        ids = np.random.default_rng(index).integers(0, 400, reference.shape[:2])
        for side, logits in zip(SIDES, (reference, candidate, with_noise(reference, 20 + index)), strict=True):
            logitdiff.save(shards[side][index], logits, input_ids=ids)
    return shards


def without_names(report: logitdiff.Report) -> dict:
    fields = json.loads(report.to_json())
    return {key: value for key, value in fields.items() if key not in ("reference", "candidate", "baselines")}


@pytest.mark.parametrize("broken", [False, True])
def test_the_same_report(broken, ray, tmp_path):
    shards = write_shards(tmp_path, broken=broken)
    report = logitdiff.compare_shards(**shards)
    assert report.verdict == ("diverged" if broken else "noise")
    assert without_names(report) == without_names(logitdiff.compare(**shards))


class DeadlyShard:
    """Kills the first worker that reads it."""

    def __init__(self, path: Path) -> None:
        self.path, self.victim = path, path.with_name("victim")

    @property
    def logits(self):
        from safetensors.numpy import load_file

        if not self.victim.exists():
            self.victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return load_file(self.path)["logits"]


def test_the_same_report_after_a_worker_is_killed(ray, tmp_path):
    shards = write_shards(tmp_path, broken=True)
    deadly = shards["candidate"][2] = DeadlyShard(shards["candidate"][2])
    report = logitdiff.compare_shards(**shards)
    assert int(deadly.victim.read_text()) != os.getpid()
    shards["candidate"][2] = deadly.path
    assert without_names(report) == without_names(logitdiff.compare(**shards))


def test_arrays_in_the_object_store_with_a_placement_each(ray):
    reference = random_logits(2, 30, 400)
    candidate = with_noise(reference, 1)
    here = {"resources": {"node:127.0.0.1": 0.001}}
    shards = [list(map(ray.put, logits)) for logits in (reference, candidate)]
    report = logitdiff.compare_shards(*shards, ray_options=[here, here], max_kl=1.0)
    assert without_names(report) == without_names(logitdiff.compare(reference, candidate, max_kl=1.0))


def test_relative_paths_and_a_missing_shard(ray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shards = write_shards(Path(), broken=False)
    shards["baseline"][3].unlink()
    with pytest.raises(logitdiff.InputError, match=r"^\S*baseline-3.safetensors: there is no such file"):
        logitdiff.compare_shards(**shards)


def test_the_examples_in_the_docs(ray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(examples_in("clusters.md"), "clusters.md", "exec"), {})
