#!/usr/bin/env python3
"""Judge correct and faulty runs of 20 tiny random mixtures of experts, each of which chooses two experts of eight.

    mixtures.py record FOLDER [--seeds 1 2 3 4] [--precision bf16] [--checkpoint bf16]
    mixtures.py judge FOLDER [--program target/release/logitdiff] [--no-baseline]

With so few experts, one routing flip can be 50 times the noise, which makes these the hardest runs to judge.

`record` needs torch and transformers. For each seed it draws new tokens, and writes a reference in fp32, a baseline
with eager attention and a correct candidate with fused attention. On the first seed's tokens it also plants each fault
at several strengths. `judge` reads only those files. It exits 1 if a correct run with routers and gates is `diverged`,
or if a fault passes although a milder one of its kind is stopped.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

FAMILIES = """
    cohere2_moe deepseek_v2 deepseek_v3 dots1 ernie4_5_moe exaone_moe flex_olmo gemma4_text glm4_moe gpt_oss
    hunyuan_v1_moe jamba lfm2_moe minimax_m2 mixtral nemotron_h olmoe phimoe qwen2_moe qwen3_moe
"""
# Every run is written three times, with the tensors whose names start so.
CONTENTS = {
    "everything": ("input_ids", "logits", "layers", "routers", "gates"),
    "routers": ("input_ids", "logits", "routers"),
    "logits": ("input_ids", "logits"),
}
VERDICTS = {0: "noise", 3: "inconclusive", 1: "diverged"}
CORRECT = "correct"


def record(options: argparse.Namespace) -> int:
    import torch
    import transformers

    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    transformers.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    cases = []
    for family in options.families:
        with tempfile.TemporaryDirectory() as checkpoint, torch.no_grad():
            cases += record_family(family, checkpoint, options)
        print(family, flush=True)
    (options.folder / "cases.json").write_text(json.dumps(cases, indent=1) + "\n")
    return 0


def record_family(family: str, checkpoint: str, options: argparse.Namespace) -> list[dict]:
    import torch
    from mixture_faults import FAULTS, flipped_tokens, planted
    from transformers import AutoModelForCausalLM

    from families import VOCABULARY, run_of, save_tiny, tiny_config

    dtypes = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

    def load(precision, **settings):
        return AutoModelForCausalLM.from_pretrained(checkpoint, dtype=dtypes[precision], **settings).eval()

    save_tiny(tiny_config(family), checkpoint)
    if options.checkpoint != "fp32":
        load(options.checkpoint).save_pretrained(checkpoint)
    eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
    reference_model, baseline_model = load("fp32", **eager), load(options.precision, **eager)
    model = load(options.precision)

    cases = []
    for seed in options.seeds:
        tokens = torch.randint(3, VOCABULARY - 20, (3, 48), generator=torch.Generator().manual_seed(seed))
        inputs = {"input_ids": tokens, "use_cache": False}
        folder = options.folder / f"{family}-{seed}"
        case = {"folder": folder.name, "precision": options.precision}
        reference, correct = run_of(reference_model, **inputs), run_of(model, **inputs)
        save(reference, folder, "reference")
        save(run_of(baseline_model, **inputs), folder, "baseline")
        save(correct, folder, CORRECT)
        cases.append(case | {"fault": CORRECT, "file": CORRECT})
        if seed != options.seeds[0]:
            continue
        flipped = flipped_tokens(reference, correct)
        for fault, (plant, strengths) in FAULTS.items():
            for strength in strengths:
                with planted(model, plant, strength, flipped):
                    faulty = run_of(model, **inputs)
                # A family without RoPE, say, cannot have a wrong base.
                if not torch.equal(faulty["logits"], correct["logits"]):
                    name = f"{fault.replace(' ', '-')}-{strength}"
                    save(faulty, folder, name)
                    cases.append(case | {"fault": fault, "file": name})
    return cases


def save(run, folder: Path, name: str) -> None:
    from safetensors.torch import save_file

    tensors = dict(run)
    shape = tensors["input_ids"].shape
    for contents, prefixes in CONTENTS.items():
        kept = {key: tensor for key, tensor in tensors.items() if key.startswith(prefixes)}
        # Routers give one row for each token of the whole batch.
        kept = {key: tensor if key == "input_ids" else tensor.reshape(*shape, -1) for key, tensor in kept.items()}
        (folder / contents).mkdir(parents=True, exist_ok=True)
        save_file(kept, folder / contents / f"{name}.safetensors", {"experts_per_token": "2"})


def verdict_of(case: dict, contents: str, options: argparse.Namespace) -> str:
    folder = options.folder / case["folder"] / contents
    command = [options.program, "compare", folder / "reference.safetensors", folder / f"{case['file']}.safetensors"]
    command += ["--precision", case["precision"]]
    if not options.no_baseline:
        command += ["--baseline", folder / "baseline.safetensors"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in VERDICTS:
        sys.exit(done.stderr)
    return VERDICTS[done.returncode]


def judge(options: argparse.Namespace) -> int:
    cases = json.loads((options.folder / "cases.json").read_text())
    verdicts, holds = {}, True
    for contents in options.contents:
        print(f"\nWith {contents} in the files: noise / inconclusive / diverged")
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        stopped = set()
        for case in cases:
            name, fault = f"{case['folder']}/{contents}/{case['file']}", case["fault"]
            verdict = verdicts[name] = verdict_of(case, contents, options)
            counts[fault][verdict] += 1
            if fault == CORRECT:
                if verdict == "diverged" and contents == "everything":
                    print(f"  {name} is a false alarm")
                    holds = False
            elif verdict != "noise":
                stopped.add((case["folder"], fault))
            elif (case["folder"], fault) in stopped:
                # The cases of one fault come from the mildest to the worst.
                print(f"  {name} passes, and a milder one does not")
                holds = False
        counts["all faults"] = sum((count for fault, count in counts.items() if fault != CORRECT), Counter())
        for fault, count in counts.items():
            print(f"{fault:24}", " / ".join(f"{count[verdict]:3}" for verdict in VERDICTS.values()))
    if options.verdicts:
        options.verdicts.write_text(json.dumps(verdicts, indent=1) + "\n")
    return int(not holds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    recording, judging = commands.add_parser("record"), commands.add_parser("judge")
    for command, function in ((recording, record), (judging, judge)):
        command.add_argument("folder", type=Path)
        command.set_defaults(function=function)
    recording.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4], help="of the tokens")
    recording.add_argument("--precision", choices=["bf16", "fp16", "fp32"], default="bf16")
    recording.add_argument(
        "--checkpoint",
        choices=["fp32", "bf16"],
        default="fp32",
        help="with bf16, the baseline and the candidate share no rounding of weights, and so fewer flips",
    )
    recording.add_argument("--families", nargs="+", default=FAMILIES.split())
    judging.add_argument("--program", default="target/release/logitdiff")
    judging.add_argument("--contents", nargs="+", choices=CONTENTS, default=list(CONTENTS))
    judging.add_argument("--no-baseline", action="store_true")
    judging.add_argument("--verdicts", type=Path, help="a JSON file to write every case's verdict to")
    options = parser.parse_args()
    return options.function(options)


if __name__ == "__main__":
    sys.exit(main())
