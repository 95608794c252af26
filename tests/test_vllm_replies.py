"""Replies that a real vLLM gave for one sequence, against transformers on the same model."""

from __future__ import annotations

import json
import subprocess

import pytest
import torch
from transformers import AutoModelForCausalLM

from skips import NO_SHARED_FOLDER
from support import REAL_MODEL, ROOT

REPLIES = ROOT.parent / "shared/field/replies/vllm"

pytestmark = pytest.mark.skipif(not REPLIES.exists(), reason=NO_SHARED_FOLDER)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transformers")
    request = json.loads((REPLIES / "seq_prompt_logprobs20.request.json").read_text())
    ids = torch.tensor([request["body"]["prompt"]])
    for name, dtype in (("fp32", torch.float32), ("bf16", torch.bfloat16)):
        with torch.no_grad():
            logits = AutoModelForCausalLM.from_pretrained(REAL_MODEL, dtype=dtype)(ids).logits
        torch.save({"input_ids": ids, "logits": logits}, folder / name)
    torch.save({"input_ids": ids, "logits": logits.float() / 0.8}, folder / "too-cold")
    return folder


@pytest.mark.parametrize(
    ("reference", "reply", "flags", "verdict"),
    [
        ("fp32", "seq", "--precision fp32", "noise"),
        ("fp32", "seq", "", "noise"),
        ("fp32", "bf16_seq", "--precision bf16", "noise"),
        ("fp32", "bf16_seq", "--baseline bf16", "noise"),
        ("fp32", "bf16_seq", "", "noise"),
        ("bf16", "bf16_seq", "--precision bf16", "noise"),
        # The values are rounded to bf16, and 66 rows do not rule out that this is all of their error.
        ("fp32", "bf16_seq", "--precision fp32", "inconclusive"),
        ("too-cold", "bf16_seq", "--precision bf16", "diverged"),
    ],
)
def test_recorded_runs_are_noise_at_their_own_precision_only(reference, reply, flags, verdict, folder):
    candidate = REPLIES / f"{reply}_prompt_logprobs20.reply.json"
    command = ["logitdiff", "compare", reference, candidate, *flags.split(), "--json", "-"]
    report = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout)
    assert (report["verdict"], report["metrics"]["positions"]) == (verdict, 66)
