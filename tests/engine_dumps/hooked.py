"""Dumps as people make them by hand: a hook on each innermost module, and names of their own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

import torch

Spoil = Callable[[torch.Tensor], torch.Tensor]


def own_name(path: str) -> str:
    """No path of transformers, so that nothing pairs by name."""
    return "port/" + path.replace("model.", "").replace("layers.", "blk.").replace("_proj", "").upper()


def dump_of(model, ids, spoiled: Mapping[str, Spoil] | None = None, **inputs) -> dict[str, torch.Tensor]:
    """`spoiled` changes the outputs of modules, by their paths."""
    dump = {"input_ids": ids, **inputs}

    def keep(path, _module, _arguments, output):
        if not isinstance(output, torch.Tensor) or not output.is_floating_point():
            return None
        output = spoiled[path](output.clone()) if path in (spoiled or {}) else output
        dump.setdefault(own_name(path), output.clone())
        return output

    with ExitStack() as hooks, torch.no_grad():
        for path, module in model.named_modules():
            if not list(module.children()):
                hooks.enter_context(module.register_forward_hook(partial(keep, path)))
        logits = model(ids, use_cache=False, **inputs).logits
    return dump | {"logits": logits}
