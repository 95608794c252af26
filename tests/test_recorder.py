"""What the recorder writes, read back with the safetensors library and checked against transformers."""

from __future__ import annotations

import json
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

import recording
from logitdiff._errors import InputError
from logitdiff._record.provenance import quantised_as
from support import BLOCKS, EXPERTS, EXPERTS_PER_TOKEN, REAL_MODEL, VOCABULARY, random_tokens, tiny_model

TOKENS = random_tokens(23, 1, 40, 9, 16)


def record(model: Path | str, folder: Path, **job) -> Path:
    return recording.record(model, folder / "run", **{"tokens": TOKENS} | job)


@torch.inference_mode()
def one_by_one(model, pick=lambda output: output.logits[0], **options) -> torch.Tensor:
    return torch.cat([pick(model(torch.tensor([tokens]), **options)) for tokens in TOKENS])


def assert_close(actual: torch.Tensor, expected: torch.Tensor) -> None:
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("mode", ["eager", "sdpa", "batched:3", "padded:16", "chunked:7", "decode"])
@pytest.mark.parametrize("kind", ["llama", "gpt2", "granitemoe"])
def test_every_mode_stores_each_tokens_rows_in_order(kind, mode, tmp_path):
    model = tiny_model(kind)
    model.save_pretrained(tmp_path)
    saved = load_file(record(tmp_path, tmp_path, mode=mode, layers="blocks"))
    assert saved["sequence_lengths"].tolist() == [len(tokens) for tokens in TOKENS]
    assert saved["input_ids"].tolist() == [token for tokens in TOKENS for token in tokens]
    assert_close(saved["logits"], one_by_one(model))
    assert_close(saved["layers.1"], one_by_one(model, lambda out: out.hidden_states[2][0], output_hidden_states=True))


def test_attention_and_mlp_add_up_to_the_block(tiny_llama, tmp_path):
    saved = load_file(record(tiny_llama, tmp_path, layers="all"))
    assert sum(name.startswith("layers.") for name in saved) == 3 * BLOCKS
    assert_close(saved["layers.1"] + saved["layers.2.attention"] + saved["layers.2.mlp"], saved["layers.2"])


@pytest.mark.parametrize("kind", ["granitemoe", "mixtral"])
def test_routers_and_the_gates_that_were_applied(kind, tmp_path):
    model = tiny_model(kind)
    model.save_pretrained(tmp_path)
    output = record(tmp_path, tmp_path, layers="blocks", mode="batched")
    saved = load_file(output)
    routers = one_by_one(model, lambda out: out.router_logits[1], output_router_logits=True)
    chosen = routers.topk(EXPERTS_PER_TOKEN)
    assert_close(saved["routers.1"], routers)
    assert_close(
        saved["gates.1"], torch.zeros(len(routers), EXPERTS).scatter(1, chosen.indices, chosen.values.softmax(1))
    )
    assert safe_open(output, "pt").metadata()["experts_per_token"] == str(EXPERTS_PER_TOKEN)


def test_provenance_and_prompt_lengths(tmp_path):
    output = record(REAL_MODEL, tmp_path, tokens=TOKENS[3:], precision="bf16", prompt_lengths=[4, None])
    with safe_open(output, "pt") as file:
        facts = file.metadata()
        assert file.get_tensor("prompt_lengths").tolist() == [4, 16]
        assert file.get_tensor("logits").dtype == torch.bfloat16
    expected = {"logitdiff_format": "run", "model": REAL_MODEL, "precision": "bf16", "torch": torch.__version__}
    assert expected.items() <= facts.items()
    assert len(facts["revision"]) == 40


@pytest.mark.parametrize(
    ("settings", "precision"),
    [
        ({"quant_method": "gptq", "bits": 4}, "int4"),
        ({"quant_method": "fp8"}, "fp8"),
        ({"quant_method": "compressed-tensors", "config_groups": {"0": {"weights": {"num_bits": 8}}}}, "int8"),
    ],
)
def test_a_quantised_model_is_recorded_as_what_it_is(settings, precision):
    model = tiny_model("llama")
    model.config.quantization_config = settings
    assert quantised_as(model) == precision


def test_top_logprobs_are_filed_under_the_token_that_they_score(tiny_llama, tmp_path):
    lines = [json.loads(line) for line in record(tiny_llama, tmp_path, top_k=3, mode="batched").open()]
    assert [line["tokens"] for line in lines] == TOKENS
    logprobs = one_by_one(tiny_model("llama")).log_softmax(1)[len(TOKENS[0]) + len(TOKENS[1]) :]
    assert lines[2]["logprobs"][:2] == [None, pytest.approx(logprobs[0, TOKENS[2][1]].item(), abs=1e-4)]
    assert [token for token, _ in lines[2]["top_logprobs"][5]] == logprobs[4].topk(3).indices.tolist()


def test_an_adapter_is_applied(tiny_llama, tmp_path):
    from peft import LoraConfig, get_peft_model

    adapted = get_peft_model(tiny_model("llama"), LoraConfig(target_modules=["down_proj"], init_lora_weights=False))
    adapted.save_pretrained(tmp_path)
    logits = load_file(record(tiny_llama, tmp_path, adapter=str(tmp_path)))["logits"]
    assert_close(logits, one_by_one(adapted))
    assert (logits - one_by_one(tiny_model("llama"))).abs().max() > 0.1


def test_built_in_prompts_are_short_and_long():
    lengths = list(map(len, recording.built_in_tokens(REAL_MODEL)))
    assert min(lengths) < 5
    assert max(lengths) > 1100


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"mode": "fast"}, "Choose from eager"),
        ({"mode": "chunked:0"}, "not a size"),
        ({"mode": "decode:4"}, "has no size"),
        ({"mode": "cuda-graph"}, "needs an NVIDIA GPU"),
        ({"mode": "compiled", "layers": "blocks"}, "Leave out the layers"),
        ({"precision": "int4"}, "Choose from fp32"),
        ({"device": "abacus"}, "cannot move the model to abacus"),
        ({"tokens": [[5], [5, VOCABULARY]]}, "sequence 1, position 1"),
        ({"tokens": [[]]}, "no tokens"),
    ],
)
def test_bad_jobs_are_explained_and_write_nothing(job, message, tiny_llama, tmp_path):
    with pytest.raises(InputError, match=message):
        record(tiny_llama, tmp_path, **job)
    assert not list(tmp_path.iterdir())


def test_a_sequence_past_the_models_positions(tmp_path):
    tiny_model("gpt2", max_position_embeddings=32).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="the longest has 40 tokens, and the model was made for 32"):
        record(tmp_path, tmp_path)


def test_weights_that_would_be_random_are_refused(tmp_path):
    tiny_model("llama").model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="would be random"):
        record(tmp_path, tmp_path)


def test_a_models_own_code_runs_only_on_request(tmp_path):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="--trust-remote-code"):
        record(tmp_path, tmp_path)
    assert not (tmp_path / "ran").exists()
