"""Watches the modules that another run has named by their paths."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from .._hooks import tensors_in


def find_modules(model: Any, names: Sequence[str]) -> dict[str, nn.Module]:
    """Those of `names` that are a module's path, with or without the prefix that a head puts before its base model."""
    modules = dict(model.named_modules(remove_duplicate=False))
    prefix = f"{getattr(model, 'base_model_prefix', '')}."
    by_path = {prefix + path: module for path, module in modules.items()}
    by_path |= {path.removeprefix(prefix): module for path, module in modules.items()} | modules
    base_model = getattr(model, "base_model", None)
    by_path["last_hidden_state"] = base_model if base_model is not model else None
    found: dict[str, nn.Module] = {}
    for name in names:
        pattern = re.compile(re.escape(name).replace(r"\*", r"\d+"))
        found |= {path: module for path, module in by_path.items() if module is not None and pattern.fullmatch(path)}
    return found


@contextmanager
def watch_modules(modules: dict[str, nn.Module], sink: Callable[[str, Tensor], object]) -> Iterator[Callable[[], None]]:
    """Hands `sink` the first output of each module. The function that it yields starts the next call of the model."""
    seen: set[str] = set()

    def hook(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        tensors = [tensor for tensor in tensors_in(output) if tensor.is_floating_point()]
        if tensors and name not in seen:
            seen.add(name)
            sink(name, tensors[0].detach())

    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.enter_context(module.register_forward_hook(partial(hook, name)))
        yield seen.clear
