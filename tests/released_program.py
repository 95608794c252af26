"""A user's program, written against the names that releases have documented. It may only grow.

Its argument is the folder of a small decoder, and it writes into the current folder.
"""

import json
import pickle
import sys

import torch
from transformers import AutoModelForCausalLM

import logitdiff

folder = sys.argv[1]
source = f"hf:{folder}"
model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
narrow_model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).eval()
ids = torch.randint(3, model.config.vocab_size, (2, 40), generator=torch.Generator().manual_seed(0))
torch.set_grad_enabled(False)
reference, baseline = model(ids).logits, narrow_model(ids).logits

# Comparing arrays.
logitdiff.assert_parity(reference, baseline, precision="bf16", input_ids=ids)
report = logitdiff.compare(reference, reference / 0.7, baseline=baseline, precision=torch.bfloat16)
assert isinstance(report, logitdiff.Report)
assert (report.verdict, report.passed, report.findings[0]["pattern"]) == ("diverged", False, "scaled")
assert report.metrics["kl"]["mean"] > 0
assert pickle.loads(pickle.dumps(report)).summary == report.summary
assert json.loads(report.to_json())["schema_version"] == 1
assert all("DIVERGED" in form.upper() for form in (report.to_html(), report.to_markdown(), report.to_junit()))

try:
    logitdiff.assert_parity(reference, reference / 0.7, baselines=[baseline])
    sys.exit("a temperature passed")
except logitdiff.ParityError as error:
    assert isinstance(error, AssertionError) and error.report.verdict == "diverged"
try:
    logitdiff.compare("no-such-file.npy", reference)
    sys.exit("a missing file was compared")
except logitdiff.InputError as error:
    assert isinstance(error, ValueError)

# Files.
logitdiff.save("reference.safetensors", reference, input_ids=ids, metadata={"precision": "fp32"})
logitdiff.pack("golden.safetensors", "reference.safetensors", baseline=baseline, precision="bf16")
assert logitdiff.compare("golden.safetensors", baseline, input_ids=ids).passed
logitdiff.record(source, "decode.safetensors", like="reference.safetensors", precision="fp32", mode="decode")
assert "decode" in logitdiff.inspect("decode.safetensors")
assert logitdiff.weights(folder, folder).verdict == "identical"

# Models.
with logitdiff.capture(model) as run:
    model(ids)
report = logitdiff.compare(source, run, precision="fp32")
assert report.passed and report.layers["first_divergent"] is None


def clamp_the_last_state(model):
    return model.model.norm.register_forward_hook(lambda module, inputs, output: output.clamp(-1, 1))


with clamp_the_last_state(model):
    clamped = model(ids).logits
own = logitdiff.Mistake("norm", "clamps the last hidden state", clamp_the_last_state)
report = logitdiff.diagnose(model, clamped, input_ids=ids, precision="fp32", mistakes=[own])
assert report.diagnosis["proven"] and report.diagnosis["causes"][0]["kind"] == "norm"

# RL batches and servers' replies.
sampled = -torch.empty(16, 200).exponential_(generator=torch.Generator().manual_seed(0))
good_step = logitdiff.rollouts(trainer=sampled, sampler=sampled, mask=torch.ones(16, 200))
assert good_step.passed and good_step.metrics["k3"] == 0
assert not logitdiff.rollouts(trainer=sampled.roll(1, 1), sampler=sampled, baseline=good_step).passed

logprobs = {"tokens": ["The", "tide"], "token_logprobs": [-2.1, -7.4]}
audit = logitdiff.audit({"choices": [{"text": "The tide", "logprobs": logprobs}]})
assert (audit.verdict, audit.findings[0]["check"]) == ("failed", "lost-space")

vocabulary = logitdiff.Vocabulary.load("HuggingFaceTB/SmolLM2-135M-Instruct")
entries = logitdiff.Detokenizer(vocabulary, [26843]).extend([216, 18645, 250], [[], [], [224]])
assert [entry.text for entry in entries] == [" ", "", "你"]
assert (entries[2].bytes, entries[2].offset, entries[2].alternative_texts) == (b"\xa0", 3, ["但"])
