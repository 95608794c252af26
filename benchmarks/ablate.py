#!/usr/bin/env python3
"""Take each limit out in turn, and say what notices.

    ablate.py FOLDER [NAME | NAME=VALUE]...

FOLDER gets a copy of the workspace, in which an environment variable switches a limit to the value that makes it do
nothing. NAME=VALUE tries another value. A limit that nothing notices is to be deleted, or to get a test of its own.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIMITS = "crates/logitdiff-core/src/limits.rs"
DEFINITION = re.compile(r"^(pub )?const (\w+): (\w+) =\s+([^;]+);", re.MULTILINE)
SUITES = {
    "the calibration test": ["-p", "logitdiff-calibration", "--test", "calibration"],
    "the core's tests": ["-p", "logitdiff-core", "--test", "core"],
    "the GPU pairs": ["-p", "logitdiff", "--test", "cli", "field"],
}

# A limit that is not here has no such value: without it, its test would not exist.
NEUTRAL = {
    "0.0": """
        LEAST_KL_COVERAGE LEAST_FP32_NOISE OFFSET_ROOM LEAST_SCORED ROUNDING_DISCOUNT SOFTENING NEGLIGIBLE_NOISE_SHARE
        LEAST_BASELINE_ERROR SHARED_ERROR_DISTANCE LEAST_STATE_NOISE SEQUENCE_SHARE OWN_LEVEL_DEVIATIONS LOWEST_OWN_LEVEL
        BAND_EXTRA_MARGIN SPIKE_DEVIATIONS UNRELATED_LEAD ASSUMED_SLOPE NEGATIVE_SLOPE_FROM_ERROR POSITIVE_SLOPE_FROM_ERROR LEAST_SLOPE_SCATTER
        MEDIAN_EXTRA_MARGIN SMALLEST_FLIP FLIP_TAIL FLIP_BURST CLEAN_BETWEEN_BURSTS PROFILE_SOFTENING
        CLEAN_IDS_DEVIATIONS RANGE_LOG_ODDS ROUGH_REMAINDER LEAST_SCALE_SCATTER SCALE_DRIFT CAP_NOISE_ROOM
        STANDOUT_DEVIATIONS ONSET_MARGIN WRONG_FROM_THE_START UNTRAINED_GAP
    """,
    "1.0": """
        NEAR_CERTAIN_REST INFERENCE_ROOM LAYER_ROOM PEAK_ROOM FP32_ROOM CORRELATED_POSITIONS LARGEST_OVERDISPERSION COLUMN_ROOM
        STRETCH_ROOM OWN_STRETCH_ROOM UNFITTED_TAIL_ROOM SPIKE_IN_STEADY_NOISE SPIKE_OVER_LARGEST_NOISE FIRST_POSITION_ROOM
        OWN_FIRST_POSITION_ROOM TOP_SLOPE_ROOM LEAST_GROWTH
    """,
    "1e9": """
        ANGLE_ERROR_POSITION USELESS_BASELINE FP32_REACH LARGEST_STEP STRETCH_CEILING_DEVIATIONS LARGEST_FLIP
        BURSTY_DEVIATION SHARD_CONTRAST SCALE_FOLLOWS FAINTEST_ONSET ONSET_SCATTER WIDEST_UNMASKED_LOGIT COARSER_GRID
        ECHO_ROOM MOST_BLANK
    """,
    "0": """
        FEW_POSITIONS FEWEST_LOGPROBS WIDE_FLIP_ROOM FEWEST_MATCHED_LOGPROBS MOST_ISOLATED_PLACES SMALLEST_PADDING
    """,
    "1000000000": """
        FAR_TAIL_ONE_IN MOST_INDEPENDENT_IN_COLUMN TOKENS_TO_A_WIDE_FLIP MOST_RANGES
    """,
}


def make_switchable(workspace: Path) -> None:
    """Turns every constant of `limits.rs` into a function, which for a number reads its variable first."""
    limits = workspace / LIMITS
    names = [match[2] for match in DEFINITION.finditer(limits.read_text())]
    use_or_name = re.compile(rf"^(?:pub )?use [^;]+;|const \w+:|\b({'|'.join(names)})\b", re.MULTILINE)
    for file in limits.parent.rglob("*.rs"):
        file.write_text(use_or_name.sub(lambda match: match[0] + ("()" if match[1] else ""), file.read_text()))

    def as_function(match: re.Match[str]) -> str:
        _, name, kind, value = match.groups()
        if kind.islower():
            given = f'std::env::var("LIMIT_{name}").map_or({value}, |text| text.parse().unwrap())'
            value = f"static VALUE: std::sync::LazyLock<{kind}> = std::sync::LazyLock::new(|| {given}); *VALUE"
        return f"#[allow(non_snake_case)] pub fn {name}() -> {kind} {{ {value} }}"

    limits.write_text(DEFINITION.sub(as_function, limits.read_text()))


def first_failing(workspace: Path, variables: dict[str, str]) -> str | None:
    for suite, arguments in SUITES.items():
        command = ["cargo", "test", "--quiet", "--release", *arguments]
        if (workspace.parent / "shared").exists():
            command += ["--", "--include-ignored"]
        if subprocess.run(command, cwd=workspace, env=os.environ | variables, capture_output=True).returncode:
            return suite
    return None


def main(folder: Path, wanted: list[str]) -> None:
    workspace = folder / "workspace"
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    for file in filter(None, files):
        (workspace / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, workspace / file)
    if (ROOT.parent / "shared").exists() and not (folder / "shared").exists():
        (folder / "shared").symlink_to(ROOT.parent / "shared")
    make_switchable(workspace)
    if failing := first_failing(workspace, {}):
        sys.exit(f"With every limit in place, {failing} in {workspace} failed.")

    neutral = {name: value for value, names in NEUTRAL.items() for name in names.split()}
    for trial in wanted or neutral:
        name, _, value = trial.partition("=")
        if f"const {name}:" not in (ROOT / LIMITS).read_text():
            sys.exit(f"There is no limit {name}.")
        value = value or neutral[name]
        print(f"{name} = {value}: {first_failing(workspace, {f'LIMIT_{name}': value}) or 'NOTHING'}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
