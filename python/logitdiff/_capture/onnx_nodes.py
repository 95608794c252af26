"""Gets every node's output of a model of ONNX. A session gives only its graph's outputs, so this makes a second one."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import onnxruntime

from .._errors import InputError

_FLOATS = {"tensor(float)", "tensor(float16)", "tensor(double)"}
_BFLOAT16 = "tensor(bfloat16)"
_EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
# These give a constant, of which only the shape depends on the input.
_ALLOCATES = {"ConstantOfShape"}


class NodeSession:
    """The session's model, options and providers, with the values of all nodes as outputs."""

    def __init__(self, session: Any) -> None:
        try:
            import onnx
        except ImportError:
            raise InputError(
                "ops=True needs the package onnx to read the session's graph.\nRun: pip install onnx"
            ) from None
        self._onnx = onnx
        model = self._model_of(session)
        graph = model.graph
        data_folder = _resolve_external_data(graph, session._model_path) if session._model_path else None
        self._names = {value: _name(node, value) for node in _computing_nodes(graph) for value in node.output if value}
        given = {output.name for output in graph.output}
        graph.output.extend(onnx.ValueInfoProto(name=value) for value in self._names if value not in given)

        # Only the runtime knows the types of all values, since a graph may hold its private ops.
        self._session = _like(session, model, data_folder)
        types = {output.name: output.type for output in self._session.get_outputs()}
        self._fetched = {value: value for value in self._names if types[value] in _FLOATS | {_BFLOAT16}}
        if narrow := [value for value in self._fetched if types[value] == _BFLOAT16]:
            # `run` cannot return bf16, and fp32 holds each such value exactly.
            for value in narrow:
                self._fetched[value] = wide = f"{value} in fp32"
                graph.node.append(onnx.helper.make_node("Cast", [value], [wide], to=onnx.TensorProto.FLOAT))
                graph.output.append(onnx.ValueInfoProto(name=wide))
            del self._session
            self._session = _like(session, model, data_folder)

    def _model_of(self, session: Any) -> Any:
        from google.protobuf.message import DecodeError

        try:
            if session._model_path:
                return self._onnx.load(session._model_path, format="protobuf", load_external_data=False)
            return self._onnx.load_from_string(session._model_bytes)
        except (OSError, DecodeError) as error:
            raise InputError(
                f"the session's model cannot be read again: {str(error).rstrip('.')}.\n"
                "Make the session from an .onnx file that stays in place, or from its bytes. An .ort file does not do."
            ) from error

    def run(self, feed: Mapping[str, Any], options: Any) -> Iterator[tuple[str, str, Any]]:
        """The two halves of each value's name, and its floats, in the graph's order."""
        results = self._session.run(list(self._fetched.values()), feed, options) if self._fetched else []
        bfloat16 = self._onnx.helper.tensor_dtype_to_np_dtype(self._onnx.TensorProto.BFLOAT16)
        for (value, fetched), values in zip(self._fetched.items(), results, strict=True):
            yield *self._names[value], values if fetched == value else values.astype(bfloat16)


def _computing_nodes(graph: Any) -> Iterator[Any]:
    """Those that depend on the graph's inputs. The others give weights, transposed or dequantised perhaps."""
    varying = {value.name for value in graph.input} - {weight.name for weight in graph.initializer}
    waiting = list(graph.node)
    # The standard asks for nodes in the order of their use. The runtime does not, and its own tools append theirs.
    unmade = {value for node in waiting for value in node.output if value}
    while waiting:
        later = []
        for node in waiting:
            inputs = _inputs(node)
            if inputs & unmade:
                later.append(node)
                continue
            unmade.difference_update(node.output)
            if inputs & varying:
                varying.update(value for value in node.output if value)
                if node.op_type not in _ALLOCATES:
                    yield node
        waiting = later if len(later) < len(waiting) else []


def _inputs(node: Any) -> set[str]:
    """A branch or a loop also reads values from around it."""
    inputs = set(node.input)
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value for inner in body.node for value in inner.output} | {value.name for value in body.input}
        inputs |= set().union(*map(_inputs, body.node)) - own
    return inputs


def _name(node: Any, value: str) -> tuple[str, str]:
    """The node's own name where that is a path, such as `/model/layers.0/mlp/Mul`, and else with its type added."""
    place, _, last = node.name.rpartition("/")
    return (place, last) if "/" in node.name else (node.name or value, node.op_type)


def _like(session: Any, model: Any, data_folder: str | None) -> Any:
    providers = session.get_providers()
    provider_options = session.get_provider_options()
    with _options_of(session, data_folder) as options:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers, [provider_options.get(name, {}) for name in providers]
        )


def _resolve_external_data(graph: Any, model_path: str) -> str | None:
    """Points the tensors at the files that the session has read, and returns their folder.

    A model in memory has no folder of its own, and the Hub's cache holds each file as a link into another folder.
    """
    locations = [entry for tensor in _tensors(graph) for entry in tensor.external_data if entry.key == "location"]
    files = [os.path.realpath(os.path.join(os.path.dirname(model_path), entry.value)) for entry in locations]
    if not files:
        return None
    folder: str = os.path.commonpath([os.path.dirname(file) for file in files])
    for entry, file in zip(locations, files, strict=True):
        entry.value = os.path.relpath(file, folder)
    return folder


def _tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield from _tensors(attribute.g) if attribute.HasField("g") else [attribute.t]


@contextmanager
def _options_of(session: Any, data_folder: str | None) -> Iterator[Any]:
    """Options hold libraries of custom ops, and cannot be copied. So the user's are changed for a moment."""
    given = session._sess_options_initial
    options = given or onnxruntime.SessionOptions()
    with ExitStack() as restore:
        # The second session must not write over the first one's files.
        for name, off in (("optimized_model_filepath", ""), ("enable_profiling", False)):
            restore.callback(setattr, options, name, getattr(options, name))
            setattr(options, name, off)
        if data_folder:
            if given:
                restore.callback(options.add_session_config_entry, _EXTERNAL_DATA_FOLDER, _folder_in(options))
            options.add_session_config_entry(_EXTERNAL_DATA_FOLDER, data_folder)
        yield options


def _folder_in(options: Any) -> str:
    try:
        return str(options.get_session_config_entry(_EXTERNAL_DATA_FOLDER))
    except RuntimeError:
        return ""
