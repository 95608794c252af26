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
]
