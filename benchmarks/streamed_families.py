#!/usr/bin/env python3
"""Hold a streamed tiny model of every family against the loaded one, with its layers.

    streamed_families.py [FAMILY...]

It is streamed twice: with whole matrices, and with matrices, attention and logits all cut into parts. Exits 1 if a
family's results differ by more than fp32's noise.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections import Counter
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import logitdiff

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from families import save_tiny, tiny_config, tokens
from streaming import TINY_PART, distance, recorded, streamed

NOISE_OF_FP32 = 2e-5


def try_family(kind: str, folder: Path) -> tuple[str, str]:
    source, ids = f"hf:{folder}/model", [own[:length] for own, length in zip(tokens(), (48, 7, 30), strict=True)]
    try:
        save_tiny(tiny_config(kind), folder / "model")
        loaded = recorded(source, ids, folder / "loaded", layers=True)
    except Exception as error:
        return "not built", repr(error)
    distances, repeated = [], 0
    for part in (1 << 30, TINY_PART):
        try:
            with streamed(part) as reads:
                distances.append(distance(loaded, recorded(source, ids, folder / "streamed", layers=True)))
        except logitdiff.InputError as error:
            return "refused", str(error)
        if part > TINY_PART:
            repeated = max(Counter(reads).values())
    outcome = "wrong" if not max(distances) <= NOISE_OF_FP32 else "within noise" if distances[0] else "bit for bit"
    return outcome, f"{distances[0]:.0e}, in parts {distances[1]:.0e}; the most reads of one piece: {repeated}"


def main() -> int:
    os.environ["LOGITDIFF_CACHE_GB"] = "0"
    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    counts: Counter[str] = Counter()
    for kind in sys.argv[1:] or MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        with tempfile.TemporaryDirectory() as folder, redirect_stderr(StringIO()):
            outcome, remark = try_family(kind, Path(folder))
        counts[outcome] += 1
        print(f"{kind:28} {outcome:12} {' '.join(remark.split())[:260]}", flush=True)
    print(f"transformers {transformers.__version__}:", ", ".join(f"{count} {name}" for name, count in counts.items()))
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
