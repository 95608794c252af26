"""Dumps of ONNX Runtime, by `logitdiff.capture`."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import MethodType

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, numpy_helper
from onnx.helper import make_node

import logitdiff

from .faults import Change, Changes
from .reading import Dump

_ONLY_MOVES = re.compile(
    r"/(Cast|Concat|Expand|Flatten|Identity|Reshape|Slice|Split|Squeeze|Transpose|Unsqueeze)[^/]*$"
)
_KEEPS_THE_SHAPE = re.compile(r"/(Add|Mul|Div|Neg|Tanh|LayerNormalization)(_\d+)?$")


def export(folder: Path, output: Path, precision: str = "fp32") -> Path:
    """For any number of tokens, without a cache. The nodes' names are the modules' paths, as in Optimum's exports."""
    import torch
    from transformers import AutoModelForCausalLM

    class Logits(torch.nn.Module):
        def __init__(self, whole) -> None:
            super().__init__()
            for name, child in whole.named_children():
                self.add_module(name, child)
            self.call = whole.forward

        def forward(self, input_ids):
            return self.call(input_ids=input_ids, attention_mask=torch.ones_like(input_ids), use_cache=False).logits

    dtype = {"fp32": torch.float32, "fp16": torch.float16}[precision]
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, attn_implementation="eager").eval()
    for name, module in model.named_modules():
        if name.endswith(".experts"):
            module.forward = MethodType(_every_expert, module)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Logits(model).eval(),
            (torch.arange(3, 10)[None],),
            output,
            input_names=["input_ids"],
            output_names=["logits"],
            dynamic_axes={"input_ids": {1: "positions"}},
            opset_version=18,
            dynamo=False,
        )
    return output


def _every_expert(experts, states, chosen, weights):
    """A trace cannot follow the routing. So each expert takes every token, and most get a weight of 0."""
    total = 0
    for index, (gate_up, down) in enumerate(zip(experts.gate_up_proj, experts.down_proj, strict=True)):
        gate, up = (states @ gate_up.t()).split(down.shape[1], -1)
        total = total + (experts.act_fn(gate) * up) @ down.t() * (weights * (chosen == index)).sum(-1, keepdim=True)
    return total


def session_of(model: Path | bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class OnnxRuntime:
    def __init__(self, model: Path) -> None:
        self._model = model

    def dump(self, path: Path, tokens: Sequence[int], changes: Changes | None = None) -> None:
        session = session_of(self._spoiled(changes).SerializeToString() if changes else self._model)
        with logitdiff.capture(session, ops=True) as run:
            session.run(None, {"input_ids": np.array([tokens])})
        # The nodes that do the spoiling stand for the inside of one wrong kernel.
        logitdiff.save(path, {name: run[name] for name in run if not name.startswith("spoiling/")})

    def can_spoil(self, name: str, dump: Dump) -> bool:
        return "/" in name and ":" not in name and not _ONLY_MOVES.search(name)

    def can_skip(self, name: str, dump: Dump) -> bool:
        nodes = onnx.load(self._model).graph.node
        first_input = next(node.input[0] for node in nodes if node.name == name)
        source = next((node.name for node in nodes if first_input in node.output), None)
        return bool(_KEEPS_THE_SHAPE.search(name)) and source in dump and dump[source].shape == dump[name].shape

    def _spoiled(self, changes: Changes) -> onnx.ModelProto:
        """The last of the added nodes takes over the name and the output of the spoiled one."""
        model = onnx.load(self._model)
        nodes = []
        for node in model.graph.node:
            if node.name not in changes:
                nodes.append(node)
            elif (change := changes[node.name]) is None:
                nodes.append(make_node("Identity", node.input[:1], node.output, node.name))
            else:
                nodes += _changing(node, change)
        graph = onnx.helper.make_graph(nodes, "spoiled", model.graph.input, model.graph.output, model.graph.initializer)
        return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _changing(node: onnx.NodeProto, change: Change) -> list[onnx.NodeProto]:
    name, output, nodes = node.name, node.output[0], [node]
    node.name = node.output[0] = right = f"spoiling/{name}"

    def add(op: str, *inputs: str, **attributes) -> str:
        value = f"spoiling/{name}/{len(nodes)}"
        nodes.append(make_node(op, inputs, [value], value, **attributes))
        return value

    sources, scales, offsets, flat = (
        add("Constant", value=numpy_helper.from_array(array)) for array in (*change, np.array([-1]))
    )
    values = add("Gather", add("Reshape", add("Cast", right, to=TensorProto.FLOAT), flat), sources)
    wrong = add("CastLike", add("Add", add("Mul", values, scales), offsets), right)
    return [*nodes, make_node("Identity", [wrong], [output], name)]
