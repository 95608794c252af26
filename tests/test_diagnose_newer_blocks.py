"""Mistakes in the parts that newer families have: recurrent layers, gates, shared experts and their own GLUs.

Each port makes its mistake in another way than the catalogue does.
"""

from __future__ import annotations

import sys

import pytest
import torch
from torch.nn import functional

import logitdiff
from families import load, save_tiny, tiny_config, tokens

IDS = tokens()[:2]
SETTINGS = {
    "qwen3_next": {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]},
    "mamba2": {"num_hidden_layers": 2, "n_groups": 2},
    "gpt_oss": {"num_hidden_layers": 2},
    "gpt2": {"n_layer": 2},
    "phi3": {
        "num_hidden_layers": 2,
        "rope_parameters": {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [1.5] * 4 + [3.0] * 4},
        "max_position_embeddings": 256,
        "original_max_position_embeddings": 64,
    },
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for kind, settings in SETTINGS.items():
        save_tiny(tiny_config(kind, **settings), folder / kind)
        # A norm whose weights are all alike can change places with RoPE.
        model = load(folder / kind, "fp32")
        for name, weight in model.named_parameters():
            if "norm" in name:
                weight.data += 0.3 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(len(name)))
        model.save_pretrained(folder / kind)
    return folder


def one_norm_for_all_groups(port, patch):
    for block in port.backbone.layers:
        block.mixer.norm.group_size = block.mixer.norm.weight.numel()


def gate_before_the_norm(port, patch):
    norm = port.model.layers[0].linear_attn.norm
    norm.forward = lambda states, gate: functional.rms_norm(
        states * functional.silu(gate), norm.weight.shape, norm.weight, norm.variance_epsilon
    )


def taps_in_reverse(port, patch):
    weight = port.model.layers[0].linear_attn.conv1d.weight
    weight.data = weight.data[..., [3, 2, 1, 0]]


def no_silu_after_the_convolution(port, patch):
    port.model.layers[0].linear_attn.activation = None


def no_l2_norm(port, patch):
    patch.setattr(sys.modules[type(port).__module__], "l2norm", lambda x, **_: x)


def rms_norm_for_the_l2_norm(port, patch):
    def l2norm(x, **_):
        return functional.rms_norm(x, x.shape[-1:], eps=1e-6) / x.shape[-1] ** 0.5

    patch.setattr(sys.modules[type(port).__module__], "l2norm", l2norm)


def no_gate_on_attention(port, patch):
    def open_gate(_module, _arguments, output):
        output.unflatten(-1, (-1, 2, 16))[..., 1, :] = 100

    port.model.layers[1].self_attn.q_proj.register_forward_hook(open_gate)


def no_shared_expert(port, patch):
    for block in port.model.layers:
        block.mlp.shared_expert.down_proj.weight.data.zero_()


def no_gate_on_the_shared_expert(port, patch):
    for block in port.model.layers:
        block.mlp.shared_expert_gate.register_forward_hook(lambda _module, _arguments, output: output * 0 + 100)


def norms_after_rope(port, patch):
    attention, code = port.model.layers[1].self_attn, sys.modules[type(port).__module__]
    query_norm, key_norm, rotate = attention.q_norm, attention.k_norm, code.apply_rotary_pos_emb
    attention.q_norm = attention.k_norm = torch.nn.Identity()

    def rotate_and_normalise(*arguments):
        query, key = rotate(*arguments)
        return query_norm(query), key_norm(key)

    patch.setattr(code, "apply_rotary_pos_emb", rotate_and_normalise)


def with_glu(glu):
    def spoil(port, patch):
        for block in port.model.layers:
            block.mlp.experts._apply_gate = glu

    return spoil


def glu_of_gpt_oss(gate, up, offset=1):
    gate = gate.clamp(max=7)
    return gate * torch.sigmoid(1.702 * gate) * (up.clamp(-7, 7) + offset)


