//! What llama.cpp's converter does to each architecture beyond renaming it, and what its engine takes for granted.
//!
//! `benchmarks/conversions.py` checks every row against the converter. A GGUF file of any other architecture cannot pass,
//! since nothing says what form its tensors should have.

use Quirk::*;

pub struct Architecture {
    /// In GGUF.
    pub name: &'static str,
    /// The values of `model_type` in config.json, without any `_text` at the end.
    model_types: &'static str,
    quirks: &'static [Quirk],
    /// Settings that the converter leaves out, and that the engine fixes whatever config.json says.
    fixed_in_engine: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quirk {
    /// llama.cpp's RoPE pairs neighbours where transformers' pairs halves, so the rows of Q and K are permuted.
    PairsNeighbours,
    /// transformers adds 1 to the norms as it runs, and llama.cpp as it converts.
    NormsPlusOne,
    /// MLX does so too.
    NormsPlusOneInMlx,
    /// `post_attention_layernorm` keeps that name in GGUF, where it would be `ffn_norm`.
    PostAttentionNorm,
    /// `ffn_up` holds the gate and then the up projection.
    GateInUp,
    /// transformers stores the layers' matrices [in, out].
    TransposedMatrices,
    /// transformers stores stacked experts [in, out].
    TransposedExperts,
    /// The gate's and the up projection's lines alternate in stacked experts.
    InterleavedExperts,
    /// GGUF has the first value head of every key head, then the second, and so on.
    TiledValueHeads,
    /// Where no pattern is stated, one in so many layers has full attention and the others slide.
    SlidingPeriod(usize),
    /// Layers with a sliding window do not scale RoPE.
    UnscaledSlidingRope,
    /// Nor do they share the other layers' base. Where none is stated, it is 10,000.
    OwnSlidingBase,
    /// RoPE is off where `rope.scaling.finetuned` is false.
    RopeSwitch,
    NoRope,
    /// `yarn_log_multiplier` is a tenth of `mscale_all_dim`.
    TenthOfMscale,
}

const fn row(
    name: &'static str,
    model_types: &'static str,
    quirks: &'static [Quirk],
    fixed_in_engine: &'static str,
) -> Architecture {
    Architecture {
        name,
        model_types,
        quirks,
        fixed_in_engine,
    }
}

const GEMMA_3: &[Quirk] = &[
    NormsPlusOne,
    PostAttentionNorm,
    SlidingPeriod(6),
    UnscaledSlidingRope,
    OwnSlidingBase,
];
const GEMMA_3N: &[Quirk] = &[PostAttentionNorm, SlidingPeriod(5), UnscaledSlidingRope, OwnSlidingBase];
const GPT_OSS: &[Quirk] = &[
    PostAttentionNorm,
    TransposedExperts,
    InterleavedExperts,
    SlidingPeriod(2),
];
const QWEN_3_NEXT: &[Quirk] = &[NormsPlusOne, NormsPlusOneInMlx, PostAttentionNorm];
const QWEN_3_5: &[Quirk] = &[NormsPlusOne, NormsPlusOneInMlx, PostAttentionNorm, TiledValueHeads];
const GRANITE: &[Quirk] = &[PairsNeighbours, RopeSwitch];

#[rustfmt::skip]
const ARCHITECTURES: &[Architecture] = &[
    row("arcee", "arcee", &[PairsNeighbours], ""),
    row("cohere2", "cohere2", &[SlidingPeriod(4)], "layer_types"),
    row("command-r", "cohere", &[], ""),
    row("deepseek2", "deepseek_v2 deepseek_v3 glm4_moe_lite kimi_k2", &[TenthOfMscale], "topk_method"),
    row("deepseek32", "deepseek_v32", &[TenthOfMscale], ""),
    row("dots1", "dots1", &[], ""),
    row("ernie4_5", "ernie4_5", &[], ""),
    row("ernie4_5-moe", "ernie4_5_moe", &[], ""),
    row("exaone4", "exaone4", &[PostAttentionNorm, SlidingPeriod(4)], ""),
    row("gemma", "gemma", &[NormsPlusOne], "hidden_activation"),
    row("gemma2", "gemma2", &[NormsPlusOne, PostAttentionNorm, SlidingPeriod(2)], "layer_types"),
    row("gemma3", "gemma3", GEMMA_3, "layer_types"),
    row("gemma3n", "gemma3n", GEMMA_3N, ""),
    row("gemma4", "gemma4", GEMMA_3N, "use_bidirectional_attention"),
    row("glm-dsa", "glm_moe_dsa", &[TenthOfMscale], "scoring_func"),
    row("glm4", "glm4", &[GateInUp], ""),
    row("glm4moe", "glm4_moe", &[PostAttentionNorm], "scoring_func"),
    row("gpt-oss", "gpt_oss", GPT_OSS, "layer_types"),
    row("gpt2", "gpt2", &[TransposedMatrices, NoRope], ""),
    row("granite", "granite granitemoehybrid", GRANITE, ""),
    row("granitehybrid", "granitemoehybrid bamba", GRANITE, ""),
    row("granitemoe", "granitemoe granitemoeshared granitemoehybrid", GRANITE, ""),
    row("hunyuan-dense", "hunyuan_v1_dense", &[], ""),
    row("jamba", "jamba", &[NoRope], ""),
    row("lfm2", "lfm2", &[], "intermediate_size"),
    row("lfm2moe", "lfm2_moe", &[], "norm_topk_prob"),
    row("llama", "llama mistral mixtral", &[PairsNeighbours], "sliding_window"),
    row("llama4", "llama4", &[TransposedExperts], ""),
    row("mamba", "mamba falcon_mamba", &[NoRope], ""),
    row("mamba2", "mamba2", &[NoRope], ""),
    row("minimax-m2", "minimax_m2", &[], ""),
    row("mistral3", "ministral3 mistral", &[PairsNeighbours], "sliding_window"),
    row("nemotron", "nemotron", &[NormsPlusOne], ""),
    row("nemotron_h", "nemotron_h", &[PairsNeighbours, NoRope], "intermediate_size"),
    row("nemotron_h_moe", "nemotron_h", &[PairsNeighbours, NoRope], "intermediate_size"),
    row("olmo", "olmo", &[PairsNeighbours], ""),
    row("olmo2", "olmo2 olmo3", &[PostAttentionNorm, SlidingPeriod(4), UnscaledSlidingRope], ""),
    row("olmoe", "olmoe", &[], "norm_topk_prob"),
    row("phi2", "phi", &[], ""),
    row("phi3", "phi3", &[GateInUp], ""),
    row("phimoe", "phimoe", &[], "rope_scaling.long_mscale rope_scaling.short_mscale"),
    row("qwen2", "qwen2", &[], ""),
    row("qwen2moe", "qwen2_moe", &[], "norm_topk_prob"),
    row("qwen3", "qwen3", &[], ""),
    row("qwen35", "qwen3_5", QWEN_3_5, ""),
    row("qwen35moe", "qwen3_5_moe", QWEN_3_5, "norm_topk_prob"),
    row("qwen3moe", "qwen3_moe", &[], "norm_topk_prob"),
    row("qwen3next", "qwen3_next", QWEN_3_NEXT, "norm_topk_prob"),
    row("seed_oss", "seed_oss", &[PostAttentionNorm], ""),
    row("smollm3", "smollm3", &[PairsNeighbours], ""),
    row("stablelm", "stablelm", &[], ""),
    row("starcoder2", "starcoder2", &[], "sliding_window"),
];

impl Architecture {
    pub fn named(name: &str) -> Option<&'static Self> {
        ARCHITECTURES.iter().find(|own| own.name == name)
    }

    pub fn of_model_type(model_type: &str) -> Option<&'static Self> {
        ARCHITECTURES.iter().find(|own| own.converts(model_type))
    }

    pub fn converts(&self, model_type: &str) -> bool {
        lists(self.model_types, model_type.trim_end_matches("_text"))
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    pub fn sliding_period(&self) -> Option<usize> {
        self.quirks.iter().find_map(|quirk| match quirk {
            SlidingPeriod(period) => Some(*period),
            _ => None,
        })
    }

    pub fn fixes(&self, setting: &str) -> bool {
        lists(self.fixed_in_engine, setting)
    }
}

/// Whether `word` is among the words of `list`.
pub fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|own| own == word)
}
