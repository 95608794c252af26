"""The departures that were confirmed in an engine's source, each with its remedy."""

from __future__ import annotations

from dataclasses import dataclass

from remedies import Edit, Like, Remedy


@dataclass(frozen=True)
class Departure:
    name: str
    engine: str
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
_ANGLES_BY_STEPS = (
    "steps = [position_ids.float(), *[torch.tensor(1e4) ** (-1 / len(self.inv_freq))] * (len(self.inv_freq) - 1)]; "
    "import itertools; freqs = torch.stack([*itertools.accumulate(steps, torch.mul)], -1)"
)

DEPARTURES = [
    Departure("no window", "mlx-lm", ("gemma2", "mistral", "starcoder2"), _NO_WINDOW),
    Departure("a shorter window", "mlx-lm", ("mimo_v2_flash",), _reference({"sliding_window": 31})),
    Departure("long factors", "mlx-lm", ("minicpm3", "phi3", "phimoe"), _LONG_FACTORS),
    Departure("RoPE's base", "mlx-lm", ("dbrx",), _DBRX_BASE),
    Departure("whole heads rotated", "mlx-lm", ("glm",), _reference({"rope_parameters.partial_rotary_factor": 1.0})),
    Departure("rotary_dim", "mlx-lm", ("minimax_m3_vl",), _reference({"rope_parameters.partial_rotary_factor": 0.5})),
    Departure("exact GELU", "mlx-lm", ("gemma",), _mlx("gemma", "nn.gelu(", "nn.gelu_approx(")),
    Departure("exact GELU", "mlx-lm", ("starcoder2",), _mlx("starcoder2", "nn.gelu(", "nn.gelu_approx(")),
    Departure("tanh GELU", "mlx-lm", ("gpt_neox",), _mlx("gpt_neox", "nn.gelu_approx(", "nn.gelu(")),
    Departure(
        "the indexer's epsilon",
        "mlx-lm",
        ("deepseek_v32", "glm_moe_dsa", "GLM-5"),
        _mlx("deepseek_v32", "nn.LayerNorm(self.head_dim)", "nn.LayerNorm(self.head_dim, eps=1e-6)"),
    ),
    Departure(
        "the latent norms' epsilon",
        "mlx-lm",
        ("glm4_moe_lite",),
        _mlx("glm4_moe_lite", "lora_rank, eps=config.rms_norm_eps)", "lora_rank, eps=1e-6)"),
    ),
    Departure(
        "the latent norms' epsilon",
        "mlx-lm",
        ("longcat_flash",),
        _mlx("longcat_flash", "_lora_rank)\n", "_lora_rank, eps=1e-6)\n"),
    ),
    Departure(
        "normalised gates",
        "mlx-lm",
        ("jamba",),
        _mlx(
            "jamba", "mx.softmax(scores, axis=-1, precise=True)", "mx.take_along_axis(mx.softmax(gates, -1), inds, -1)"
        ),
    ),
    Departure(
        "one norm for all groups",
        "mlx-lm",
        ("mamba2",),
        _transformers(
            "mamba2", "group_size=self.intermediate_size // self.n_groups", "group_size=self.intermediate_size"
        ),
    ),
    Departure(
        "GELU in fp16",
        "llama.cpp",
        (
            "bloom",
            "gemma",
            "gemma2",
            "gemma3",
            "gemma3_text",
            "gpt-sw3",
            "gpt2",
            "gpt_bigcode",
            "gpt_neox",
            "falcon",
            "gemma4",
            "gemma4_text",
            "gemma4_unified",
            "gemma-4-26B-A4B",
            "starcoder2",
            "phi",
            "mpt",
        ),
        Remedy(has_fp32_gelu=True),
    ),
    Departure("scaled embeddings", "llama.cpp", ("afmoe",), _reference({"mup_enabled": True})),
    Departure("RoPE's base", "llama.cpp", ("dbrx",), _DBRX_BASE),
    Departure("the mixer's epsilon", "llama.cpp", ("falcon_mamba",), _reference({"mixer_rms_eps": 1e-5})),
    Departure("the norms' epsilon", "llama.cpp", ("glm",), _reference({"rms_norm_eps": 1e-5})),
    Departure("YaRN truncated", "llama.cpp", ("gpt_oss",), _reference({"rope_parameters.truncate": True})),
    Departure(
        "windows only with 64 layers",
        "llama.cpp",
        ("exaone4", "exaone4_5"),
        _reference({"sliding_window": None, "layer_types": ["full_attention"] * 4}),
    ),
    Departure(
        "groups by their best two",
        "llama.cpp",
        ("deepseek_v2",),
        _transformers("deepseek_v2", "self.num_group).max(dim=-1).values", "self.num_group).topk(2).values.sum(-1)"),
    ),
    Departure(
        "the latent norms' epsilon",
        "llama.cpp",
        ("glm_moe_dsa", "GLM-5"),
        _transformers("glm_moe_dsa", "eps: float = 1e-6", "eps: float = 1e-5"),
    ),
    Departure(
        "the latent norms' epsilon",
        "llama.cpp",
        ("glm4_moe_lite",),
        _transformers("glm4_moe_lite", "eps: float = 1e-6", "eps: float = 1e-5"),
    ),
    Departure(
        "the indexer's epsilon",
        "llama.cpp",
        ("glm_moe_dsa", "GLM-5"),
        _transformers("glm_moe_dsa", "self.head_dim, eps=1e-6", "self.head_dim, eps=0.0"),
    ),
    Departure("whole heads permuted", "llama.cpp", ("bamba",), Remedy(edits=(_PERMUTE_HALF_HEADS,))),
    Departure("no window", "llama.cpp", ("mistral", "starcoder2"), _NO_WINDOW),
    Departure("long factors", "llama.cpp", ("phi3", "phimoe"), _LONG_FACTORS),
    Departure("beta_fast", "llama.cpp", ("Kimi-K2-Instruct",), _reference({"rope_scaling.beta_fast": 32.0})),
    Departure("YaRN truncated", "llama.cpp", ("gpt-oss-120b",), _reference({"rope_scaling.truncate": True})),
    Departure("tanh GELU", "llama.cpp", ("falcon",), _reference({"activation": "gelu_pytorch_tanh"})),
    Departure("tanh GELU", "llama.cpp", ("gpt_neox",), _reference({"hidden_act": "gelu_pytorch_tanh"})),
    Departure("tanh GELU", "llama.cpp", ("mpt",), _transformers("mpt", 'approximate="none"', 'approximate="tanh"')),
    Departure(
        "fixed chunks",
        "llama.cpp",
        ("llama4", "llama4_text"),
        _reference({"attention_chunk_size": 8192, "floor_scale": 8192}),
    ),
    Departure("a fixed epsilon", "llama.cpp", ("muse_glimmer",), _reference({"post_norm_eps": 1e-8})),
    Departure(
        "the latent norms' epsilon",
        "llama.cpp",
        ("kimi_linear",),
        _transformers("kimi_linear", "RMSNorm(config.kv_lora_rank)", "RMSNorm(config.kv_lora_rank, 1e-5)"),
    ),
    Departure(
        "the L2 norms' epsilon",
        "llama.cpp",
        ("kimi_linear",),
        _transformers("kimi_linear", "dim=-1, eps=1e-6", "dim=-1, eps=1e-5"),
    ),
    Departure(
        "the latent norms' epsilon",
        "llama.cpp",
        ("minicpm3",),
        _transformers("minicpm3", "eps: float = 1e-6", "eps: float = 1e-5"),
    ),
    Departure(
        "short factors",
        "llama.cpp",
        ("minicpm3",),
        _reference({"rope_parameters.long_factor": Like("short_factor"), "rope_parameters.attention_factor": 1.0}),
    ),
    Departure("RMSNorm", "llama.cpp", ("phimoe",), Remedy(edits=_PHIMOE_RMS_NORMS)),
    Departure(
        "softmax gates",
        "llama.cpp",
        ("phimoe",),
        _transformers(
            "phimoe",
            "return router_logits, routing_weights,",
            "return router_logits, router_logits.gather(-1, selected_experts).softmax(-1),",
        ),
    ),
    Departure(
        "mscale",
        "llama.cpp",
        ("phimoe",),
        _transformers("phimoe", "attention_scaling if mscale is None else mscale", "attention_scaling"),
    ),
    Departure("exact GELU", "mlx-lm", ("gpt_bigcode",), _mlx("gpt_bigcode", "nn.gelu(", "nn.gelu_approx(")),
    Departure("YaRN truncated", "mlx-lm", ("gpt_oss",), _reference({"rope_parameters.truncate": True})),
    Departure("YaRN truncated", "mlx-lm", ("gpt-oss-120b",), _reference({"rope_scaling.truncate": True})),
    Departure(
        "the latent norms' epsilon",
        "mlx-lm",
        ("kimi_linear",),
        _mlx("kimi_linear", "kv_lora_rank, eps=args.rms_norm_eps", "kv_lora_rank, eps=1e-6"),
    ),
    Departure(
        "the latent norms' epsilon",
        "mlx-lm",
        ("minicpm3",),
        _mlx("minicpm3", "_lora_rank)\n", "_lora_rank, eps=1e-6)\n"),
    ),
    Departure(
        "the blocks' epsilon",
        "mlx-lm",
        ("recurrent_gemma",),
        _mlx("recurrent_gemma", "RMSNorm(width)", "RMSNorm(width, 1e-6)"),
    ),
    Departure("no epsilon", "llama.cpp", ("qwen2_vl", "qwen2_5_vl"), _reference({"rms_norm_eps": 0.0})),
    Departure("pairs left unrotated", "llama.cpp", ("qwen3_vl",), _transformers("qwen3_vl", _ANGLES, _LAST_PAIR_STILL)),
    Departure(
        "RoPE's rounding", "llama.cpp", ("muse_glimmer",), _transformers("muse_glimmer", _ANGLES, _ANGLES_BY_STEPS)
    ),
    Departure(
        "rotary_dim", "llama.cpp", ("minimax_m3_vl",), _reference({"rope_parameters.partial_rotary_factor": 0.5})
    ),
    Departure(
        "a fixed pattern of windows",
        "llama.cpp",
        ("laguna",),
        _reference({"layer_types": ["full_attention", "sliding_attention", "sliding_attention"]}),
    ),
]