def gelu_from_a_table(port, patch):
    halves = torch.arange(2**16, dtype=torch.int32).to(torch.int16).view(torch.float16)
    table = functional.gelu(halves.float(), approximate="tanh").half().float()
    for block in port.transformer.h:
        block.mlp.act.forward = lambda x: table[x.half().view(torch.int16).int() % 2**16]


def long_factors_for_short_prompts(port, patch):
    port.model.rotary_emb.original_inv_freq /= torch.tensor(SETTINGS["phi3"]["rope_parameters"]["long_factor"])


@pytest.mark.parametrize(
    ("kind", "spoil", "words"),
    [
        ("mamba2", one_norm_for_all_groups, "normalises all groups together"),
        ("qwen3_next", gate_before_the_norm, "applies the gate before"),
        ("qwen3_next", taps_in_reverse, "in reverse"),
        ("qwen3_next", no_silu_after_the_convolution, "leaves out the SiLU"),
        ("qwen3_next", no_l2_norm, "leaves out the L2 norm"),
        ("qwen3_next", rms_norm_for_the_l2_norm, "an epsilon of 1.6e-5 in the L2 norm"),
        ("qwen3_next", no_gate_on_attention, "gate on attention's output"),
        ("qwen3_next", no_shared_expert, "nothing from the shared experts"),
        ("qwen3_next", no_gate_on_the_shared_expert, "gate on the shared expert"),
        ("qwen3_next", norms_after_rope, "normalises Q and K after RoPE"),
        ("gpt_oss", with_glu(lambda x: functional.silu(x[..., ::2]) * x[..., 1::2]), "a plain SwiGLU"),
        ("gpt_oss", with_glu(lambda x: glu_of_gpt_oss(x[..., ::2], x[..., 1::2], offset=0)), "by one more than that"),
        ("gpt_oss", with_glu(lambda x: glu_of_gpt_oss(x[..., 1::2], x[..., ::2])), "projections swapped"),
        ("gpt_oss", with_glu(lambda x: glu_of_gpt_oss(*x.chunk(2, -1))), "as two halves"),
        ("gpt2", gelu_from_a_table, "a table of fp16 values"),
        ("phi3", long_factors_for_short_prompts, "takes long_factor where the model takes short_factor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_is_proven(kind, spoil, words, folders):
    port = load(folders / kind, "fp32")
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        spoil(port, patch)
        logits = port(IDS, use_cache=False).logits
    report = logitdiff.diagnose(f"hf:{folders / kind}", logits, input_ids=IDS, precision="fp32")
    assert report.diagnosis["proven"] and words in report.summary, report
    assert not [entry for entry in report.diagnosis["not_tried"] if "cannot run" in entry["reason"]], report


def causes_for(folder, port, sequences):
    with torch.no_grad():
        run = [{"input_ids": ids, "logits": port(ids[None]).logits[0]} for ids in sequences]
    report = logitdiff.diagnose(f"hf:{folder}", run, precision="fp32")
    assert report.diagnosis["proven"], report
    return sorted(cause["kind"] for cause in report.diagnosis["causes"])


def test_a_second_mistake_that_shows_only_in_the_short_sequences(folders):
    port = load(folders / "phi3", "fp32")
    long_factors_for_short_prompts(port, None)
    for block in port.model.layers:
        block.mlp.activation_fn = torch.nn.ReLU()
    assert causes_for(folders / "phi3", port, [IDS.flatten(), IDS[1]]) == ["activation", "rope"]


def test_a_faint_mistake_beside_a_lost_causal_mask(folders):
    port = load(folders / "gpt2", "fp32")
    for block in port.transformer.h:
        block.attn.is_causal, block.mlp.act = False, torch.nn.GELU()
    assert causes_for(folders / "gpt2", port, IDS) == ["activation", "mask"]


def test_a_mistake_in_the_only_layer_of_attention_does_not_tie_with_itself(folders):
    port = load(folders / "qwen3_next", "fp32")
    port.model.layers[1].self_attn.scaling *= 1.3
    assert causes_for(folders / "qwen3_next", port, IDS) == ["attention-scale"]
