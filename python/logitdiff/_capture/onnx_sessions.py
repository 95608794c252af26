"""Records the calls of a session of ONNX Runtime."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._arrays import HostArray
from .._errors import InputError
from .._native import VECTORS
from .onnx_nodes import NodeSession
from .spilled_run import SpilledRun

# A reference works these out from the tokens.
_IMPLIED = ("position_ids", "cache_position", "use_cache_branch", "num_logits_to_keep")


@contextmanager
def record(model: Any, blocks: Sequence[Any] | None, *, sublayers: bool, ops: bool) -> Iterator[SpilledRun]:
    if blocks is not None or sublayers:
        raise InputError("a session of ONNX Runtime has no modules for blocks= or sublayers=.\nGive ops=True instead.")
    session, run = model, SpilledRun(_from_host, ops=ops)
    outputs = [output.name for output in session.get_outputs()]
    scores = next((name for name in ("logits", *VECTORS) if name in outputs), outputs[0])
    nodes = NodeSession(session) if ops else None
    original, was_replaced = session.run, "run" in vars(session)

    def recording_run(
        output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> Any:
        # The caller's results and the run's logits come from the caller's session, with whatever it fuses.
        asked = list(output_names or outputs)
        names = asked if scores in asked else [*asked, scores]
        results = original(names, input_feed, run_options)
        feed = {name: _as_array(value) for name, value in input_feed.items()}
        _add_inputs(run, feed)
        for place, op, values in nodes.run(input_feed, run_options) if nodes else ():
            run.add_op(place, op, values)
        run.add(scores if scores in VECTORS else "logits", _as_array(results[names.index(scores)]))
        return results[: len(asked)]

    session.run = recording_run
    try:
        yield run
    finally:
        del session.run
        if was_replaced:
            session.run = original


def _add_inputs(run: SpilledRun, feed: dict[str, np.ndarray]) -> None:
    past = [values for name, values in feed.items() if name.startswith("past")]
    inputs = {name: values for name, values in feed.items() if not name.startswith("past") and name not in _IMPLIED}
    whole_numbers = [name for name, values in inputs.items() if values.dtype.kind in "iu" and "mask" not in name]
    if "input_ids" not in inputs and len(whole_numbers) == 1:
        inputs["input_ids"] = inputs.pop(whole_numbers[0])
    if "attention_mask" in inputs and inputs["attention_mask"].ndim > 2:
        del inputs["attention_mask"]

    # A cache that was allocated at its full length has values from the start, so the mask says more.
    if "attention_mask" in inputs and "input_ids" in inputs:
        goes_on = bool(past) and inputs["attention_mask"].shape[-1] > inputs["input_ids"].shape[-1]
    else:
        goes_on = any(values.any() for values in past)
    run.start_call(goes_on=goes_on)
    for name, values in inputs.items():
        if values.dtype.kind in "fiub" and (not goes_on or name in ("input_ids", "attention_mask")):
            run.add(name, values)


def _as_array(value: Any) -> np.ndarray:
    """`run` also takes lists and OrtValues."""
    return np.asarray(value.numpy() if hasattr(value, "numpy") else value)


def _from_host(array: HostArray) -> np.ndarray:
    if array.dtype != "bfloat16":
        return array.values
    import ml_dtypes

    return np.asarray(array.values.view(ml_dtypes.bfloat16))
