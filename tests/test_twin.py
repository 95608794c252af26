"""`twin` writes a tiny model with the original's features, and its account of what shows is true."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sentencepiece import SentencePieceProcessor

import logitdiff
from command import run
from logitdiff._twin.depth import with_fewer_layers
from logitdiff._twin.shrinking import shrink
from logitdiff._twin.sizes import Heads
from logitdiff._worker.twins import family_of
from skips import NO_SHARED_FOLDER
from support import REAL_MODEL, ROOT

FIELD = ROOT.parent / "shared/field/configs"
SIZES = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_hidden_layers": 40}
# In the spelling of transformers 4, with FP8 weights, and with a type and code of its own.
LATENT_MIXTURE = SIZES | {
    "architectures": ["DeepseekV3ForCausalLM"],
    "model_type": "a_new_type",
    "auto_map": {"AutoConfig": "own.Config"},
    "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
    "torch_dtype": "float16",
    "num_key_value_heads": 32,
    "first_k_dense_replace": 1,
    "n_routed_experts": 256,
    "n_group": 8,
    "topk_group": 4,
    "bos_token_id": 129000,
    "eos_token_id": [129001, 129005],
    "max_position_embeddings": 163840,
    "rope_theta": 50000,
    "rope_scaling": {"type": "yarn", "factor": 40, "original_max_position_embeddings": 4096, "mscale_all_dim": 1.0},
    "a_key_for_other_engines": 3,
}
WINDOWED = SIZES | {"model_type": "gemma2", "num_key_value_heads": 8, "sliding_window": 4096}
PLAIN = SIZES | {"model_type": "llama"}


def folder_with(settings: dict, folder: Path) -> Path:
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(settings))
    return folder


def read(folder: Path, name: str = "config.json"):
    return json.loads((folder / name).read_text())


def contents(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def load(twin: Path, **changes):
    """As a port would run it, with `changes` as its mistakes."""
    options = {"dtype": torch.bfloat16, "attn_implementation": "eager"}
    return transformers.AutoModelForCausalLM.from_pretrained(twin, **options, **changes)


@torch.inference_mode()
def verdict_on(port, twin: Path) -> str:
    prompts = [torch.tensor([prompt]) for prompt in read(twin, "prompts.json")]
    logits = [{"input_ids": ids, "logits": port(ids).logits} for ids in prompts]
    return logitdiff.compare(f"hf:{twin}", logits, precision="bf16").verdict


def twin_of(settings: dict, factory: pytest.TempPathFactory) -> Path:
    folder = factory.mktemp("twin")
    logitdiff.twin(folder_with(settings, folder / "original"), folder / "twin")
    return folder / "twin"


@pytest.fixture(scope="module")
def mixture(tmp_path_factory) -> Path:
    return twin_of(LATENT_MIXTURE, tmp_path_factory)


@pytest.fixture(scope="module")
def windowed(tmp_path_factory) -> Path:
    return twin_of(WINDOWED, tmp_path_factory)


def test_it_keeps_the_spelling_and_drops_the_code_and_the_quantisation(mixture):
    settings = read(mixture)
    assert LATENT_MIXTURE.keys() - settings.keys() == {"auto_map", "quantization_config"}
    assert "rope_parameters" not in settings and "dtype" not in settings
    assert settings["rope_scaling"] == LATENT_MIXTURE["rope_scaling"] | {"original_max_position_embeddings": 256}
    assert settings["max_position_embeddings"] == 256 * 40 < 40 * max(map(len, read(mixture, "prompts.json")))
    assert (settings["model_type"], settings["torch_dtype"]) == ("deepseek_v3", "bfloat16")


def test_its_tensors_are_named_as_published_and_suit_quantisers(mixture):
    tensors = load_file(mixture / "model.safetensors")
    assert {"model.layers.0.mlp.up_proj.weight", "model.layers.1.mlp.experts.15.up_proj.weight"} <= tensors.keys()
    assert {tensor.dtype for tensor in tensors.values()} == {torch.bfloat16}
    assert all(tensor.shape[1] % 256 == 0 for tensor in tensors.values() if tensor.ndim == 2)


def test_every_setting_is_accounted_for(mixture):
    twin = read(mixture, "twin.json")
    shows = {mistake["setting"]: mistake["shows"] for mistake in twin["mistakes"]}
    assert {"rope_theta", "rope_scaling.factor", "rope_interleave", "topk_group", "rms_norm_eps"} <= shows.keys()
    assert set(shows.values()) == {"bf16"}
    assert twin["unread"] == ["a_key_for_other_engines"] and "first_k_dense_replace" in twin["fatal"]
    assert (twin["format_version"], twin["correct_bf16_run"]) == (1, "noise")


def test_a_correct_port_is_not_accused(mixture):
    port = load(mixture)
    port.set_attn_implementation("sdpa")
    assert verdict_on(port, mixture) == "noise"


def test_mistakes_that_no_setting_describes_show_too(mixture):
    without_bias, wrong_epsilon = load(mixture), load(mixture)
    for layer in without_bias.model.layers[1:]:
        layer.mlp.gate.e_score_correction_bias.data.zero_()
    for layer in wrong_epsilon.model.layers:
        layer.self_attn.kv_a_layernorm.variance_epsilon *= 10
    assert verdict_on(without_bias, mixture) == verdict_on(wrong_epsilon, mixture) == "diverged"


@pytest.mark.parametrize(
    "change", [{"sliding_window": 31}, {"rms_norm_eps": 1e-7}, {"attn_logit_softcapping": None}], ids=str
)
def test_other_small_mistakes_than_its_own_show(windowed, change):
    assert verdict_on(load(windowed, **change), windowed) == "diverged"


def test_a_mistake_that_cannot_show_is_listed(tmp_path_factory):
    unreachable = PLAIN | {"model_type": "mistral", "sliding_window": 16384, "max_position_embeddings": 8192}
    mistakes = read(twin_of(unreachable, tmp_path_factory), "twin.json")["mistakes"]
    assert [mistake["setting"] for mistake in mistakes if mistake["shows"] == "never"] == ["sliding_window"]


def test_the_small_tokenizer_is_the_same_in_both_of_its_forms(mixture):
    text, settings = "A twin, with 1,024 tokens: na\u00efve \u2603", read(mixture)
    tokenizer = transformers.AutoTokenizer.from_pretrained(mixture)
    ids = tokenizer(text).input_ids
    assert tokenizer.decode(ids) == text and len(tokenizer) == settings["vocab_size"]
    assert SentencePieceProcessor(str(mixture / "tokenizer.model")).encode(text) == ids
    assert (tokenizer.bos_token_id, tokenizer.eos_token_id) == (settings["bos_token_id"], settings["eos_token_id"][0])


def test_a_family_that_fixes_its_heads_size_and_its_kind_of_tokenizer(tmp_path_factory):
    """Qwen2-VL's code has sections of RoPE for heads of 128, and transformers reads its vocabulary as GPT-2's."""
    twin = twin_of(SIZES | {"model_type": "qwen2_vl", "num_key_value_heads": 4}, tmp_path_factory)
    settings, text = read(twin), "A twin, with 1,024 tokens"
    assert settings["hidden_size"] // settings["num_attention_heads"] == 128 and "text_config" not in settings
    tokenizer = transformers.Qwen2Tokenizer.from_pretrained(twin)
    assert tokenizer.decode(tokenizer(text).input_ids) == text and len(tokenizer) == settings["vocab_size"]


def test_the_command_keeps_a_real_tokenizer(tmp_path):
    said = run("twin", f"hf:{REAL_MODEL}", "-o", tmp_path / "twin", "--seed", 7).stdout
    assert "Mistakes that show in bf16" in said and "rope_theta is ten times too large" in said
    original = Path(hf_hub_download(REAL_MODEL, "tokenizer.json"))
    assert (tmp_path / "twin/tokenizer.json").read_bytes() == original.read_bytes()
    assert read(tmp_path / "twin")["vocab_size"] == 49152 and read(tmp_path / "twin", "twin.json")["seed"] == 7
    assert [file.name for file in tmp_path.iterdir()] == ["twin"]


def test_the_seed_decides_everything_and_an_earlier_twin_is_replaced(tmp_path):
    original, twin = folder_with(PLAIN, tmp_path / "original"), tmp_path / "twins/twin"
    state, made = torch.get_rng_state(), []
    for seed in (1, 2, 1):
        logitdiff.twin(original, twin, seed=seed)
        made.append(contents(twin))
    assert made[0] == made[2] and torch.equal(state, torch.get_rng_state())
    assert all(made[0][name] != made[1][name] for name in ("model.safetensors", "prompts.json"))


@pytest.mark.parametrize(
    ("settings", "kept", "expected"),
    [
        ({"model_type": "gemma3_text", "sliding_window_pattern": 6}, [0, 1, 2, 3, 4, 5], {"sliding_window_pattern": 6}),
        ({"model_type": "bamba", "attn_layer_indices": [19, 29]}, [0, 1, 19], {"attn_layer_indices": [2]}),
        (
            {"model_type": "qwen2", "use_sliding_window": True, "max_window_layers": 28},
            [0, 1, 28],
            {"max_window_layers": 2},
        ),
        (
            {"model_type": "nemotron_h", "hybrid_override_pattern": "M-M-M-M-M*" * 4},
            [0, 1, 9],
            {"hybrid_override_pattern": "M-*"},
        ),
    ],
    ids=["a period", "a list", "a count", "a string"],
)
def test_every_kind_of_layer_is_kept_however_it_is_spelt(settings, kept, expected):
    family = family_of(SIZES | settings)
    fewer, layers = with_fewer_layers(family, family.settings)
    assert layers == kept and family.spell(fewer).items() >= (expected | {"num_hidden_layers": len(kept)}).items()


@pytest.mark.parametrize("kind", ["gemma4", "qwen3_5_moe"])
def test_a_huge_vocabulary_still_fits(kind):
    family = family_of(json.loads(transformers.CONFIG_MAPPING[kind]().to_json_string()))
    tokenizer_bytes = 35_000_000
    settings = shrink(family, with_fewer_layers(family, family.settings)[0], tokenizer_bytes, Heads.FEWER_AND_SMALLER)
    assert settings["text_config"]["vocab_size"] > 240_000
    assert 2 * family.outline(settings).num_parameters() + tokenizer_bytes < 300e6


@pytest.mark.skipif(not FIELD.is_dir(), reason=NO_SHARED_FOLDER)
@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("gemma-4-26B-A4B", "model.language_model.layers.1.experts.gate_up_proj"),
        ("Nemotron-3-Nano-30B-A3B-BF16", "backbone.layers.0.mixer.A_log"),
    ],
)
def test_large_models_from_the_field(name, tensor, tmp_path):
    twin = logitdiff.twin(FIELD / name, tmp_path / "twin")
    shows = [mistake["shows"] for mistake in twin["mistakes"]]
    assert shows.count("bf16") >= 0.9 * len(shows) > 5 and twin["correct_bf16_run"] == "noise"
    assert tensor in load_file(tmp_path / "twin/model.safetensors")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "it has no config.json"),
        ('{"model_type": ', "cannot be read: Expecting value: line 1 column 16"),
        ("[]", "holds no JSON object"),
        ("{}", "has no model_type"),
        ('{"model_type": "unheard_of"}', "has no model of the type unheard_of"),
        ('{"model_type": "t5"}', "only of decoders"),
        ('{"model_type": "bert", "architectures": ["BertForMaskedLM"]}', "BertForMaskedLM is none"),
        ('{"model_type": "llama", "hidden_size": "wide"}', "hidden_size"),
        ('{"model_type": "llama", "num_hidden_layers": 100000000}', "100000000 layers"),
    ],
)
def test_a_bad_configuration_is_refused_and_nothing_is_written(text, cause, tmp_path):
    original = tmp_path / "original"
    original.mkdir()
    if text:
        (original / "config.json").write_text(text)
    with pytest.raises(logitdiff.InputError, match=cause):
        logitdiff.twin(original, tmp_path / "twins/twin")
    assert list(tmp_path.iterdir()) == [original]


def test_no_file_of_the_users_is_overwritten(windowed, tmp_path):
    original, converted = folder_with(PLAIN, tmp_path / "original"), shutil.copytree(windowed, tmp_path / "converted")
    (converted / "model.gguf").write_text("the user's own")
    before = contents(converted)
    for output, cause in [
        (converted, "it holds model.gguf"),
        (converted / "model.gguf", "it is a file"),
        (original, "it holds config.json"),
    ]:
        assert cause in run("twin", original, "-o", output, expect=2).stderr
    assert "it is the model itself" in run("twin", windowed, "-o", windowed, expect=2).stderr
    assert contents(converted) == before and read(original) == PLAIN
