"""Dumps of mlx-lm, by `logitdiff.capture`."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import mlx.core as mx
from mlx_lm.utils import load_model

import logitdiff
from logitdiff._capture.paths import modules_with_paths, path_of_call

from .faults import Change, Changes
from .reading import Dump

DTYPES = {"fp32": mx.float32, "bf16": mx.bfloat16, "fp16": mx.float16}
_FAST_FUNCTIONS = ("scaled_dot_product_attention", "rope", "rms_norm", "layer_norm")
# The activation is no module, and nothing but this projection reads its result.
_AFTER_THE_ACTIVATION = re.compile(r"mlp\.(down_proj|c_proj)/input$")


class Mlx:
    def __init__(self, folder: Path, precision: str = "fp32") -> None:
        with tempfile.TemporaryDirectory() as scratch:
            # mlx-lm reads GPT-2 under the names of its first checkpoint.
            weights = mx.load(str(folder / "model.safetensors"))
            renamed = {name.removeprefix("transformer."): weight for name, weight in weights.items()}
            mx.save_safetensors(f"{scratch}/model.safetensors", renamed)
            shutil.copyfile(folder / "config.json", f"{scratch}/config.json")
            self.model, _config = load_model(Path(scratch))
        self.model.set_dtype(DTYPES[precision])

    def dump(self, path: Path, tokens: Sequence[int], changes: Changes | None = None) -> None:
        # An output is spoiled before capture sees it, and an input too: so these lie on either side of capture.
        with (
            patch.object(mx, "gather_mm", _in_fp32(mx.gather_mm)),
            self._spoiling_outputs(changes or {}),
            logitdiff.capture(self.model, ops=True) as run,
            self._spoiling_inputs(changes or {}),
        ):
            self.model(mx.array([list(tokens)]))
        logitdiff.save(path, run)

    def can_spoil(self, name: str, dump: Dump) -> bool:
        op = name.partition("/")[2].partition(":")[0]
        is_in_the_model = name.partition("/")[0] in dict(self.model.named_modules())
        return is_in_the_model and (op in ("output", *_FAST_FUNCTIONS) or bool(_AFTER_THE_ACTIVATION.search(name)))

    def can_skip(self, name: str, dump: Dump) -> bool:
        return bool(re.search(r"/(rope|rms_norm|layer_norm)(:\d+)?$", name))

    @contextmanager
    def _spoiling_outputs(self, changes: Changes) -> Iterator[None]:
        running: list[str] = []
        counts: Counter[str] = Counter()

        def result(op: str, given: mx.array, output: mx.array) -> mx.array:
            name = f"{running[-1]}/{op}"
            counts[name] += 1
            name += f":{counts[name]}" if counts[name] > 1 else ""
            return _changed(changes[name], given, output) if name in changes else output

        def around_module(paths: list[str], call: Callable, *args, **kwargs):
            running.append(path_of_call(paths, running))
            output = result("output", args[0], call(*args, **kwargs))
            running.pop()
            return output

        def spoiled(op: str, function: Callable) -> Callable:
            return lambda *args, **kwargs: result(op, args[0], function(*args, **kwargs))

        with ExitStack() as stack:
            for op in _FAST_FUNCTIONS:
                stack.enter_context(patch.object(mx.fast, op, spoiled(op, getattr(mx.fast, op))))
            for module, paths in modules_with_paths(self.model.named_modules()):
                stack.enter_context(_wrapped(module, partial(around_module, paths)))
            yield

    @contextmanager
    def _spoiling_inputs(self, changes: Changes) -> Iterator[None]:
        def around_module(path: str, call: Callable, given: mx.array, *args, **kwargs):
            return call(_changed(changes[f"{path}/input"], given, given), *args, **kwargs)

        with ExitStack() as stack:
            for path, module in self.model.named_modules():
                if f"{path}/input" in changes:
                    stack.enter_context(_wrapped(module, partial(around_module, path)))
            yield


@contextmanager
def _wrapped(module, around: Callable) -> Iterator[None]:
    kind = type(module)

    def call(self, *args, **kwargs):
        return around(kind.__call__.__get__(self), *args, **kwargs)

    object.__setattr__(module, "__class__", type(kind.__name__, (kind,), {"__call__": call}))
    try:
        yield
    finally:
        object.__setattr__(module, "__class__", kind)


def _changed(change: Change | None, given: mx.array, output: mx.array) -> mx.array:
    if change is None:
        return given
    sources, scales, offsets = map(mx.array, change)
    return (output.flatten()[sources] * scales + offsets).astype(output.dtype)


def _in_fp32(gather_mm: Callable) -> Callable:
    """On a CPU, MLX multiplies the experts only in fp32."""

    def wide(left: mx.array, right: mx.array, *args, **kwargs) -> mx.array:
        return gather_mm(left.astype(mx.float32), right.astype(mx.float32), *args, **kwargs).astype(left.dtype)

    return wide
