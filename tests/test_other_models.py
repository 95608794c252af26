"""Encoders, rerankers, encoder-decoders, speech and vision-language models, each in a correct and a damaged run."""

from __future__ import annotations

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

import families
import logitdiff
from command import report, run

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
T5, WHISPER = "google-t5/t5-small", "openai/whisper-tiny"
TEXTS = [
    "The harbour froze early that year, and the boats stayed in until the middle of March.",
    "Compilers check types.",
    "She asked whether the train to the coast still stopped at the old junction.",
    "Bread needs flour, water, salt and time.",
]
PRECISIONS = pytest.mark.parametrize("precision", families.DTYPES)

pytestmark = pytest.mark.usefixtures("quick_bf16")


def encoded(name, *texts):
    return dict(AutoTokenizer.from_pretrained(name)(*texts, padding=True, return_tensors="pt"))


@torch.inference_mode()
def lose_a_head(matrix):
    matrix[:, :32] = 0


def mean_unit(states, mask):
    summed = (states * mask[..., None].to(states.dtype)).sum(1)
    return torch.nn.functional.normalize(summed / mask.sum(1, keepdim=True), dim=-1)


@PRECISIONS
@pytest.mark.parametrize("key", ["last_hidden_state", "embeddings"])
def test_an_embedding_model(key, precision):
    model, inputs = families.load(MINILM, precision, AutoModel), encoded(MINILM, TEXTS)

    @torch.inference_mode()
    def judged():
        states = model(**inputs).last_hidden_state
        rows = mean_unit(states, inputs["attention_mask"]) if key == "embeddings" else states
        return logitdiff.compare(f"hf:{MINILM}", inputs | {key: rows}, precision=precision)

    correct = judged()
    lose_a_head(model.encoder.layer[3].attention.output.dense.weight)
    damaged = judged()
    assert correct.passed, correct
    assert damaged.verdict == "diverged", damaged
    assert damaged.metrics["cosine"]["min"] < correct.metrics["cosine"]["min"] > 0.999
    assert "cosine" in str(damaged) and "KL" not in str(damaged)


def test_onnx_runtime_and_a_pooling_that_counts_padding(tmp_path):
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    inputs = {name: tensor.numpy() for name, tensor in encoded(MINILM, TEXTS).items()}
    mask = torch.from_numpy(inputs["attention_mask"])

    def judged(given, pooled_over):
        [states] = session.run(None, inputs | given)
        vectors = mean_unit(torch.from_numpy(states), pooled_over).numpy()
        np.savez(tmp_path / "onnx.npz", **inputs, last_hidden_state=states, embeddings=vectors)
        return logitdiff.compare(f"hf:{MINILM}", tmp_path / "onnx.npz")

    assert judged({}, mask).verdict == "noise"
    assert judged({"attention_mask": np.ones_like(mask)}, mask).verdict == "diverged"
    pooling = judged({}, torch.ones_like(mask))
    assert (pooling.verdict, pooling.layers["first_divergent_state"]) == ("diverged", "embeddings"), pooling


def test_pooling_is_asked_for_where_the_model_does_not_say(tmp_path):
    model, inputs = AutoModel.from_pretrained(MINILM).eval(), encoded(MINILM, TEXTS)
    model.save_pretrained(tmp_path)
    candidate = inputs | {"embeddings": model(**inputs).last_hidden_state[:, 0]}
    with pytest.raises(logitdiff.InputError, match="Add ,pooling=mean"):
        logitdiff.compare(f"hf:{tmp_path}", candidate)
    assert logitdiff.compare(f"hf:{tmp_path},pooling=cls", candidate).passed
    assert logitdiff.compare(f"hf:{tmp_path},pooling=mean", candidate).verdict == "diverged"


@PRECISIONS
def test_a_reranker_that_loses_its_token_types(precision):
    model = families.load(RERANKER, precision, transformers.AutoModelForSequenceClassification)
    inputs = encoded(RERANKER, [text for text in TEXTS for _ in TEXTS], TEXTS * len(TEXTS))

    def judged(**changes):
        scores = model(**inputs | changes).logits[:, 0]
        return logitdiff.compare(f"hf:{RERANKER}", inputs | {"logits": scores}, precision=precision)

    assert (correct := judged()).passed, correct
    assert judged(token_type_ids=None).verdict == "diverged"


@PRECISIONS
def test_t5_with_the_activations_of_both_halves(precision):
    model = families.load(T5, precision, transformers.AutoModelForSeq2SeqLM)
    answers = encoded(T5, TEXTS[::-1][:3])
    inputs = encoded(T5, ["summarize: " + text for text in TEXTS[:3]]) | {
        "decoder_input_ids": model.prepare_decoder_input_ids_from_labels(answers["input_ids"]),
        "decoder_attention_mask": answers["attention_mask"],
    }
    states = {}
    for path in [f"{half}.block.{number}" for half in ("decoder", "encoder") for number in range(6)]:
        model.get_submodule(path).register_forward_hook(lambda *call, path=path: states.update({path: call[2][0]}))

    @torch.inference_mode()
    def judged():
        logits = model(**inputs).logits
        return logitdiff.compare(
            f"hf:{T5}", inputs | dict(sorted(states.items())) | {"logits": logits}, precision=precision
        )

    assert (correct := judged()).passed, correct
    assert len(correct.layers["states"]) == 12
    lose_a_head(model.encoder.block[2].layer[0].SelfAttention.o.weight)
    damaged = judged()
    assert (damaged.verdict, damaged.layers["first_divergent_state"]) == ("diverged", "encoder.block.2"), damaged


