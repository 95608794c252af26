"""Keeps what each block has given on disk, so that an interrupted run goes on at the block where it stopped.

The model's code then runs from the start again, and a finished block returns its output without reading any weights.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .._executor.parts import MaskInRows

# What a block's hooks have passed on while it ran, by name.
States = list[tuple[str, Tensor]]


class Journal:
    """`path_of` gives the file for a name. Whatever goes wrong with a file only means that its block runs again."""

    def __init__(self, path_of: Callable[[str], Path], most_bytes: int) -> None:
        self._path_of, self._bytes_left = path_of, most_bytes

    @property
    def has_entries(self) -> bool:
        return bool(self._files())

    def clear(self) -> None:
        for path in self._files():
            path.unlink(missing_ok=True)

    @contextmanager
    def keeping(
        self, label: str, blocks: Sequence[nn.Module], emit: Callable[..., Any]
    ) -> Iterator[Callable[..., Any]]:
        """Hooks inside the blocks must call what this yields in place of `emit`, as a finished block runs none."""
        states: States = []
        numbers = count()

        def emit_and_keep(name: str, state: Tensor, **options: Any) -> Any:
            states.append((name, state.clone()))
            return emit(name, state, **options)

        def wrap(forward: Callable[..., Any]) -> Callable[..., Any]:
            def run_or_restore(*args: Any, **kwargs: Any) -> Any:
                path = self._path_of(f"block-{label}-{next(numbers)}")
                states.clear()
                if (entry := _restored(path)) is not None:
                    for name, state in entry[1]:
                        emit(name, state)
                    return entry[0]
                before = _contents([args, kwargs])
                output = forward(*args, **kwargs)
                # A block may leave something for later ones in an argument, such as its keys and values.
                if before is not None and before == _contents([args, kwargs]):
                    self._store(path, (output, states))
                return output

            return run_or_restore

        with ExitStack() as undo:
            for block in dict.fromkeys(blocks):
                block.forward = wrap(block.forward)
                undo.callback(delattr, block, "forward")
            yield emit_and_keep

    def _files(self) -> list[Path]:
        pattern = self._path_of("block-*")
        return list(pattern.parent.glob(pattern.name))

    def _store(self, path: Path, entry: tuple[Any, States]) -> None:
        if self._bytes_left <= 0:
            return
        unfinished = path.with_stem(f"{path.stem}-unfinished")
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            torch.save(entry, unfinished)
            self._bytes_left -= unfinished.stat().st_size
            unfinished.replace(path)
        except (OSError, RuntimeError, pickle.PicklingError):
            # The disk may be full, and the run's own file needs the room more.
            self._bytes_left = 0
            self.clear()


def _restored(path: Path) -> Any:
    with suppress(Exception):
        return torch.load(path, weights_only=True)
    return None


def _contents(value: Any) -> Any:
    """Enough to tell whether anything was put into `value`. None if it holds an object that cannot be seen into."""
    if isinstance(value, Tensor | MaskInRows | bool | int | float | str | None):
        return id(value)
    if hasattr(value, "items"):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return None
    items = [_contents(item) for item in value]
    return None if None in items else items
