"""Writes a run as safetensors, piece by piece."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from ._arrays import HostArray
from ._errors import InputError

_TYPE_CODES = {"bfloat": "BF", "float": "F", "int": "I", "uint": "U", "bool": "BOOL"}
_HEADER_LENGTH_BYTES = 8
_ENTRY_BYTES_BESIDE_THE_NAME = 160
_PAGE = 4096
_COPY_BYTES = 16 << 20


class TensorFile:
    """A file whose tensors can grow side by side, since each gets its place when its first piece arrives.

    The header is written last: until then the file starts with zeros, and no reader takes it for a run.
    """

    def __init__(self, file: BinaryIO, path: str, names: Sequence[str], metadata: Mapping[str, str]) -> None:
        """`names` holds every tensor that may come, to leave room for the header."""
        self._file, self._path = file, path
        self._header: dict[str, Any] = {
            "__metadata__": {**metadata, "logitdiff_format": "run", "logitdiff_version": "1"}
        }
        self._cursors: dict[str, int] = {}
        self._size = 0
        room = len(json.dumps([self._header, names])) + (len(names) + 1) * _ENTRY_BYTES_BESIDE_THE_NAME
        self._data_start = -(-room // _PAGE) * _PAGE

    def put(self, name: str, array: HostArray) -> None:
        self.append(name, array, array.values.shape)

    def put_counts(self, name: str, counts: Sequence[int]) -> None:
        self.put(name, HostArray(np.array(counts, dtype=np.int64), "int64"))

    def append(self, name: str, piece: HostArray, whole_shape: Sequence[int]) -> None:
        kind = piece.dtype.rstrip("0123456789")
        layout = {"dtype": _TYPE_CODES[kind] + piece.dtype.removeprefix(kind), "shape": list(whole_shape)}
        if name not in self._header:
            self._cursors[name] = start = self._size
            self._size += math.prod(whole_shape) * piece.values.itemsize
            self._header[name] = {**layout, "data_offsets": [start, self._size]}
        entry, end = self._header[name], self._cursors[name] + piece.values.nbytes
        if not layout.items() <= entry.items() or end > entry["data_offsets"][1]:
            raise self._uneven(name)
        self._file.seek(self._data_start + self._cursors[name])
        self._write(piece.values)
        self._cursors[name] = end

    def finish(self) -> None:
        for name, cursor in self._cursors.items():
            if cursor != self._header[name]["data_offsets"][1]:
                raise self._uneven(name)
        room = self._data_start - _HEADER_LENGTH_BYTES
        header = json.dumps(self._header).encode()
        assert len(header) <= room, "a tensor came that was not announced"
        self._file.seek(0)
        self._file.write(room.to_bytes(_HEADER_LENGTH_BYTES, "little") + header.ljust(room))
        self._file.flush()

    def _write(self, values: np.ndarray) -> None:
        if values.ndim > 1 and values.nbytes > _COPY_BYTES and not values.flags.c_contiguous:
            for part in values:
                self._write(part)
        else:
            self._file.write(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)

    def _uneven(self, name: str) -> InputError:
        return InputError(
            f"{self._path}: {name} does not have one row, of the same width and type, for every token.\n"
            "Mend it or leave it out."
        )
