"""Writes rows to disk as the model produces them, so that memory holds one step and no more."""

from __future__ import annotations

import json
from itertools import chain
from typing import Any

from torch import Tensor

from .._arrays import to_host
from .._native import AtomicFile, TensorWriter
from .._writing import put_counts


class DenseWriter:
    """Safetensors with the sequences laid end to end."""

    NAMES = ("input_ids", "sequence_lengths", "prompt_lengths", "logits")

    def __init__(self, tensors: TensorWriter, sequences: list[list[int]], prompt_lengths: list[int] | None) -> None:
        counts = {
            "input_ids": list(chain.from_iterable(sequences)),
            "sequence_lengths": [len(tokens) for tokens in sequences],
            "prompt_lengths": prompt_lengths,
        }
        self._rows = sum(map(len, sequences))
        self._tensors = tensors
        for name, values in counts.items():
            if values:
                put_counts(tensors, name, values)

    def append(self, name: str, rows: Tensor) -> None:
        self._tensors.append(name, to_host(rows, name), (self._rows, rows.shape[1]))

    def finish(self) -> None:
        self._tensors.finish()


class TopWriter:
    """JSON Lines with the likeliest tokens of each position, a sequence a line."""

    def __init__(
        self,
        file: AtomicFile,
        top_k: int,
        sequences: list[list[int]],
        prompt_lengths: list[int | None],
        provenance: dict[str, str],
    ) -> None:
        self._file, self._sequences = file, sequences
        self._provenance = {key: value for key, value in provenance.items() if not key.startswith("logitdiff_")}
        self._prompt_lengths, self._k = prompt_lengths, top_k
        self._finished = 0
        self._start_line()

    def append(self, _name: str, rows: Tensor) -> None:
        for row in rows.cpu():
            tokens = self._sequences[self._finished]
            # A row is filed under the token that it scores, so the last one has no place.
            if len(self._actual) == len(tokens):
                self._end_line(tokens)
                continue
            logprobs = row.double().log_softmax(0).float()
            values, ids = logprobs.topk(min(self._k, len(row)))
            self._actual.append(logprobs[tokens[len(self._actual)]].item())
            self._top.append(list(zip(ids.tolist(), values.tolist(), strict=True)))

    def finish(self) -> None:
        assert self._finished == len(self._sequences), "every mode gives a row for every token"

    def _start_line(self) -> None:
        self._actual: list[float | None] = [None]
        self._top: list[list[tuple[int, float]] | None] = [None]

    def _end_line(self, tokens: list[int]) -> None:
        line: dict[str, Any] = {"logitdiff_version": 1, "tokens": tokens, "logprobs": self._actual}
        if self._k:
            line["top_logprobs"] = self._top
        if self._prompt_lengths and self._prompt_lengths[self._finished]:
            line["generated_from"] = self._prompt_lengths[self._finished]
        self._file.write(json.dumps(line | {"provenance": self._provenance}).encode() + b"\n")
        self._finished += 1
        self._start_line()
