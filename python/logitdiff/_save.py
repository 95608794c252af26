"""Saves a run that is in memory."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from ._arrays import HostArray
from ._batches import Batches
from ._errors import InputError
from ._remote import local_stand_in
from ._writing import batch_endings, put_counts, replacing


def save(
    path: str | os.PathLike[str],
    run: Any,
    *,
    input_ids: Any = None,
    attention_mask: Any = None,
    metadata: Mapping[str, object] | None = None,
) -> None:
    """Write logits, and any layers beside them, as a safetensors file that every logitdiff command reads.

    Args:
        path: The file to write, here or at a remote path such as ``gs://bucket/run.safetensors``. It appears whole or
            not at all.
        run: Anything in memory that :func:`compare` takes as logits.
        input_ids: The tokens, where ``run`` does not hold them.
        attention_mask: 1 for tokens and 0 for padding, where ``run`` does not hold it.
        metadata: Facts to store, such as ``{"model": "mine", "precision": "bf16"}``.

    Raises:
        InputError: The arrays do not fit together, or the file cannot be written.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the path is a {type(path).__name__}.\nCall logitdiff.save(path, run), with the path first.")
    name = os.fspath(path)
    batches = Batches(run, name, {"input_ids": input_ids, "attention_mask": attention_mask})
    facts = batches.metadata | {str(key): str(value) for key, value in (metadata or {}).items()}
    with local_stand_in(name) as local, replacing(local) as file:
        if batches.is_list and not batches.has_other_shapes:
            tensors = _native.TensorWriter(file, [*batches.names, "sequence_lengths"], facts)
            _put_end_to_end(tensors, batches)
        else:
            endings = batch_endings(len(batches.logits), as_list=batches.is_list)
            tensors = _native.TensorWriter(file, [field + end for field in batches.names for end in endings], facts)
            for field in batches.names:
                for array, ending in zip(batches[field], endings, strict=True):
                    tensors.append(field + ending, array, array.values.shape)
        tensors.finish()
        # Arrays that do not fit together should fail now, and not on the day when the file is needed.
        unfinished = os.fspath(file.unfinished_path())
        try:
            _native.Run.open(unfinished)
        except InputError as error:
            raise InputError(str(error).replace(unfinished, name)) from None


def _put_end_to_end(tensors: _native.TensorWriter, batches: Batches) -> None:
    """Stores batches of different shapes without their padding."""
    if "attention_mask" in batches.names:
        masks = [mask.values != 0 for mask in batches["attention_mask"]]
    else:
        masks = [np.ones(logits.values.shape[:-1], dtype=bool) for logits in batches.logits]
    lengths = [int(length) for mask in masks for length in mask.sum(-1).flat]
    put_counts(tensors, "sequence_lengths", lengths)
    for field in batches.names:
        if field == "prompt_lengths":
            put_counts(tensors, field, [length for counts in batches[field] for length in counts.values.flat])
        elif field != "attention_mask":
            for index, (array, mask) in enumerate(zip(batches[field], masks, strict=True)):
                rows = _rows(array, mask, f"{batches.name}: {field}, entry {index}", has_width=field != "input_ids")
                tensors.append(field, rows, (sum(lengths), *rows.values.shape[1:]))


def _rows(array: HostArray, mask: np.ndarray, place: str, *, has_width: bool) -> HostArray:
    values = array.values if has_width else array.values.astype(np.int64)
    rows = values.reshape(-1, *values.shape[-1:] if has_width else ())
    if len(rows) != mask.size:
        raise InputError(
            f"{place}: it has {len(rows)} rows for {mask.size} positions.\n"
            "In a list, give a row for every token. Give last-token logits as [batch, vocabulary], with padded ids."
        )
    return HostArray(rows if mask.all() else rows[mask.ravel()], array.dtype if has_width else "int64")
