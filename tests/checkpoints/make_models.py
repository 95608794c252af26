#!/usr/bin/env python3
"""Write `models/` beside this script: tiny models in each quantised format, as that format's library writes them.

    make_models.py [FORMAT]...      needs mlx-lm, bitsandbytes, compressed-tensors, auto-round and nvidia-modelopt

Each folder has `logits.npz`, with the library's own logits, and those with a wrong base of RoPE. Where a library's
kernels need a GPU, the logits are transformers' on the weights that the library decodes.
"""

from __future__ import annotations

import json
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

FOLDER = Path(__file__).parent / "models"
SIZES = {
    "vocab_size": 64,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "tie_word_embeddings": True,
}
EXPERTS = {"num_local_experts": 3, "num_experts_per_tok": 2}
ORIGINALS = {
    "llama": {},
    "qwen3_moe": EXPERTS | {"moe_intermediate_size": 32},
    "gpt_oss": EXPERTS | {"intermediate_size": 32, "sliding_window": 8},
}
IDS = torch.randint(3, 64, (2, 32), generator=torch.Generator().manual_seed(0))


def save_original(kind):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SIZES | ORIGINALS[kind]))
    for weight in model.parameters():
        weight.copy_(0.12 * torch.randn_like(weight) + (weight if weight.ndim == 1 else 0))
    model.bfloat16().save_pretrained(FOLDER / kind)


def load(folder, **options):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, **options)


def wrong_rope(folder):
    parameters = json.loads((folder / "config.json").read_text())["rope_parameters"]
    return parameters | {"rope_theta": parameters["rope_theta"] / 2}


def logits_of_transformers(folder, weights=None):
    def run(**settings):
        model = load(folder, **settings)
        model.load_state_dict(weights or {}, strict=False)
        return model(IDS).logits.numpy()

    return run(), run(rope_parameters=wrong_rope(folder))


def save(folder, original, tensors, quantisation):
    folder.mkdir()
    config = json.loads((original / "config.json").read_text()) | {"quantization_config": quantisation}
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    save_file({name: own.contiguous() for name, own in tensors.items()}, folder / "model.safetensors", {"format": "pt"})


def matrix_by_matrix(original, folder, quantise, quantisation):
    """`quantise` gives a matrix's tensors, and what the library decodes them to."""
    tensors, decoded = load_file(original / "model.safetensors"), {}
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        parts, decoded[name] = quantise(tensors.pop(name).float())
        tensors |= {name.removesuffix("weight") + part: tensor for part, tensor in parts.items()}
    save(folder, original, tensors, quantisation)
    return logits_of_transformers(original, decoded)


def mlx(original, folder, **options):
    import mlx.core
    from mlx_lm.utils import load_model, quantize_model, save_config, save_model

    config = json.loads((original / "config.json").read_text())

    def base(parameters):
        # mlx-lm reads the older forms of these settings.
        return {"rope_theta": parameters["rope_theta"], "num_experts": config.get("num_local_experts")}

    def run(parameters):
        model, _ = load_model(folder, model_config=base(parameters))
        return np.array(model(mlx.core.array(IDS.numpy())))

    model, _ = load_model(original, model_config=base(config["rope_parameters"]))
    model.set_dtype(mlx.core.float32)
    model, quantised = quantize_model(model, config, **options)
    save_model(folder, model)
    save_config(quantised, folder / "config.json")
    return run(config["rope_parameters"]), run(wrong_rope(folder))


def bitsandbytes(original, folder, **options):
    config = transformers.BitsAndBytesConfig(bnb_4bit_compute_dtype=torch.float32, **options)
    model = load(original, quantization_config=config, device_map="cpu")
    model.save_pretrained(folder)
    if not options.get("load_in_8bit"):
        return logits_of_transformers(folder)
    # Its int8 kernel rounds the activations as well.
    from bitsandbytes.functional import int8_vectorwise_dequant

    layers = {name: layer.weight for name, layer in model.named_modules() if name.endswith("_proj")}
    decoded = {f"{name}.weight": int8_vectorwise_dequant(own.data, own.SCB) for name, own in layers.items()}
    return logits_of_transformers(original, decoded)


def compressed_tensors(original, folder, scheme):
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config, preset_name_to_scheme
    from compressed_tensors.quantization.lifecycle.forward import fake_quantize
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    model, groups = load(original), {"group_0": preset_name_to_scheme(scheme, ["Linear"])}
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    arguments = groups["group_0"].weights
    layers = {name: layer for name, layer in model.named_modules() if hasattr(layer, "weight_scale")}
    decoded = {}
    for name, layer in layers.items():
        outer = None
        if hasattr(layer, "weight_global_scale"):
            outer = layer.weight_global_scale.copy_(generate_gparam(layer.weight.min(), layer.weight.max()))
        grouped = layer.weight.unflatten(1, (-1, arguments.group_size))
        layer.weight_scale.copy_(calculate_qparams(grouped.amin(-1), grouped.amax(-1), arguments, outer)[0])
        # Its decompression rounds the result to bf16, and this keeps fp32.
        decoded[f"{name}.weight"] = fake_quantize(layer.weight, layer.weight_scale, None, arguments, global_scale=outer)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    return logits_of_transformers(original, decoded)


def modelopt_nvfp4(original, folder):
    # ModelOpt compiles a function as it is imported, with a compiler that torch no longer has.
    torch.jit.script = lambda function: function
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    def quantise(weight):
        packed, scales, outer = NVFP4QTensor.quantize(weight, 16)
        parts = {"weight": packed._quantized_data, "weight_scale": scales, "weight_scale_2": outer}
        return parts, packed.dequantize(torch.float32, scale=scales, double_scale=outer, block_sizes={-1: 16})

    return matrix_by_matrix(original, folder, quantise, {"quant_method": "modelopt", "quant_algo": "NVFP4"})


