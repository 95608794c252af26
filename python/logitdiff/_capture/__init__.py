"""Keeps what a model computes while it runs.

Each of `torch_models`, `mlx_models` and `onnx_sessions` watches one library, which only it imports, and fills a
`SpilledRun`.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from .._errors import InputError


@contextmanager
def capture(
    model: Any, *, blocks: Sequence[Any] | None = None, sublayers: bool = False, ops: bool = False
) -> Iterator[Mapping[str, Any]]:
    """Record a model's inputs, logits, layers and routers while the ``with`` block calls it.

    The result goes to :func:`compare`, :func:`diagnose` or :func:`save`. It maps ``logits``, ``layers.N`` and so on to
    an array of the model's library, or to a list with one for each batch where there were several. Calls that go on
    through a cache, as in ``generate``, are one batch. The arrays wait in a temporary file, not in memory.

    Args:
        model: A module of torch or MLX, or an ``InferenceSession`` of ONNX Runtime. Its output, or the output's
            ``logits``, is taken as the logits. Only torch's routers are recorded, and a session has no layers.
        blocks: The modules whose outputs are the layers. By default, the list of modules with the most weights.
        sublayers: Also record each block's attention and MLP.
        ops: Also record what each op gives, in the order of their running. This takes one call, or the last of the
            calls that go on through a cache.

    Raises:
        InputError: The model is of another kind, or with ``ops`` it is called a second time on new sequences.
    """
    if _is_instance(model, "torch.nn", "Module"):
        from .torch_models import record
    elif _is_instance(model, "mlx.nn", "Module"):
        from .mlx_models import record
    elif _is_instance(model, "onnxruntime", "InferenceSession"):
        from .onnx_sessions import record
    else:
        raise InputError(
            f"a {type(model).__name__} cannot be captured.\n"
            "Give a module of torch or MLX, or an InferenceSession of ONNX Runtime. Or collect the arrays for save()."
        )
    with record(model, blocks, sublayers=sublayers, ops=ops) as run:
        yield run


def _is_instance(model: Any, library: str, kind: str) -> bool:
    return library in sys.modules and isinstance(model, getattr(sys.modules[library], kind))