def speech():
    time = np.arange(48_000) / 16_000
    sounds = [np.sin(2 * np.pi * pitch * time * (1 + time)) * np.sin(7 * time) for pitch in (180, 310)]
    extract = transformers.AutoFeatureExtractor.from_pretrained(WHISPER)
    words = AutoTokenizer.from_pretrained(WHISPER)(TEXTS[0], return_tensors="pt").input_ids
    features = extract(sounds, sampling_rate=16_000, return_tensors="pt").input_features
    return {"input_features": features[:1], "decoder_input_ids": words}


@PRECISIONS
def test_whisper(precision):
    model, inputs = families.load(WHISPER, precision, transformers.AutoModelForSpeechSeq2Seq), speech()
    given = inputs | {"input_features": inputs["input_features"].to(model.dtype)}
    assert (
        correct := logitdiff.compare(f"hf:{WHISPER}", families.run_of(model, **given), precision=precision)
    ).passed, correct
    lose_a_head(model.model.encoder.layers[1].self_attn.out_proj.weight)
    assert (
        logitdiff.compare(f"hf:{WHISPER}", families.run_of(model, **given), precision=precision).verdict == "diverged"
    )


@pytest.mark.parametrize(("name", "missing"), [(WHISPER, "input_features"), (T5, "decoder_input_ids")])
def test_a_missing_input_is_named(name, missing):
    with pytest.raises(logitdiff.InputError, match=f"Save `{missing}`"):
        logitdiff.compare(
            f"hf:{name}", {"input_ids": np.array([[5, 6, 7]]), "logits": np.zeros((1, 3, 99), np.float32)}
        )


IMAGE = families.VOCABULARY - 1


def llava():
    vision = families.tiny_config("clip_vision_model")
    vision.image_size, vision.patch_size = 32, 8
    config = transformers.LlavaConfig(
        vision_config=vision, text_config=families.tiny_config("llama"), image_token_id=IMAGE
    )
    return config, {"pixel_values": torch.randn(3, 3, 32, 32)}


def mistral3():
    vision = families.tiny_config("pixtral")
    vision.image_size, vision.patch_size = 64, 8
    text = families.tiny_config("mistral")
    config = transformers.Mistral3Config(vision_config=vision, text_config=text, image_token_index=IMAGE)
    return config, {"pixel_values": torch.randn(3, 3, 64, 64), "image_sizes": torch.full((3, 2), 64)}


def qwen3_vl():
    config = families.tiny_config("qwen3_vl")
    config.image_token_id, config.vision_config.deepstack_visual_indexes = IMAGE, [1]
    config.text_config.rope_parameters["mrope_section"] = [4, 2, 2]
    is_image = torch.zeros_like(families.tokens())
    is_image[:, 2:18] = 1
    grids = torch.tensor([[1, 8, 8]] * 3)
    return config, {"pixel_values": torch.randn(192, 1536), "image_grid_thw": grids, "mm_token_type_ids": is_image}


@pytest.mark.parametrize("make", [llava, mistral3, qwen3_vl])
def test_a_vision_language_model(make, tmp_path):
    torch.manual_seed(0)
    config, images = make()
    loader, ids = transformers.AutoModelForImageTextToText, families.tokens()
    ids[:, 2:18] = IMAGE
    families.save_tiny(config, tmp_path, loader)
    for precision in families.DTYPES:
        model = families.load(tmp_path, precision, loader)
        inputs = images | {"input_ids": ids, "pixel_values": images["pixel_values"].to(model.dtype)}
        assert logitdiff.compare(f"hf:{tmp_path}", families.run_of(model), precision=precision).passed
        correct = logitdiff.compare(f"hf:{tmp_path}", families.run_of(model, **inputs), precision=precision)
        assert correct.passed, correct
        # The port reads its images in another order than it says.
        damaged = families.run_of(model, **inputs | {"pixel_values": inputs["pixel_values"].flip(1)})
        assert logitdiff.compare(f"hf:{tmp_path}", {**damaged, **inputs}, precision=precision).verdict == "diverged"


def test_the_command_records_an_encoder_for_later_and_maps_a_ports_own_names(tmp_path):
    model, inputs = AutoModel.from_pretrained(MINILM).eval(), encoded(MINILM, TEXTS)
    lose_a_head(model.encoder.layer[4].attention.output.dense.weight)
    with torch.inference_mode():
        output = model(**inputs, output_hidden_states=True)
    blocks = {f"block_{number}": state.clone() for number, state in enumerate(output.hidden_states[1:])}
    port, reference = tmp_path / "port.safetensors", tmp_path / "reference.safetensors"
    save_file(inputs | blocks | {"last_hidden_state": output.last_hidden_state}, port)

    direct = report("compare", f"hf:{MINILM}", port, "--layer-map", "encoder.layer.*=block_*", expect=1)
    assert (direct["layers"]["first_divergent"], direct["layers"]["first_divergent_state"]) == (4, "encoder.layer.4")
    run("record", f"hf:{MINILM}", "--like", port, "--layers", "-o", reference)
    later = report("compare", reference, port, "--precision=fp32", "--layer-map", "layers.*=block_*", expect=1)
    assert later["layers"]["first_divergent"] == 4
    assert "decoder of text" in run("diagnose", f"hf:{MINILM}", port, expect=2).stderr
