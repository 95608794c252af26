"""A real llama-server against transformers. It needs a request for each position, so the prompts are short."""

from __future__ import annotations

import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

import logitdiff
from command import report, run
from serving import LLAMA_SERVER, llama_server
from support import REAL_MODEL, fields_of

ALL_IN_F32 = ("-ctk", "f32", "-ctv", "f32", "-fa", "off")
PROMPTS = [
    "The capital of France is Paris. It lies on the Seine and has about 2.1 million people, who mostly live in",
    "def mean(values):\n    total = 0\n    for value in values:\n        total += value\n    return",
    "Hi 你好 🦙!<|im_end|> Ça va?",
]
GENERATED = 16

pytestmark = pytest.mark.skipif(
    LLAMA_SERVER is None, reason="no real server was tested: llama-server is neither on the PATH nor in $LLAMA_CPP_BIN"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    from to_gguf import convert

    folder = tmp_path_factory.mktemp("llama")
    model = Path(snapshot_download(REAL_MODEL, allow_patterns=["*.json", "model.safetensors"]))
    convert(model, folder / "f32.gguf")
    convert(model, folder / "unpermuted.gguf", permute=False)
    (folder / "prompts.json").write_text(json.dumps(PROMPTS))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def correct(folder: Path) -> Iterator[str]:
    with llama_server(folder / "f32.gguf", *ALL_IN_F32) as url:
        yield url


@pytest.fixture(scope="module")
def against_transformers(folder: Path) -> list[object]:
    """The start of a comparison with a recorded reference and baseline."""
    reference, baseline = folder / "reference.safetensors", folder / "baseline.safetensors"
    logitdiff.record(f"hf:{REAL_MODEL}", reference, prompts=folder / "prompts.json")
    logitdiff.record(f"hf:{REAL_MODEL}", baseline, like=reference, mode="sdpa")
    return ["compare", "--precision", "fp32", "--baseline", baseline, reference]


def test_the_f32_model_is_noise_in_its_prompts_and_its_generations(folder: Path, correct: str) -> None:
    prompts = folder / "prompts.json"
    result = fields_of(logitdiff.compare(f"hf:{REAL_MODEL}", correct, precision="fp32", prompts=prompts))
    assert result["verdict"] == "noise"

    run("record", correct, "--prompts", prompts, "-o", folder / "run.jsonl")
    lines = [json.loads(line) for line in (folder / "run.jsonl").read_text().splitlines()]
    assert [len(line["tokens"]) - line["generated_from"] for line in lines] == [GENERATED] * len(PROMPTS)
    assert result["metrics"]["positions"] == sum(top is not None for line in lines for top in line["top_logprobs"])


def test_a_conversion_bug_diverges(folder: Path, correct: str, against_transformers: list[object]) -> None:
    with llama_server(folder / "unpermuted.gguf", *ALL_IN_F32) as broken:
        assert report(*against_transformers, broken, expect=1)["verdict"] == "diverged"
        two_servers = report("compare", correct, broken, "--prompts", folder / "prompts.json", expect=1)
        assert two_servers["verdict"] == "diverged"


def test_the_default_f16_cache_is_explained(folder: Path, against_transformers: list[object]) -> None:
    with llama_server(folder / "f32.gguf") as default:
        assert "fp16 arithmetic would explain" in " ".join(run(*against_transformers, default, expect=1).stdout.split())


@pytest.mark.skipif(not shutil.which("llama-quantize"), reason="there is no llama-quantize")
def test_a_quantised_server_is_judged_on_its_own_weights(folder: Path, shallow_model: Path) -> None:
    from to_gguf import convert

    exact, quantised, reference = folder / "shallow.gguf", folder / "q4.gguf", f"hf:{shallow_model}"
    convert(shallow_model, exact)
    subprocess.run(["llama-quantize", exact, quantised, "Q4_0"], check=True, capture_output=True)
    prompts = folder / "prompts.json"
    with llama_server(quantised) as url:
        result = report("compare", reference, url, "--checkpoint", quantised, "--precision=int8", "--prompts", prompts)
    assert result["checkpoint"]["cost"]["kl"] > 10 * result["metrics"]["kl"]["mean"]
    with llama_server(quantised, "--rope-freq-base", "10000") as url:
        wrong = logitdiff.compare(reference, url, checkpoint=quantised, precision="int8", prompts=prompts)
    assert (wrong.verdict, wrong.checkpoint["verdict"]) == ("diverged", "noise")


def test_drafted_tokens_are_not_taken_for_certain(folder: Path) -> None:
    (folder / "loop.txt").write_text("one two three four five " * 3 + "one")
    drafting = ("--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", "2", "--spec-ngram-simple-size-m", "4")
    with llama_server(folder / "f32.gguf", *drafting) as url:
        notes = run("record", url, "--prompts", folder / "loop.txt", "-o", folder / "drafted.jsonl").stderr
    line = json.loads((folder / "drafted.jsonl").read_text())
    generated = line["logprobs"][line["generated_from"] :]
    assert len(generated) == GENERATED
    assert all(logprob is None or logprob < 0 for logprob in generated)
    # Newer versions score drafted tokens, and then nothing is left out.
    assert ("speculative decoding" in notes) == (None in generated)


def test_the_audit_finds_the_ignored_echo_and_nothing_else(correct: str) -> None:
    result = report("audit", correct, "--tokenizer", REAL_MODEL, expect=1)
    errors = [(finding["probe"], finding["check"]) for finding in result["findings"] if finding["severity"] == "error"]
    assert errors == [("repeated-tokens", "ignored-parameter")]
    assert result["entries"] > 30
