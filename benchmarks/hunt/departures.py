"""The departures that were confirmed in an engine's source, each with its remedy."""

from __future__ import annotations

from dataclasses import dataclass

from remedies import Edit, Like, Remedy


@dataclass(frozen=True)
class Departure:
    name: str
    families: tuple[str, ...]
    remedy: Remedy


def _reference(changes: dict[str, object]) -> Remedy:
    return Remedy(settings=changes)


def _mlx(module: str, old: str, new: str) -> Remedy:
    return Remedy(edits=(Edit(f"mlx_lm.models.{module}", old, new),))


def _transformers(family: str, old: str, new: str) -> Remedy:
    return Remedy(edits=(Edit(f"transformers.models.{family}.modeling_{family}", old, new),))


# Longer than any prompt.
_NO_WINDOW = _reference({"sliding_window": 4096})
_DBRX_BASE = _reference({"rope_parameters.rope_theta": 500000.0})
_LONG_FACTORS = _reference({"rope_parameters.short_factor": Like("long_factor")})
# Bamba rotates the first half of each head, so only that half may be permuted.
_PERMUTE_HALF_HEADS = Edit(
    "conversion.llama",
    "        return (weights.reshape(n_head, 2,",
    "        heads = weights.reshape(n_head, 2, -1, weights.shape[1])\n"
    "        turned, kept = heads[:, 0], heads[:, 1]\n"
    "        turned = turned.reshape(n_head, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(kept.shape)\n"
    "        return torch.cat([turned, kept], 1).reshape(weights.shape)\n"
    "        return (weights.reshape(n_head, 2,",
)
_RMS_WITH_BIAS = """class Norm(nn.LayerNorm):
    def forward(self, x):
        return nn.functional.rms_norm(x, self.normalized_shape, self.weight, self.eps) + self.bias


class PhimoeDecoderLayer("""
_PHIMOE = "transformers.models.phimoe.modeling_phimoe"
_PHIMOE_RMS_NORMS = (
    Edit(_PHIMOE, "= nn.LayerNorm(", "= Norm("),
    Edit(_PHIMOE, "class PhimoeDecoderLayer(", _RMS_WITH_BIAS),
)
_ANGLES = "freqs = position_ids[..., None].float() * self.inv_freq.to(device=x.device, dtype=torch.float)"
# The twin's heads have 32 pairs, and its sections of 12, 10 and 10 leave out the last.
_LAST_PAIR_STILL = f"{_ANGLES} * (torch.arange(len(self.inv_freq)) != 31)"
# ggml gets each pair's angle from the one before it, by a product in fp32.
_ANGLES_BY_STEPS = (
    "steps = [position_ids.float(), *[torch.tensor(1e4) ** (-1 / len(self.inv_freq))] * (len(self.inv_freq) - 1)]; "
    "import itertools; freqs = torch.stack([*itertools.accumulate(steps, torch.mul)], -1)"
)
_WITH_GELU = (
    "bloom",
    "falcon",
    "gemma",
    "gemma-4-26B-A4B",
    "gemma2",
    "gemma3",
    "gemma3_text",
    "gemma4",
    "gemma4_text",
    "gemma4_unified",
    "gpt-sw3",
    "gpt2",
    "gpt_bigcode",
    "gpt_neox",
    "mpt",
    "phi",
    "starcoder2",
)

