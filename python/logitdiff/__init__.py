"""Tells numeric noise from a bug in a language model's logits.

logitdiff.assert_parity(reference, candidate, baseline=baseline)
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Detokenizer", "InputError", "TokenEntry", "Vocabulary", "capture", "save"]

if TYPE_CHECKING:
    from ._capture import capture
    from ._errors import InputError
    from ._native import Detokenizer, TokenEntry, Vocabulary
    from ._save import save
else:
    # pytest imports this package into every run for its plugin, so nothing is loaded before it is used.
    _MODULES = {"InputError": "_errors", "capture": "_capture", "save": "_save"}
    _MODULES |= dict.fromkeys(["Detokenizer", "TokenEntry", "Vocabulary"], "_native")

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)

    def __dir__():
        return __all__
