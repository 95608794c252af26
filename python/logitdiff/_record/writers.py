"""Writes rows to disk as the model produces them, so that memory holds one step and no more.

Rows are counted through all sequences. Those of one sequence come in order, but a streamed model mixes the sequences.
"""

from __future__ import annotations

import json
from bisect import bisect_right
from itertools import accumulate, chain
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

    def put(self, name: str, rows: Tensor, first_row: int) -> None:
        self._tensors.put_rows(name, to_host(rows, name), (self._rows, rows.shape[1]), first_row)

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
        self._first_rows = [0, *accumulate(map(len, sequences))]
        # The lines that are begun and not yet written, by sequence.
        self._lines: dict[int, _Line] = {}
        self._written = 0

    def put(self, _name: str, rows: Tensor, first_row: int) -> None:
        for number, row in enumerate(rows.cpu(), first_row):
            sequence = bisect_right(self._first_rows, number) - 1
            line, tokens = self._lines.setdefault(sequence, _Line()), self._sequences[sequence]
            # A row is filed under the token that it scores, so the last one has no place.
            if len(line.actual) == len(tokens):
                line.is_finished = True
                continue
            logprobs = row.double().log_softmax(0).float()
            values, ids = logprobs.topk(min(self._k, len(row)))
            line.actual.append(logprobs[tokens[len(line.actual)]].item())
            line.top.append(list(zip(ids.tolist(), values.tolist(), strict=True)))
        while self._written in self._lines and self._lines[self._written].is_finished:
            self._write(self._lines.pop(self._written))

    def finish(self) -> None:
        assert self._written == len(self._sequences), "every mode gives a row for every token"

    def _write(self, line: _Line) -> None:
        tokens = self._sequences[self._written]
        fields: dict[str, Any] = {"logitdiff_version": 1, "tokens": tokens, "logprobs": line.actual}
        if self._k:
            fields["top_logprobs"] = line.top
        if self._prompt_lengths and self._prompt_lengths[self._written]:
            fields["generated_from"] = self._prompt_lengths[self._written]
        self._file.write(json.dumps(fields | {"provenance": self._provenance}).encode() + b"\n")
        self._written += 1


class _Line:
    def __init__(self) -> None:
        self.actual: list[float | None] = [None]
        self.top: list[list[tuple[int, float]] | None] = [None]
        self.is_finished = False