def auto_round(original, folder, packing, bits):
    from auto_round.data_type.int import quant_tensor_sym
    from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp

    layer_of_packing = {"auto_round": qlinear_torch, "auto_round:auto_gptq": qlinear_torch_zp}

    def quantise(weight):
        rows, columns = weight.shape
        linear = torch.nn.Linear(columns, rows, bias=False)
        linear.weight.data, scales, zero = quant_tensor_sym(weight, bits, 32)
        packed = layer_of_packing[packing].QuantLinear(bits, 32, columns, rows, False)
        packed.pack(linear, scales.reshape(rows, -1), zero, device="cpu")
        parts = {name: getattr(packed, name).clone() for name in ("qweight", "qzeros", "scales")}
        packed.scales = packed.scales.float()
        return parts, packed(torch.eye(columns)).T

    settings = {"quant_method": "auto-round", "bits": bits, "group_size": 32, "sym": True, "packing_format": packing}
    return matrix_by_matrix(original, folder, quantise, settings)


def fp8_in_blocks(original, folder, has_exponents):
    """Without a GPU, transformers decodes such a file as it loads it, but for stacked experts."""
    decoded = {}
    tensors = {name: own for name, own in load(original).state_dict().items() if name != "lm_head.weight"}
    for name in [name for name in tensors if "_proj" in name]:
        blocks = tensors[name].unflatten(-1, (-1, 32)).unflatten(-3, (-1, 32))
        scales = blocks.abs().amax((-3, -1), keepdim=True) / 448
        scales = scales.log2().ceil().exp2() if has_exponents else scales
        codes, shape = (blocks / scales).to(torch.float8_e4m3fn), tensors[name].shape
        tensors[name], decoded[name] = codes.reshape(shape), (codes.float() * scales).reshape(shape)
        tensors[f"{name}_scale_inv"] = scales.squeeze((-3, -1)).to(
            torch.float8_e8m0fnu if has_exponents else torch.float32
        )
    settings = {"quant_method": "fp8", "weight_block_size": [32, 32]} | (
        {"scale_fmt": "ue8m0"} if has_exponents else {}
    )
    save(folder, original, tensors, settings)
    return logits_of_transformers(original, decoded) if "moe" in original.name else logits_of_transformers(folder)


def gpt_oss_mxfp4(original, folder):
    """MLX rounds the experts, and transformers decodes them."""
    import mlx.core

    tensors = load_file(original / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj")]:
        rows = mlx.core.array(tensors.pop(name).mT.float().contiguous().numpy())
        words, scales = (np.array(part) for part in mlx.core.quantize(rows, mode="mxfp4"))
        tensors[f"{name}_blocks"] = torch.from_numpy(words.view(np.uint8)).unflatten(-1, (-1, 16))
        tensors[f"{name}_scales"] = torch.from_numpy(scales)
    save(folder, original, tensors, {"quant_method": "mxfp4"})
    decoded = AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=transformers.Mxfp4Config(dequantize=True)
    )
    return logits_of_transformers(original, decoded.state_dict())


FORMATS = {
    "llama.mlx_4bit": partial(mlx, group_size=32, bits=4),
    "llama.mlx_3bit": partial(mlx, group_size=64, bits=3),
    "llama.mlx_mxfp4": partial(mlx, group_size=32, bits=4, mode="mxfp4"),
    "llama.mlx_nvfp4": partial(mlx, group_size=16, bits=4, mode="nvfp4"),
    "llama.mlx_mxfp8": partial(mlx, group_size=32, bits=8, mode="mxfp8"),
    "qwen3_moe.mlx_6bit": partial(mlx, group_size=32, bits=6),
    "llama.bnb_nf4": partial(
        bitsandbytes, load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    ),
    "llama.bnb_fp4": partial(bitsandbytes, load_in_4bit=True, bnb_4bit_quant_type="fp4"),
    "llama.bnb_int8": partial(bitsandbytes, load_in_8bit=True),
    "llama.ct_nvfp4": partial(compressed_tensors, scheme="NVFP4A16"),
    "llama.ct_mxfp4": partial(compressed_tensors, scheme="MXFP4A16"),
    "llama.ct_mxfp8": partial(compressed_tensors, scheme="MXFP8A16"),
    "llama.modelopt_nvfp4": modelopt_nvfp4,
    "llama.auto_round": partial(auto_round, packing="auto_round", bits=4),
    "llama.auto_round_as_gptq": partial(auto_round, packing="auto_round:auto_gptq", bits=4),
    "llama.fp8_e8m0": partial(fp8_in_blocks, has_exponents=True),
    "qwen3_moe.fp8_stacked": partial(fp8_in_blocks, has_exponents=False),
    "gpt_oss.mxfp4": gpt_oss_mxfp4,
}


def main(names):
    torch.set_grad_enabled(False)
    transformers.utils.logging.disable_progress_bar()
    for kind in ORIGINALS:
        save_original(kind)
    for name in names or FORMATS:
        folder = FOLDER / name
        shutil.rmtree(folder, ignore_errors=True)
        right, wrong = FORMATS[name](FOLDER / name.partition(".")[0], folder)
        np.savez(folder / "logits.npz", input_ids=IDS.numpy(), right=right, wrong=wrong)
    for unneeded in FOLDER.glob("*/generation_config.json"):
        unneeded.unlink()


if __name__ == "__main__":
    main(sys.argv[1:])
