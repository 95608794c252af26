"""`record` and `inspect`: making a run's file, and looking into one."""

from __future__ import annotations

import os
from typing import Any

from . import _native
from ._errors import InputError
from ._host import Host
from ._options import precision_name
from ._remote import local_stand_in
from ._sides import to_side


def record(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    like: Any = None,
    prompts: str | os.PathLike[str] | None = None,
    precision: object = None,
    layers: bool | str | None = None,
    mode: str | None = None,
    trust_remote_code: bool = False,
    memory: int | str | None = None,
    long_prompt: bool = False,
) -> None:
    """Run a transformers model or a server on some prompts, and save its scores.

    Args:
        source: ``"hf:MODEL"``, a server's URL, or a file of saved replies. Options follow after commas.
        output: The file to write: safetensors for a model, or JSON Lines for a server or if it ends in ``.jsonl``.
        like: A run whose tokens are scored, in a file or in memory.
        prompts: A file of prompts to score instead of the built-in ones.
        precision: The arithmetic that a model runs in (fp32 by default), or that a server is known to use.
        layers: ``True`` also stores each block's output, and ``"all"`` those of attention and the MLP too.
        mode: How a model runs: eager, sdpa, batched, padded, chunked, decode, compiled or cuda-graph.
        trust_remote_code: Let a model run the code in its repository.
        memory: The most memory that the call may add, as ``"8GB"`` or in bytes. A larger model is streamed.
        long_prompt: Add a prompt that is longer than the model's windows, chunks and unscaled RoPE.

    Raises:
        InputError: The source or an option is unusable, and nothing was written.
    """
    name = _path(source, "source", 'Give "hf:MODEL", a URL or a path. For a model in memory, use capture() and save().')
    host = Host()
    with local_stand_in(_path(output, "output", "Give the file to write.")) as local:
        _native.record(
            name,
            local,
            None if like is None else to_side(like, "like", {"input_ids": None, "attention_mask": None}, host),
            None if prompts is None else _path(prompts, "prompts", "Write them to a file, a prompt a line."),
            None if precision is None else precision_name(precision),
            "blocks" if layers is True else layers or None,
            mode,
            trust_remote_code is True,
            None if memory is None else str(memory),
            long_prompt is True,
            host,
        )


def inspect(path: str | os.PathLike[str]) -> str:
    """Say what a file or a folder holds and how it is understood, as ``logitdiff inspect`` prints it.

    ``"FILE#NAME"`` chooses one of several tensors. The text is for people, and its wording may change.

    Raises:
        InputError: It is damaged, or is no run. The message lists what tensors it has.
    """
    return _native.inspect(_path(path, "path", "Write the run with save() first."))


def _path(given: Any, name: str, next_step: str) -> str:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{name}: a {type(given).__name__} is not a path.\n{next_step}")
    return os.fsdecode(given)
