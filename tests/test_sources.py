"""How `record` and `compare` run an hf: source."""

from __future__ import annotations

import json
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

import logitdiff
from command import run
from support import fields_of, random_tokens


@pytest.fixture(scope="module")
def prompts(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("sources") / "prompts.json"
    path.write_text(json.dumps(random_tokens(40, 25, 60)))
    return path


def test_a_file_gives_the_model_its_tokens_its_precision_and_its_layers(tiny_llama: Path, prompts: Path) -> None:
    recorded, bare = prompts.with_name("recorded.safetensors"), prompts.with_name("bare.safetensors")
    run(
        "record",
        f"hf:{tiny_llama},mode=chunked:16",
        "--prompts",
        prompts,
        "--precision=bf16",
        "--layers",
        "-o",
        recorded,
    )
    # As people save logits: widened to f32, and with no word of how they were made.
    save_file({name: t.float() if t.is_floating_point() else t for name, t in load_file(recorded).items()}, bare)

    result = fields_of(logitdiff.compare(f"hf:{tiny_llama}", bare))
    assert (result["verdict"], result["metrics"]["positions"]) == ("noise", 125)
    assert result["layers"]["first_divergent"] is None
    assert "The precision is taken as bf16" in " ".join(result["notes"])


def test_a_mode_is_never_its_own_baseline(tiny_llama: Path, prompts: Path) -> None:
    result = fields_of(logitdiff.compare(f"hf:{tiny_llama}", f"hf:{tiny_llama},mode=sdpa", prompts=prompts))
    assert result["verdict"] == "noise"
    assert "this model in fp32, in the execution mode chunked" in " ".join(result["notes"])


def test_the_workers_own_message_is_the_error(tiny_llama: Path, prompts: Path, tmp_path: Path) -> None:
    result = run("record", f"hf:{tiny_llama},mode=quick", "--prompts", prompts, "-o", tmp_path / "run", expect=2)
    assert result.stderr.startswith(
        f"error: hf:{tiny_llama},mode=quick: transformers cannot run with mode 'quick'.\nChoose from eager"
    )
    assert not any(tmp_path.iterdir())
