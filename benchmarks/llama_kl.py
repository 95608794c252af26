"""Check the mean KL from a llama.cpp base file against what `llama-perplexity --kl-divergence` prints.

    python benchmarks/llama_kl.py F32.gguf Q8_0.gguf Q4_0.gguf [--program target/release/logitdiff]

llama.cpp's programs must be on PATH. `tests/to_gguf.py` and `llama-quantize` make the models.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

# llama-perplexity prints its summary only for 100 scored tokens or more, which is half of the text.
TEXT = (
    "The lighthouse keeper kept two logs. In the first he wrote the wind, the tide and the ships that passed, as the "
    "harbour office required. In the second he wrote what he thought the weather would do next, and a week later he "
    "went back with a red pencil to mark where he had been wrong. After thirty years the second log was mostly red, "
    "but the marks had grown smaller, and the fishermen had stopped reading the official forecast. When the light was "
    "automated in 1974, the engineers asked him what they should measure. He told them to watch the gulls. "
    "They laughed, and fitted a barometer, an anemometer and a radio. For two winters the machine agreed with the old "
    "man so often that nobody thought of him. In the third, on a still and cloudless morning, he walked down to the "
    "quay and told the crews to stay ashore. The instruments showed nothing, and half of the boats went out anyway. "
    "By noon a swell was breaking over the outer wall, raised by a storm that had died a thousand miles away. All the "
    "boats came home, though two were towed. The next week an engineer came back and asked to borrow the second log."
)


def run(*command: object) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def find_number(label: str, output: str) -> float:
    match = re.search(label + r":\s+([\d.]+)", output)
    if match is None:
        raise SystemExit(f"no {label!r} in:\n{output}")
    return float(match[1])


def mean_kl(program: str, reference: Path, candidate: Path) -> float:
    # A quantised model may be judged as diverged, so the exit code says nothing here.
    done = subprocess.run([program, "compare", reference, candidate, "--json", "-"], stdout=subprocess.PIPE)
    return float(json.loads(done.stdout)["metrics"]["kl"]["mean"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference")
    parser.add_argument("quantised", nargs="+")
    parser.add_argument("--program", default="target/release/logitdiff")
    arguments = parser.parse_args()
    counted = run("llama-tokenize", "-m", arguments.reference, "-p", TEXT, "--show-count")
    context = int(find_number("Total number of tokens", counted))
    # llama-perplexity wants text for two chunks, and scores the first, which is TEXT.
    chunk = ["-p", f"{TEXT} {TEXT}", "-c", context, "-b", context, "--chunks", 1]
    print(f"{'model':12} llama-perplexity  against its llama-results  against its own base file")
    with tempfile.TemporaryDirectory() as folder:
        base, other_base, results = (Path(folder, name) for name in ("base.kld", "other.kld", "results.gguf"))
        run("llama-perplexity", "-m", arguments.reference, *chunk, "--kl-divergence-base", base)
        for model in arguments.quantised:
            printed = run("llama-perplexity", "-m", model, *chunk, "--kl-divergence-base", base, "--kl-divergence")
            run("llama-perplexity", "-m", model, *chunk, "--kl-divergence-base", other_base)
            run("llama-results", "-m", model, "-p", TEXT, "-o", results)
            dense, packed = (mean_kl(arguments.program, base, candidate) for candidate in (results, other_base))
            print(f"{Path(model).name:12} {find_number('Mean +KLD', printed):16.6f} {dense:26.6f} {packed:26.6f}")


if __name__ == "__main__":
    main()
