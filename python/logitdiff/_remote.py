"""Paths such as gs://bucket/run.safetensors, through fsspec."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from . import _native
from ._errors import InputError

# Rows are read in order, and a request to an object store costs far more than its bytes. So a read fetches a block of
# many times its own size, and small reads of narrow tensors do not push the logits' blocks out of the cache.
_BLOCK_SIZES = (64 << 10, 1 << 20, 8 << 20)
_READS_A_BLOCK = 16
_CACHED_BYTES_A_SIZE = 64 << 20


def is_remote(path: str) -> bool:
    """An http URL is a server to ask, not a file."""
    return bool(re.match(r"[\w+:]{2,}://", path)) and not path.lower().startswith(("http://", "https://"))


@contextmanager
def _explaining(url: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{url}: {error}.\nInstall fsspec and its driver, such as gcsfs or s3fs.") from error
    except FileNotFoundError as error:
        raise InputError(f"{url}: there is no such file.\nCheck the path.") from error
    except Exception as error:  # Each store has errors of its own.
        raise InputError(f"{url}: {error!r}.\nCheck the path and your access to the store.") from error


def _locate(url: str) -> tuple[Any, str]:
    import fsspec

    store, path = fsspec.core.url_to_fs(url)
    return store, path


def open_remote(url: str) -> _native.Run:
    location, _, select = url.partition("#")
    with _explaining(url):
        store, path = _locate(location)
        facts = store.info(path)
    if facts["type"] == "directory":
        raise InputError(f"{url}: this is a folder.\nGive its files as a list, in the order of their sequences.")
    return _native.Run.from_reader(location, facts["size"], _reader(store, path, facts["size"]), select or None)


def _reader(store: Any, path: str, file_size: int) -> Callable[[int, int], bytes]:
    def fetch(size: int, index: int) -> memoryview:
        return memoryview(store.cat_file(path, start=index * size, end=min((index + 1) * size, file_size)))

    caches = {size: lru_cache(_CACHED_BYTES_A_SIZE // size)(partial(fetch, size)) for size in _BLOCK_SIZES}

    def read(start: int, length: int) -> bytes:
        size = next((size for size in _BLOCK_SIZES if size >= length * _READS_A_BLOCK), _BLOCK_SIZES[-1])
        end = start + length
        blocks = range(start // size, -(-end // size))
        return b"".join(caches[size](index)[max(start - index * size, 0) : end - index * size] for index in blocks)

    return read


@contextmanager
def local_stand_in(path: str) -> Iterator[str]:
    """Yields a local path to write. Where `path` is remote, the file is uploaded once it is whole."""
    if not is_remote(path):
        yield path
        return
    with _explaining(path):
        store, remote = _locate(path)
    with tempfile.TemporaryDirectory() as folder:
        local = str(Path(folder, "upload"))
        yield local
        with _explaining(path):
            store.put_file(local, remote)
