"""Writes rows to disk as the model produces them, so that memory holds one step and no more."""

from __future__ import annotations

import json
from itertools import chain
from typing import Any, BinaryIO

import torch
from torch import Tensor

from .._errors import InputError

_DTYPES = {torch.float64: "F64", torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16", torch.int64: "I64"}
_HEADER_LENGTH_BYTES = 8
_HEADER_BYTES_A_TENSOR = 160
_PAGE = 4096


class DenseWriter:
    """A safetensors file whose tensors grow side by side.

    The number of rows is known from the start, so each tensor gets its place when its first rows show its width. The
    header is written last: until then the file starts with zeros, and no reader takes it for a run.
    """

    def __init__(self, file: BinaryIO, sequences: list[list[int]], metadata: dict[str, str], most_tensors: int) -> None:
        self._file = file
        self._rows = sum(map(len, sequences))
        self._header: dict[str, Any] = {
            "__metadata__": {"logitdiff_format": "run", "logitdiff_version": "1", **metadata}
        }
        self._cursors: dict[str, int] = {}
        self._size = 0
        room = len(json.dumps(self._header)) + (most_tensors + 1) * _HEADER_BYTES_A_TENSOR
        self._data_start = -(-room // _PAGE) * _PAGE
        self.put("input_ids", list(chain.from_iterable(sequences)))
        self.put("sequence_lengths", [len(tokens) for tokens in sequences])

    def put(self, name: str, values: list[int]) -> None:
        self._write(name, torch.tensor(values, dtype=torch.int64), [len(values)])

    def append(self, name: str, rows: Tensor) -> None:
        self._write(name, rows, [self._rows, rows.shape[1]])

    def finish(self) -> None:
        for name, cursor in self._cursors.items():
            if cursor != self._header[name]["data_offsets"][1]:
                raise _uneven(name)
        room = self._data_start - _HEADER_LENGTH_BYTES
        header = json.dumps(self._header).encode()
        assert len(header) <= room, "more tensors than were announced"
        self._file.seek(0)
        self._file.write(room.to_bytes(_HEADER_LENGTH_BYTES, "little") + header.ljust(room))

    def _write(self, name: str, values: Tensor, shape: list[int]) -> None:
        layout = {"dtype": _DTYPES[values.dtype], "shape": shape}
        if name not in self._header:
            self._cursors[name] = start = self._size
            self._size += torch.Size(shape).numel() * values.element_size()
            self._header[name] = {**layout, "data_offsets": [start, self._size]}
        entry = self._header[name]
        if not layout.items() <= entry.items() or self._cursors[name] + values.nbytes > entry["data_offsets"][1]:
            raise _uneven(name)
        self._file.seek(self._data_start + self._cursors[name])
        self._file.write(values.cpu().contiguous().view(torch.uint8).numpy().data)
        self._cursors[name] += values.nbytes


def _uneven(name: str) -> InputError:
    return InputError(f"the model did not compute {name} once, and alike, for every token.\nLeave out --layers.")


class TopWriter:
    """JSON Lines with the likeliest tokens of each position, a sequence a line."""

    def __init__(self, file: BinaryIO, sequences: list[list[int]], prompt_lengths: list[int] | None, k: int) -> None:
        self._file, self._sequences, self._prompt_lengths, self._k = file, sequences, prompt_lengths, k
        self._finished = 0
        self._start_line()

    def append(self, _name: str, rows: Tensor) -> None:
        for row in rows:
            tokens = self._sequences[self._finished]
            # A row is filed under the token that it scores, so the last one has no place.
            if len(self._actual) == len(tokens):
                self._end_line(tokens)
                continue
            logprobs = row.double().log_softmax(0).float()
            values, ids = logprobs.topk(min(self._k, len(row)))
            self._actual.append(logprobs[tokens[len(self._actual)]].item())
            self._top.append(dict(zip(ids.tolist(), values.tolist(), strict=True)))

    def finish(self) -> None:
        assert self._finished == len(self._sequences), "every mode gives a row for every token"

    def _start_line(self) -> None:
        self._actual: list[float | None] = [None]
        self._top: list[dict[int, float] | None] = [None]

    def _end_line(self, tokens: list[int]) -> None:
        line: dict[str, Any] = {"tokens": tokens, "logprobs": self._actual}
        if self._k:
            line["top_logprobs"] = self._top
        if self._prompt_lengths:
            line["prompt_length"] = self._prompt_lengths[self._finished]
        self._file.write(json.dumps(line).encode() + b"\n")
        self._finished += 1
        self._start_line()
