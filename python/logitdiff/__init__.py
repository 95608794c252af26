"""Tells numeric noise from a bug in a language model's logits.

``assert_parity(reference, candidate, baseline=baseline)`` is the test, and ``compare`` gives the same report without
raising.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._audit import Audit as Audit
    from ._audit import audit as audit
    from ._capture import capture as capture
    from ._chat import chat as chat
    from ._check import check as check
    from ._compare import assert_parity as assert_parity
    from ._compare import compare as compare
    from ._compare import pack as pack
    from ._diagnosis import Mistake as Mistake
    from ._diagnosis import diagnose as diagnose
    from ._errors import InputError as InputError
    from ._errors import ParityError as ParityError
    from ._native import Detokenizer as Detokenizer
    from ._native import TokenEntry as TokenEntry
    from ._native import Vocabulary as Vocabulary
    from ._ray import compare_shards as compare_shards
    from ._report import Report as Report
    from ._rollouts import rollouts as rollouts
    from ._runs import inspect as inspect
    from ._runs import record as record
    from ._save import save as save
    from ._twins import twin as twin
    from ._weights import weights as weights

    __version__: str
else:
    # pytest imports this package into every run for its plugin, so nothing is loaded before it is used.
    _MODULES = {
        "_audit": ["Audit", "audit"],
        "_capture": ["capture"],
        "_chat": ["chat"],
        "_check": ["check"],
        "_compare": ["assert_parity", "compare", "pack"],
        "_diagnosis": ["Mistake", "diagnose"],
        "_errors": ["InputError", "ParityError"],
        "_native": ["Detokenizer", "TokenEntry", "Vocabulary", "__version__"],
        "_ray": ["compare_shards"],
        "_report": ["Report"],
        "_rollouts": ["rollouts"],
        "_runs": ["inspect", "record"],
        "_save": ["save"],
        "_twins": ["twin"],
        "_weights": ["weights"],
    }
    __all__ = sorted(name for names in _MODULES.values() for name in names)

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
