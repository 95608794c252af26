"""References and baselines come from the cache only while all that decides them is the same."""

from __future__ import annotations

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

import logitdiff
from command import run
from logitdiff._protocol import Cache
from logitdiff._worker import loading
from logitdiff._worker.cache import Entry, Machine
from recording import score_request
from support import random_tokens, tiny_model


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGITDIFF_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def model(tmp_path):
    tiny_model("llama").save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def candidate(length=30, **more):
    ids = torch.tensor(random_tokens(length, length))
    return {"input_ids": ids, "logits": tiny_model("llama").bfloat16()(ids).logits.detach(), **more}


def cached(report):
    return sum("from the cache" in note for note in json.loads(report.to_json())["notes"])


def test_the_model_is_loaded_once_and_then_not_at_all(model, cache, monkeypatch):
    loads, load = [], loading.load_model
    monkeypatch.setattr(loading, "load_model", lambda *given: loads.append(given) or load(*given))
    first, again = (logitdiff.compare(f"hf:{model}", candidate()) for _ in range(2))
    assert (len(loads), cached(first), cached(again)) == (1, 0, 2)
    assert (first.verdict, first.metrics) == (again.verdict, again.metrics)


def test_a_change_to_the_model_the_tokens_or_an_option_misses(model, cache, monkeypatch):
    source = f"hf:{model}"
    assert logitdiff.compare(source, candidate()).passed
    assert cached(logitdiff.compare(source, candidate(31))) == 0
    assert cached(logitdiff.compare(source + ",mode=chunked", candidate())) == 0
    assert cached(logitdiff.compare(source + ",layers=blocks", candidate())) == 0
    assert cached(logitdiff.compare(source, candidate(), precision="fp16")) == 1
    for first in (0, 1):
        assert cached(logitdiff.compare(source, candidate(position_ids=torch.arange(first, first + 30)[None]))) == 0

    weights = model / "model.safetensors"
    times = weights.stat()
    tiny_model("llama", initializer_range=0.3).save_pretrained(model)
    os.utime(weights, ns=(times.st_atime_ns, times.st_mtime_ns))
    changed = logitdiff.compare(source, candidate())
    assert (cached(changed), changed.verdict) == (0, "diverged")


def test_a_change_to_a_checkpoints_shard_misses(model, cache, tmp_path):
    sharded, rounded = tmp_path / "sharded", tmp_path / "rounded"
    tiny_model("llama").save_pretrained(sharded, max_shard_size="100KB")
    tiny_model("llama").bfloat16().float().save_pretrained(rounded, max_shard_size="100KB")
    ids = torch.tensor(random_tokens(30, 30))
    port = {"input_ids": ids, "logits": tiny_model("llama")(ids).logits.detach()}
    options = {"checkpoint": sharded / "model.safetensors.index.json", "precision": "fp32"}
    assert logitdiff.compare(f"hf:{model}", port, **options).passed
    assert cached(logitdiff.compare(f"hf:{model}", port, **options)) == 2
    for shard in rounded.glob("*.safetensors"):
        (sharded / shard.name).write_bytes(shard.read_bytes())
    assert logitdiff.compare(f"hf:{model}", port, **options).verdict == "diverged"


def test_a_hit_starts_no_torch_and_the_command_clears_it(model, cache, tmp_path, monkeypatch):
    logitdiff.save(tmp_path / "run", candidate())
    arguments = ["compare", f"hf:{model}", tmp_path / "run"]
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with ThreadPoolExecutor() as pool:
        at_once = list(pool.map(lambda _: run(*arguments), range(2)))
    again = run(*arguments)
    assert any("| torch\n" in result.stderr or " torch\n" in result.stderr for result in at_once)
    assert "torch" not in again.stderr and "from the cache" in again.stdout

    (cache / "notes.txt").write_text("the user's own")
    assert "recordings 2," in run("cache").stdout
    assert "recordings 0," in run("cache", "--clear").stdout
    assert [path.name for path in cache.iterdir()] == ["notes.txt"]


def test_a_packages_own_libraries_on_the_path_change_nothing(tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    (packages / "tool/_vendor/library-1.0.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(packages)
    before = Machine().software
    monkeypatch.syspath_prepend(packages / "tool/_vendor")
    assert Machine().software == before
    (packages / "kernel-2.0.dist-info").mkdir()
    assert Machine().software != before


def test_it_can_be_switched_off(model, cache, monkeypatch):
    monkeypatch.setenv("LOGITDIFF_CACHE_GB", "0")
    assert [cached(logitdiff.compare(f"hf:{model}", candidate())) for _ in range(2)] == [0, 0]
    assert not cache.exists()


def test_the_least_recently_used_entries_make_room(model, cache, tmp_path):
    small, machine = Cache(folder=str(cache), most_bytes=2500), Machine()
    entries = [Entry.of(replace(score_request(model, "", [[number]]), cache=small), machine) for number in range(4)]

    def store(number, size):
        (tmp_path / str(number)).write_text('{"logprobs": [null, -1.0]}'.ljust(size))
        entries[number].store_run(tmp_path / str(number))

    for number in (0, 1):
        store(number, 1000)
        os.utime(entries[number].path(), (number, number))
    assert entries[0].restore_run(tmp_path / "restored")
    store(2, 1000)
    store(3, 2501)
    assert [entry.path().exists() for entry in entries] == [True, False, True, False]


@pytest.mark.parametrize("share_left", [0, 0.5])
def test_a_damaged_entry_is_recorded_again(model, cache, share_left):
    logitdiff.compare(f"hf:{model}", candidate())
    for entry in cache.iterdir():
        os.truncate(entry, int(entry.stat().st_size * share_left))
    report = logitdiff.compare(f"hf:{model}", candidate())
    assert (report.passed, cached(report)) == (True, 0)
    assert cached(logitdiff.compare(f"hf:{model}", candidate())) == 2
