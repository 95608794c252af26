"""Shards on a Ray cluster. Ray looks for cloud metadata, so it only ever starts where there is no network."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import logitdiff
from skips import NO_NETWORK_NAMESPACE

# The new process namespace also ends whatever Ray leaves running.
ISOLATE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


def test_a_cluster_gives_the_report_of_one_process():
    if not shutil.which("unshare") or subprocess.run([*ISOLATE, "true"], capture_output=True).returncode:
        pytest.skip(NO_NETWORK_NAMESPACE)
    inner = Path(__file__).with_name("isolated_ray.py")
    command = [*ISOLATE, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", inner]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=400)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("candidate", "message"), [(["a"], "1 entries and the reference has 2"), ("ab", "not a list of shards")]
)
def test_shards_that_do_not_pair_up_are_refused_before_ray_starts(candidate, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(logitdiff.InputError, match=message):
        logitdiff.compare_shards(["a", "b"], candidate)
