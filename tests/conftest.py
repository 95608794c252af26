from __future__ import annotations

import gc
import os
from pathlib import Path

import pytest

from support import save_first_blocks, tiny_model

pytest_plugins = ["pytester", "skips"]

# Side by side, these start first, so that no worker is left with a long file when the others have finished.
LONGEST_FIRST = [
    "check",
    "llama_server",
    "chat_servers",
    "tutorial",
    "modes",
    "ollama",
    "diagnose",
    "diagnose_families",
    "diagnose_newer_blocks",
    "twin",
    "first_wrong_op",
    "first_wrong_op_in_engines",
    "docs",
    "chat_files",
    "chat_ollama",
    "chat_images",
    "other_models",
    "families",
    "recorder_faults",
    "many_logprobs",
]


def pytest_configure(config: pytest.Config) -> None:
    # torch, transformers and JAX make millions of objects, and each full collection walks them all.
    gc.set_threshold(50_000)
    if config.getoption("numprocesses", None):
        # The workers inherit these. Each has one core, for which more threads would only fight.
        os.environ |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if hasattr(config, "workerinput"):
        places = {f"test_{name}": place for place, name in enumerate(LONGEST_FIRST)}
        items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory: pytest.TempPathFactory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOGITDIFF_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The folder of a Llama with random weights, for tests of plumbing."""
    folder = tmp_path_factory.mktemp("tiny-llama")
    tiny_model("llama").save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def shallow_model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The folder of the real model's first blocks, for tests that need real weights and a tokenizer but no sense."""
    return save_first_blocks(tmp_path_factory.mktemp("shallow-model"), 4)


@pytest.fixture
def quick_bf16():
    """For a test that itself runs a real model in bf16, which is very slow on a CPU without such instructions."""
    import torch

    from logitdiff._executor.wide_products import quick_products

    with quick_products(torch.bfloat16, torch.device("cpu")):
        yield
