"""A real Ollama against transformers. It cannot score given tokens, so the reference scores what it generates."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from huggingface_hub import snapshot_download

import logitdiff
from command import report, run
from serving import OLLAMA, gateway, ollama_server
from support import REAL_MODEL, fields_of

PROMPTS = [
    "The capital of France is Paris. It lies on the Seine and has about 2.1 million people, who mostly live in",
    "def mean(values):\n    total = 0\n    for value in values:\n        total += value\n    return",
    # The model goes on with fragments of characters, which Ollama does not tell apart.
    "Hi 🦙🦙🦙",
]
GENERATED = 16
# What the model's own chat template adds, and the template that Ollama chooses for it does not.
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"

pytestmark = pytest.mark.skipif(OLLAMA is None, reason="no real Ollama was tested: ollama is not on the PATH")


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    folder = tmp_path_factory.mktemp("ollama")
    (folder / "prompts.json").write_text(json.dumps(PROMPTS))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def ollama(folder: Path, shallow_model: Path) -> Iterator[str]:
    """A server with the models `sound` and `unpermuted`, and with `shallow`, which is unpermuted too."""
    from to_gguf import convert

    model = Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
    # The chat route cannot switch off Ollama's default penalty, under which a greedy answer is not the likeliest.
    parameters = "PARAMETER num_thread 1\nPARAMETER repeat_penalty 1\n"
    (folder / "Modelfile").write_text(f"FROM ./model.gguf\nSYSTEM {SYSTEM}\n{parameters}")
    with ollama_server(folder, context=512) as (url, create):
        for name, original in {"sound": model, "unpermuted": model, "shallow": shallow_model}.items():
            convert(original, folder / "model.gguf", permute=name == "sound")
            create(name)
        yield url


@pytest.fixture(scope="module")
def chat_only(ollama: str) -> Iterator[str]:
    with gateway(ollama) as url:
        yield url


def against_transformers(
    function: Callable[..., logitdiff.Report], url: str, model: str, folder: Path
) -> dict[str, Any]:
    """Ollama keeps its KV cache in f16."""
    server = f"{url},model={model},generate={GENERATED}"
    return fields_of(function(f"hf:{REAL_MODEL}", server, precision="fp16", prompts=folder / "prompts.json"))


def test_a_sound_gguf_is_noise(ollama: str, folder: Path) -> None:
    result = against_transformers(logitdiff.compare, ollama, "sound", folder)
    assert (result["verdict"], result["metrics"]["positions"]) == ("noise", 2 * GENERATED)
    assert any("Left out the prompts" in note for note in result["notes"])


def test_a_conversion_bug_diverges(ollama: str, folder: Path) -> None:
    assert against_transformers(logitdiff.compare, ollama, "unpermuted", folder)["verdict"] == "diverged"


def test_diagnose_gives_the_verdict_of_compare_and_names_the_bug(
    ollama: str, folder: Path, shallow_model: Path
) -> None:
    assert against_transformers(logitdiff.diagnose, ollama, "sound", folder)["verdict"] == "noise"
    # The command's worker is another process, which must be given the server's run as a file.
    server = f"{ollama},model=shallow,generate={GENERATED}"
    flags = ["--precision", "fp16", "--prompts", folder / "prompts.json"]
    diagnosis = report("diagnose", f"hf:{shallow_model}", server, *flags, expect=1)["diagnosis"]
    assert (diagnosis["proven"], diagnosis["causes"][0]["kind"]) == (True, "rope"), diagnosis


def test_a_chat_is_scored_after_the_models_template(chat_only: str, folder: Path) -> None:
    result = against_transformers(logitdiff.compare, chat_only, "sound", folder)
    assert result["verdict"] == "noise", result["summary"]
    assert any("as a user's message" in note for note in result["notes"])


def test_two_generations_need_no_model(ollama: str, folder: Path) -> None:
    sound, broken = (f"{ollama},model={model},generate=4" for model in ("sound", "unpermuted"))
    run("compare", sound, broken, "--precision", "fp16", "--prompts", folder / "prompts.json", expect=1)


def test_a_stream_of_the_responses_api_is_read(ollama: str, folder: Path) -> None:
    request = {"input": "Hi", "include": ["message.output_text.logprobs"], "max_output_tokens": 2, "stream": True}
    (folder / "request.json").write_text(json.dumps(request))
    result = report("audit", f"{ollama},model=sound", "--request", folder / "request.json", expect=3)
    assert [finding["check"] for finding in result["findings"]] == ["ignored-parameter"]
