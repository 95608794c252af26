"""Makes tiny models take the ways that large models and long sequences do, and counts what they read."""

from __future__ import annotations

from contextlib import contextmanager
from unittest.mock import patch

import torch
from safetensors.torch import load_file

import logitdiff
from logitdiff._streaming import memory, recipes

# Less than a tiny model's embeddings, its logits or its attention scores.
TINY_PART = 20_000


@contextmanager
def streamed(part=TINY_PART):
    """Yields a list of each read's tensor and rows."""
    reads, read = [], recipes.Stored.read

    def counting(recipe, rows):
        reads.append((recipe._name, rows))
        return read(recipe, rows)

    with (
        patch("logitdiff._worker.fitting._fits", return_value=False),
        patch.object(memory, "LARGEST_PART", part),
        patch.object(recipes.Stored, "read", counting),
    ):
        yield reads


def recorded(source, ids, output, **options):
    logitdiff.record(
        source, output, like=[{"input_ids": own, "logits": torch.zeros(len(own), 2)} for own in ids], **options
    )
    return load_file(output)


def distance(run, other):
    """The largest relative difference of any tensor."""
    assert run.keys() == other.keys()
    pairs = ((run[name].float().nan_to_num(0, 0, 0), other[name].float().nan_to_num(0, 0, 0)) for name in run)
    return max(float((ours - theirs).norm() / ours.norm().clamp_min(1e-30)) for ours, theirs in pairs)
