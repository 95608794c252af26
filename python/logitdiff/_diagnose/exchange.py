"""Lets a mistake change a step that is no module of its own, such as a router's sigmoid.

No hook reaches such a step. So one of torch's functions is exchanged for another while the module around it runs. If
that module never calls it, the mistake does not apply to the model.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .edits import DoesNotApplyError, ModelEdits

# It gets the original's arguments, and gives None to leave that call as it is.
Replacement = Callable[..., Tensor | None]


def exchange_functions(
    modules: Sequence[nn.Module],
    replacements: dict[str, Replacement],
    edits: ModelEdits,
    *,
    spared: Sequence[nn.Module] = (),
) -> None:
    """`replacements` are by the names of torch's functions. Calls within the `spared` modules stay as they are."""
    exchange = _Exchange(replacements)

    def forward(correct_forward: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        exchange.has_acted = False
        with exchange:
            output = correct_forward(*arguments, **named)
        if not exchange.has_acted:
            raise DoesNotApplyError
        return output

    def spared_forward(correct_forward: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        exchange.is_paused = True
        try:
            return correct_forward(*arguments, **named)
        finally:
            exchange.is_paused = False

    for module in modules:
        edits.replace_forward(module, partial(forward, module.forward))
    for module in spared:
        edits.replace_forward(module, partial(spared_forward, module.forward))


class _Exchange(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, replacements: dict[str, Replacement]) -> None:
        super().__init__()
        self._replacements = replacements
        self.has_acted = self.is_paused = False

    def __torch_function__(
        self, function: Any, _types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        replacement = self._replacements.get(getattr(function, "__name__", ""))
        if replacement and not self.is_paused:
            result = replacement(*args, **kwargs)
            if result is not None:
                self.has_acted = True
                return result
        return function(*args, **kwargs)
