"""Hunt for places where an engine computes something else than transformers. docs/reference/hunt.md has the results.

    python benchmarks/hunt mlx-lm [FAMILY | FOLDER]...
    python benchmarks/hunt llama.cpp [FAMILY | FOLDER]...
    python benchmarks/hunt llama-server | ollama | mlx_lm.server

The first two run twins, and the last runs `check` and `chat` on a live server. With no family, a hunt takes all
that the engine shares with transformers, and the published configurations of twins.py.

mlx-lm needs the packages mlx-lm and, on Linux, mlx-cpu. The others need llama.cpp's source in the folder $LLAMA_CPP,
the package sentencepiece, and their server on the PATH.
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from pathlib import Path

_BENCHMARKS = Path(__file__).resolve().parent.parent
# After this folder, which has a families.py as the tests do.
sys.path[1:1] = [str(_BENCHMARKS), str(_BENCHMARKS.parent / "tests")]
if source := os.environ.get("LLAMA_CPP"):
    sys.path[1:1] = [source, str(Path(source, "gguf-py"))]
# A remedy edits the reference's code, which the cache's key does not cover.
os.environ |= {"LOGITDIFF_CACHE_GB": "0", "TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}

# The program that each needs beside llama.cpp's converter.
_PROGRAMS = {
    "mlx-lm": None,
    "llama.cpp": "llama-server",
    "llama-server": "llama-server",
    "ollama": "ollama",
    "mlx_lm.server": None,
}
_CHECK_SECONDS = 90


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", choices=_PROGRAMS)
    parser.add_argument("originals", nargs="*", metavar="FAMILY | FOLDER")
    parser.add_argument("--results", type=Path, default=Path("target/hunt"), help="a run goes on from what this holds")
    parser.add_argument("--budget", type=float, default=10, help="seconds for each diagnosis, or 0 for none")
    parser.add_argument("--again", action="store_true", help="forget these pairs' outcomes, but keep the twins")
    parser.add_argument("--as-saved", action="store_true", help="add no older spellings to the twins' config.json")
    arguments = parser.parse_args()
    if (program := _PROGRAMS[arguments.engine]) and not (source and shutil.which(program)):
        parser.error(f"set LLAMA_CPP to llama.cpp's source, and put {program} on the PATH")
    return arguments


def hunt_in_twins(arguments: argparse.Namespace) -> None:
    import llama_runs
    import mlx_runs
    from isolation import isolated, warm_up
    from pairs import Pair, hunt
    from totals import describe, summarise
    from twins import configurations_from_the_field

    import families

    is_mlx = arguments.engine == "mlx-lm"
    shared_families = families.of_mlx_lm if is_mlx else families.of_llama_cpp
    release = mlx_runs.release() if is_mlx else llama_runs.release()
    results = arguments.results.resolve()
    results.mkdir(parents=True, exist_ok=True)
    if not is_mlx:
        llama_runs.compile_programs(results)
    warm_up()
    # The engine is not imported here, so that a remedy can edit it first.
    originals = arguments.originals or [*isolated(results / "log", shared_families), *configurations_from_the_field()]
    outcomes = []
    for original in originals:
        pair = Pair(arguments.engine, original, results, arguments.as_saved)
        if arguments.again:
            shutil.rmtree(pair.folder, ignore_errors=True)
        outcomes.append(hunt(pair, release, arguments.budget))
        print(describe(outcomes[-1]), flush=True)
    print(summarise(outcomes))


def hunt_in_server(arguments: argparse.Namespace) -> None:
    from live import check_and_chat

    folder = arguments.results.resolve() / arguments.engine
    folder.mkdir(parents=True, exist_ok=True)
    print(check_and_chat(arguments.engine, folder, _CHECK_SECONDS))


if __name__ == "__main__":
    given = parse_arguments()
    (hunt_in_twins if given.engine in ("mlx-lm", "llama.cpp") else hunt_in_server)(given)
