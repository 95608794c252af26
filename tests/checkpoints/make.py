#!/usr/bin/env python3
"""Write the files beside this script: one matrix in each packed format, and what that format's library decodes it to.

make.py      needs torch, safetensors, auto-round, autoawq and compressed-tensors
"""

from pathlib import Path

import torch
from auto_round_extension.torch.qlinear_torch_zp import QuantLinear
from awq.modules.linear.gemm import WQLinear_GEMM
from awq.utils.packing_utils import dequantize_gemm
from compressed_tensors.compressors import (
    FloatQuantizationCompressor,
    IntQuantizationCompressor,
    PackedQuantizationCompressor,
)
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from safetensors.torch import save_file

ROWS, COLUMNS, GROUP = 32, 64, 32


def ranges(weight, bits):
    groups = weight.unflatten(1, (-1, GROUP))
    scales = ((groups.amax(-1) - groups.amin(-1)) / (2**bits - 1)).half().float()
    return scales, (-groups.amin(-1) / scales).round().clamp(1, 2**bits - 1)


def on_the_grid(linear, bits):
    scales, zeros = ranges(linear.weight, bits)
    steps, lifts = scales.repeat_interleave(GROUP, 1), zeros.repeat_interleave(GROUP, 1)
    linear.weight.data = ((linear.weight / steps + lifts).round().clamp(0, 2**bits - 1) - lifts) * steps
    return scales, zeros


def gptq(linear, bits):
    packed = QuantLinear(bits, GROUP, COLUMNS, ROWS, False)
    packed.pack(linear, *on_the_grid(linear, bits), device="cpu")
    tensors = {name: getattr(packed, name).clone() for name in ("qweight", "qzeros", "scales")}
    packed.scales = packed.scales.float()
    return tensors, packed(torch.eye(COLUMNS)).T


def awq(linear):
    scales, zeros = on_the_grid(linear, 4)
    packed = WQLinear_GEMM.from_linear(linear, 4, GROUP, scales=scales.T.contiguous(), zeros=zeros.T.contiguous())
    return packed.state_dict(), dequantize_gemm(packed.qweight, packed.qzeros, packed.scales.float(), 4, GROUP).T


def compressed(linear, compressor, groups, **settings):
    arguments = QuantizationArgs(**settings)
    scheme = QuantizationScheme(targets=["Linear"], weights=arguments)
    scales, zeros = calculate_qparams(groups(linear.weight, torch.amin), groups(linear.weight, torch.amax), arguments)
    tensors = compressor.compress({"weight": linear.weight, "weight_scale": scales, "weight_zero_point": zeros}, scheme)
    return tensors, compressor.decompress(dict(tensors), scheme)["weight"]


def in_groups(weight, extreme):
    return extreme(weight.unflatten(1, (-1, GROUP)), -1)


def in_rows(weight, extreme):
    return extreme(weight, 1, keepdim=True)


def in_blocks(weight, extreme):
    return extreme(weight.unflatten(1, (-1, 16)).unflatten(0, (-1, 16)), (1, 3))


GROUPED = {"strategy": "group", "group_size": GROUP}
FORMATS = {
    "gptq_three": lambda linear: gptq(linear, 3),
    "gptq_four": lambda linear: gptq(linear, 4),
    "gptq_eight": lambda linear: gptq(linear, 8),
    "awq": awq,
    "packed": lambda linear: compressed(linear, PackedQuantizationCompressor, in_groups, num_bits=4, **GROUPED),
    "packed_with_zeros": lambda linear: compressed(
        linear, PackedQuantizationCompressor, in_groups, num_bits=4, symmetric=False, **GROUPED
    ),
    "bytes": lambda linear: compressed(linear, IntQuantizationCompressor, in_rows, strategy="channel"),
    "floats": lambda linear: compressed(linear, FloatQuantizationCompressor, in_rows, type="float", strategy="channel"),
    "floats_in_blocks": lambda linear: compressed(
        linear, FloatQuantizationCompressor, in_blocks, type="float", strategy="block", block_structure=[16, 16]
    ),
}

torch.manual_seed(0)
torch.set_grad_enabled(False)
files = {"quantised": {}, "decoded": {}}
for name, quantise in FORMATS.items():
    tensors, decoded = quantise(torch.nn.Linear(COLUMNS, ROWS, bias=False))
    files["quantised"] |= {f"{name}.{part}": tensor.contiguous() for part, tensor in tensors.items()}
    files["decoded"][f"{name}.weight"] = decoded.float().contiguous()
for name, tensors in files.items():
    save_file(tensors, Path(__file__).parent / f"{name}.safetensors")
