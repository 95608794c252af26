"""`save` and `capture`, read back with the safetensors library."""

from __future__ import annotations

import tracemalloc

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

import logitdiff
from support import BLOCKS, EXPERTS_PER_TOKEN, random_logits, random_tokens, tiny_model

IDS = torch.tensor(random_tokens(9, 9))
MASK = torch.tensor([[1] * 9, [0] * 4 + [1] * 5])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "résumé run.safetensors"


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_a_strided_batch_keeps_its_values_and_type(dtype, path):
    logits = torch.from_numpy(random_logits(9, 2, 50)).to(dtype).transpose(0, 1)[..., ::2]
    logitdiff.save(path, logits, input_ids=IDS, attention_mask=MASK.bool(), metadata={"model": "mine"})
    saved = load_file(path)
    assert saved["logits"].dtype == dtype
    assert saved["logits"].equal(logits)
    assert saved["input_ids"].equal(IDS)
    assert saved["attention_mask"].equal(MASK.bool())
    assert safe_open(path, "pt").metadata()["model"] == "mine"


def test_lists_are_stored_without_padding(path):
    logits = [random_logits(9, 20), random_logits(5, 20, seed=1)]
    logitdiff.save(path, {"logits": logits, "layers.0": logits}, input_ids=IDS, attention_mask=MASK)
    saved = load_file(path)
    assert saved["sequence_lengths"].tolist() == [9, 5]
    assert saved["input_ids"].equal(IDS[MASK == 1])
    assert np.array_equal(saved["logits"], np.concatenate(logits))
    assert saved["layers.0"].equal(saved["logits"])


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({"logits": random_logits(3, 9, 20), "input_ids": IDS}, "do not fit token ids"),
        ({"logits": random_logits(2, 9, 20), "layers.0": random_logits(2, 8, 4)}, "layers.0"),
        ({"logits": [random_logits(9, 20), random_logits(9, 21)]}, "same width"),
        ({"logits": [random_logits(9, 20), random_logits(8, 20)], "input_ids": IDS}, "entry 1: it has 9 rows for 8"),
        ({"scores": random_logits(9, 20)}, "no logits"),
        (IDS, "not floats"),
        (object(), "cannot be read as an array"),
    ],
)
def test_a_run_that_could_not_be_read_is_not_written(run, message, path):
    path.write_bytes(b"earlier")
    with pytest.raises(logitdiff.InputError, match=message) as raised:
        logitdiff.save(path, run)
    assert str(raised.value).startswith(str(path))
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"earlier"]


def test_capturing_a_transformers_moe(path):
    model = tiny_model("mixtral").bfloat16()
    with logitdiff.capture(model, sublayers=True) as run:
        output = model(IDS, MASK, output_hidden_states=True, output_router_logits=True)
    model(IDS)
    logitdiff.save(path, run)
    saved = load_file(path)
    assert len(saved) == 3 + 5 * BLOCKS
    assert saved["attention_mask"].equal(MASK)
    assert saved["logits"].equal(output.logits)
    assert saved["layers.0"].equal(output.hidden_states[1])
    assert saved["routers.2"].equal(output.router_logits[2])
    assert safe_open(path, "pt").metadata()["experts_per_token"] == str(EXPERTS_PER_TOKEN)


def test_each_call_adds_sequences(path):
    model = tiny_model("llama")
    with logitdiff.capture(model) as run:
        first = model(input_ids=IDS, attention_mask=MASK).logits
        second = model(input_ids=IDS[:1, :3], attention_mask=MASK[:1, :3]).logits
    logitdiff.save(path, run)
    saved = load_file(path)
    assert saved["sequence_lengths"].tolist() == [9, 5, 3]
    assert saved["logits"].equal(torch.cat([first[MASK == 1], second[0]]))


def test_a_generation_is_captured_as_one_batch():
    model = tiny_model("mixtral", eos_token_id=None)
    with logitdiff.capture(model) as decoded:
        tokens = model.generate(IDS, attention_mask=MASK, max_new_tokens=12)[:, :-1]
    mask = nn.functional.pad(MASK, (0, 11), value=1)
    with logitdiff.capture(model) as whole:
        model(tokens, mask, position_ids=(mask.cumsum(1) - 1).clamp_min(0))
    assert decoded["input_ids"].equal(tokens)
    torch.testing.assert_close(decoded["routers.1"][mask == 1], whole["routers.1"][mask.flatten() == 1])
    report = logitdiff.compare(whole, decoded, precision="fp32")
    assert (report.passed, report.metrics["positions"], report.layers["first_divergent"]) == (True, 24, None)


def test_capturing_a_plain_module_that_works_in_place():
    model = nn.Sequential(nn.Embedding(300, 8), nn.Linear(8, 8), nn.ReLU(inplace=True), nn.Linear(8, 300))
    with logitdiff.capture(model, blocks=[model[1], model[2]]) as run:
        logits = model(IDS)
    assert list(run) == ["input_ids", "layers.0", "layers.1", "logits"]
    assert run["layers.0"].equal(model[:2](IDS))
    assert run["logits"].equal(logits)


def test_a_block_that_returns_its_residual_apart():
    class Block(nn.Module):
        def forward(self, residual):
            return 2 * residual, residual

    block = Block()
    with logitdiff.capture(block, blocks=[block]) as run:
        block(torch.ones(1, 3))
    assert run["layers.0"].tolist() == [[3, 3, 3]]


def test_saving_captured_layers_holds_few_at_a_time(path):
    state = torch.ones(1, 256, 1024)
    model = nn.Sequential(*(nn.Identity() for _ in range(40)))
    with logitdiff.capture(model) as run:
        model(state)
    tracemalloc.start()
    logitdiff.save(path, run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.stat().st_size > 40 * state.nbytes
    assert state.nbytes < peak < 6 * state.nbytes