_OF_MLX_LM = [
    Departure("RoPE's base", ("dbrx",), _DBRX_BASE),
    Departure("exact GELU", ("gemma",), _mlx("gemma", "nn.gelu(", "nn.gelu_approx(")),
    Departure("no window", ("gemma2", "mistral", "starcoder2"), _NO_WINDOW),
    Departure("whole heads rotated", ("glm",), _reference({"rope_parameters.partial_rotary_factor": 1.0})),
    Departure(
        "the indexer's epsilon",
        ("GLM-5", "deepseek_v32", "glm_moe_dsa"),
        _mlx("deepseek_v32", "nn.LayerNorm(self.head_dim)", "nn.LayerNorm(self.head_dim, eps=1e-6)"),
    ),
    Departure(
        "the latent norms' epsilon",
        ("glm4_moe_lite",),
        _mlx("glm4_moe_lite", "lora_rank, eps=config.rms_norm_eps)", "lora_rank, eps=1e-6)"),
    ),
    Departure("YaRN truncated", ("gpt-oss-120b",), _reference({"rope_scaling.truncate": True})),
    Departure("exact GELU", ("gpt_bigcode",), _mlx("gpt_bigcode", "nn.gelu(", "nn.gelu_approx(")),
    Departure("tanh GELU", ("gpt_neox",), _mlx("gpt_neox", "nn.gelu_approx(", "nn.gelu(")),
    Departure("YaRN truncated", ("gpt_oss",), _reference({"rope_parameters.truncate": True})),
    Departure(
        "normalised gates",
        ("jamba",),
        _mlx(
            "jamba", "mx.softmax(scores, axis=-1, precise=True)", "mx.take_along_axis(mx.softmax(gates, -1), inds, -1)"
        ),
    ),
    Departure(
        "the latent norms' epsilon",
        ("kimi_linear",),
        _mlx("kimi_linear", "kv_lora_rank, eps=args.rms_norm_eps", "kv_lora_rank, eps=1e-6"),
    ),
    Departure(
        "the latent norms' epsilon",
        ("longcat_flash",),
        _mlx("longcat_flash", "_lora_rank)\n", "_lora_rank, eps=1e-6)\n"),
    ),
    Departure(
        "one norm for all groups",
        ("mamba2",),
        _transformers(
            "mamba2", "group_size=self.intermediate_size // self.n_groups", "group_size=self.intermediate_size"
        ),
    ),
    Departure("a shorter window", ("mimo_v2_flash",), _reference({"sliding_window": 31})),
    Departure("long factors", ("minicpm3", "phi3", "phimoe"), _LONG_FACTORS),
    Departure("the latent norms' epsilon", ("minicpm3",), _mlx("minicpm3", "_lora_rank)\n", "_lora_rank, eps=1e-6)\n")),
    Departure("rotary_dim", ("minimax_m3_vl",), _reference({"rope_parameters.partial_rotary_factor": 0.5})),
    Departure(
        "the blocks' epsilon", ("recurrent_gemma",), _mlx("recurrent_gemma", "RMSNorm(width)", "RMSNorm(width, 1e-6)")
    ),
    Departure("exact GELU", ("starcoder2",), _mlx("starcoder2", "nn.gelu(", "nn.gelu_approx(")),
]
_OF_LLAMA_CPP = [
    Departure("scaled embeddings", ("afmoe",), _reference({"mup_enabled": True})),
    Departure("whole heads permuted", ("bamba",), Remedy(edits=(_PERMUTE_HALF_HEADS,))),
    Departure("GELU in fp16", _WITH_GELU, Remedy(has_fp32_gelu=True)),
    Departure("RoPE's base", ("dbrx",), _DBRX_BASE),
    Departure(
        "groups by their best two",
        ("deepseek_v2",),
        _transformers("deepseek_v2", "self.num_group).max(dim=-1).values", "self.num_group).topk(2).values.sum(-1)"),
    ),
    Departure(
        "windows only with 64 layers",
        ("exaone4", "exaone4_5"),
        _reference({"sliding_window": None, "layer_types": ["full_attention"] * 4}),
    ),
    Departure("tanh GELU", ("falcon",), _reference({"activation": "gelu_pytorch_tanh"})),
    Departure("the mixer's epsilon", ("falcon_mamba",), _reference({"mixer_rms_eps": 1e-05})),
    Departure(
        "a cap by default", ("gemma4", "gemma4_text", "gemma4_unified"), _reference({"final_logit_softcapping": 30.0})
    ),
    Departure("the norms' epsilon", ("glm",), _reference({"rms_norm_eps": 1e-05})),
    Departure(
        "the latent norms' epsilon",
        ("GLM-5", "glm_moe_dsa"),
        _transformers("glm_moe_dsa", "eps: float = 1e-6", "eps: float = 1e-5"),
    ),
    Departure(
        "the indexer's epsilon",
        ("GLM-5", "glm_moe_dsa"),
        _transformers("glm_moe_dsa", "self.head_dim, eps=1e-6", "self.head_dim, eps=0.0"),
    ),
    Departure(
        "the latent norms' epsilon",
        ("glm4_moe_lite",),
        _transformers("glm4_moe_lite", "eps: float = 1e-6", "eps: float = 1e-5"),
    ),
    Departure("YaRN truncated", ("gpt-oss-120b",), _reference({"rope_scaling.truncate": True})),
    Departure("tanh GELU", ("gpt_neox",), _reference({"hidden_act": "gelu_pytorch_tanh"})),
    Departure("YaRN truncated", ("gpt_oss",), _reference({"rope_parameters.truncate": True})),
    Departure("beta_fast", ("Kimi-K2-Instruct",), _reference({"rope_scaling.beta_fast": 32.0})),
    Departure(
        "the latent norms' epsilon",
        ("kimi_linear",),
        _transformers("kimi_linear", "RMSNorm(config.kv_lora_rank)", "RMSNorm(config.kv_lora_rank, 1e-5)"),
    ),
    Departure(
        "the L2 norms' epsilon", ("kimi_linear",), _transformers("kimi_linear", "dim=-1, eps=1e-6", "dim=-1, eps=1e-5")
    ),
    Departure(
        "a fixed pattern of windows",
        ("laguna",),
        _reference({"layer_types": ["full_attention", "sliding_attention", "sliding_attention"]}),
    ),
    Departure(
        "fixed chunks", ("llama4", "llama4_text"), _reference({"attention_chunk_size": 8192, "floor_scale": 8192})
    ),
    Departure(
        "the latent norms' epsilon", ("minicpm3",), _transformers("minicpm3", "eps: float = 1e-6", "eps: float = 1e-5")
    ),
    Departure(
        "short factors",
        ("minicpm3",),
        _reference({"rope_parameters.long_factor": Like("short_factor"), "rope_parameters.attention_factor": 1.0}),
    ),
    Departure("rotary_dim", ("minimax_m3_vl",), _reference({"rope_parameters.partial_rotary_factor": 0.5})),
    Departure("dense without flash attention", ("minimax_m3_vl",), _reference({"index_topk_blocks": 32})),
    Departure("no window", ("mistral", "starcoder2"), _NO_WINDOW),
    Departure("tanh GELU", ("mpt",), _transformers("mpt", 'approximate="none"', 'approximate="tanh"')),
    Departure("a fixed epsilon", ("muse_glimmer",), _reference({"post_norm_eps": 1e-08})),
    Departure("RoPE's rounding", ("muse_glimmer",), _transformers("muse_glimmer", _ANGLES, _ANGLES_BY_STEPS)),
    Departure("long factors", ("phi3", "phimoe"), _LONG_FACTORS),
    Departure("RMSNorm", ("phimoe",), Remedy(edits=_PHIMOE_RMS_NORMS)),
    Departure(
        "softmax gates",
        ("phimoe",),
        _transformers(
            "phimoe",
            "return router_logits, routing_weights,",
            "return router_logits, router_logits.gather(-1, selected_experts).softmax(-1),",
        ),
    ),
    Departure(
        "mscale",
        ("phimoe",),
        _transformers("phimoe", "attention_scaling if mscale is None else mscale", "attention_scaling"),
    ),
    Departure("no epsilon", ("qwen2_5_vl", "qwen2_vl"), _reference({"rms_norm_eps": 0.0})),
    Departure("pairs left unrotated", ("qwen3_vl",), _transformers("qwen3_vl", _ANGLES, _LAST_PAIR_STILL)),
    Departure(
        "the bias centred in bf16",
        ("sarvam_moe",),
        Remedy(edits=(Edit("conversion.bailingmoe", "t = inner()", "t = inner().float()"),)),
    ),
]
DEPARTURES = {"mlx-lm": _OF_MLX_LM, "llama.cpp": _OF_LLAMA_CPP}
