"""Draws a fault at random, until one fits its op and reaches the logits."""

from __future__ import annotations

import random
from dataclasses import asdict
from pathlib import Path

import numpy as np

from engine_dumps.faults import KINDS, DoesNotFit, Fault
from engine_dumps.reading import Dump, copies_of, in_any_layer, layer_of, originals, read_dump

SHARES = {"scale": 5, "noise": 3, "zeros": 3, "heads swapped": 2, "channels swapped": 2, "nan": 1, "skipped": 2}
SHARE_IN_EVERY_LAYER = 0.35
# Sizes are drawn evenly on a logarithmic scale, from these up to 1.
LEAST_SIZE = {"fp32": 0.003, "fp16": 0.03, "bf16": 0.1}
# A fault counts if it moves a row of its own tensor, and one of the logits, by this share of the row's length. Rounding
# moves a twin's logits by about 1e-6, 2e-3 and 1e-2.
LEAST_CHANGE = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 4e-2}
ATTEMPTS = 200


def spoil_one_op(engine, correct: Dump, path: Path, precision: str, head_size: int, chance: random.Random) -> dict:
    """Writes the dump, and returns the keys `op` and `fault` of its cases."""
    tokens = correct["input_ids"][0].tolist()
    layers_of_ops: dict[str, list[str]] = {}
    for name in originals(correct):
        if engine.can_spoil(name, correct) and not _is_mask(correct[name]):
            layers_of_ops.setdefault(in_any_layer(name), []).append(name)
    ops = list(layers_of_ops.values())

    kind = chance.choices(list(SHARES), list(SHARES.values()))[0]
    for _ in range(ATTEMPTS):
        names = chance.choices(ops, [len(layers) for layers in ops])[0]
        if chance.random() > SHARE_IN_EVERY_LAYER:
            names = [chance.choice(names)]
        size = round(LEAST_SIZE[precision] ** chance.random(), 4)
        fault = Fault(kind, chance.choice(KINDS[kind]), size, chance.randrange(2**32))
        if kind == "skipped" and not engine.can_skip(names[0], correct):
            continue
        try:
            changes = fault.changes(correct, names, head_size)
        except DoesNotFit:
            continue
        engine.dump(path, tokens, changes)
        spoiled, first = read_dump(path), names[0]
        if first not in spoiled:
            continue
        own_change, logits_change = (_change(correct[name], spoiled[name]) for name in (first, "logits"))
        if min(own_change, logits_change) < LEAST_CHANGE[precision]:
            continue
        earlier = list(correct)[: list(correct).index(first)]
        assert all(correct[name].tobytes() == spoiled[name].tobytes() for name in earlier if name != "logits"), first
        layer = {} if layer_of(first) is None else {"layer": layer_of(first)}
        facts = {
            "layers": len(names),
            "shape": correct[first].shape,
            "moves": own_change,
            "moves_logits": logits_change,
        }
        return {
            "op": layer | {"tensor": copies_of(first, spoiled)},
            "fault": asdict(fault) | fault.place(correct, first, head_size) | facts,
        }
    raise RuntimeError(f"no fault of the kind {kind!r} reached the logits of {path.name}")


def _is_mask(values: np.ndarray) -> bool:
    values = values.astype(np.float32)
    return bool(((values == 0) | (values == 1) | (values < -3e4)).all())


def _change(right: np.ndarray, wrong: np.ndarray) -> float:
    """The largest change of a row, over the row's length. Masked scores are left out, and NaN counts as 1."""
    right, wrong = right.astype(np.float64), wrong.astype(np.float64)
    if not np.isfinite(wrong[np.isfinite(right)]).all():
        return 1.0
    right, wrong = (np.where(right > -3e4, values, 0) for values in (right, wrong))
    lengths = np.linalg.norm(right, axis=-1)
    shares = np.linalg.norm(wrong - right, axis=-1)[lengths > 0] / lengths[lengths > 0]
    return float(f"{shares.max(initial=0):.3g}")
