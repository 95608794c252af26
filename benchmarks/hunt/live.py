"""Serves a small real model in an engine, and runs `check` and `chat` on it."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import llama_runs
from huggingface_hub import snapshot_download
from tensors import rewrite_for_mlx

import logitdiff
from serving import free_port, llama_server, ollama_server, running

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CONTEXT, _SLOTS = 2048, 4


@contextmanager
def _llama_server(model: Path) -> Iterator[str]:
    llama_runs.convert(model, model / "model.gguf")
    with llama_server(model / "model.gguf", "-c", _CONTEXT * _SLOTS, "-np", _SLOTS) as url:
        yield url


@contextmanager
def _ollama(model: Path) -> Iterator[str]:
    """Ollama chooses the template, as it does for any file that comes without one of its own kind."""
    llama_runs.convert(model, model / "model.gguf")
    (model / "Modelfile").write_text("FROM ./model.gguf\nPARAMETER num_thread 1\n")
    with ollama_server(model, _CONTEXT) as (url, create):
        create("hunted")
        yield f"{url},model=hunted"


@contextmanager
def _mlx_lm_server(model: Path) -> Iterator[str]:
    rewrite_for_mlx(model / "model.safetensors", "llama")
    port = free_port()
    command = [sys.executable, "-m", "mlx_lm", "server", "--model", model, "--host", "127.0.0.1", "--port", port]
    url = f"http://127.0.0.1:{port}"
    # It would fetch any other model that a request names.
    with running(command, f"{url}/health", model / "log", os.environ | {"HF_HUB_OFFLINE": "1"}):
        # It refuses more than 11 alternatives.
        yield f"{url},model=default_model,top_k=10"


SERVERS = {"llama-server": _llama_server, "ollama": _ollama, "mlx_lm.server": _mlx_lm_server}


def check_and_chat(server: str, folder: Path, budget: float) -> str:
    """Returns both reports. `folder` gets them too, and the files that replay a fault."""
    os.chdir(folder)
    original = snapshot_download(MODEL, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    with (
        tempfile.TemporaryDirectory() as scratch,
        SERVERS[server](shutil.copytree(original, Path(scratch, "m"))) as url,
    ):
        commands = {
            "chat": lambda: logitdiff.chat(f"hf:{MODEL}", url),
            "check": lambda: logitdiff.check(url, budget=budget, seed=0),
        }
        reports = []
        for name, command in commands.items():
            try:
                reports.append(f"{server}, {name}: {command()}")
            except logitdiff.InputError as error:
                reports.append(f"{server}, {name}: not run: {error}")
    text = "\n\n".join(reports)
    (folder / "reports.txt").write_text(text)
    return text
