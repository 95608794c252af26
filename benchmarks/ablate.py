#!/usr/bin/env python3
"""Take each limit out in turn, and say what notices.

    ablate.py FOLDER [NAME | NAME=VALUE | sampled]...

FOLDER gets a copy of the workspace, in which an environment variable switches a limit to the value that makes it do
nothing. NAME=VALUE tries another value. A limit that nothing notices is to be deleted, or to get a test of its own.
`sampled` stands for all limits on sampled tokens and RL batches. Their tests are in Python, so run this in the
project's environment. It covers the core, rollouts and weights. The limits of the search, in Python, are not covered.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CRATES = ["crates/logitdiff-core", "crates/logitdiff-rollouts", "crates/logitdiff-weights"]
LIMIT_FILES = ["src/limits.rs", "src/limits/*.rs"]
DEFINITION = re.compile(r"^(pub )?const (\w+): (\w+) =\s+([^;]+);", re.MULTILINE)
CARGO_TEST = ["cargo", "test", "--quiet"]
SUITES = {
    "the calibration test": [*CARGO_TEST, "-p", "logitdiff-calibration", "--test", "calibration"],
    "the core's tests": [*CARGO_TEST, "-p", "logitdiff-core", "--test", "core"],
    "the real files": [*CARGO_TEST, "-p", "logitdiff", "--test", "cli", "field"],
    "the tests of weights": [sys.executable, "-m", "pytest", "-xq", "tests/test_weights.py"],
}
SUITES_OF_SAMPLED_TOKENS = {
    "the tests of rollouts": [sys.executable, "-m", "pytest", "-xq", "tests/test_rollouts.py"],
    "the tests of growing faults": [sys.executable, "-m", "pytest", "-xq", "tests/test_rollouts_growth.py"],
    "the tests of dumps": [sys.executable, "-m", "pytest", "-xq", "tests/test_dumps.py"],
}

# The value at which each limit does nothing. One that is not here is tried only as NAME=VALUE. Most of those have no
# such value: without them, their test would not exist.
NEUTRAL = {
    "0.0": """
        LEAST_KL_COVERAGE LEAST_FP32_NOISE OFFSET_ROOM LEAST_SCORED ROUNDING_DISCOUNT SOFTENING NEGLIGIBLE_NOISE_SHARE
        LEAST_BASELINE_ERROR SHARED_ERROR_DISTANCE LEAST_STATE_NOISE SEQUENCE_SHARE OWN_LEVEL_DEVIATIONS
        LOWEST_OWN_LEVEL BAND_EXTRA_MARGIN SPIKE_DEVIATIONS UNRELATED_LEAD ASSUMED_SLOPE NEGATIVE_SLOPE_FROM_ERROR
        POSITIVE_SLOPE_FROM_ERROR LEAST_SLOPE_SCATTER MEDIAN_EXTRA_MARGIN SMALLEST_FLIP FLIP_TAIL FLIP_BURST
        CLEAN_BETWEEN_BURSTS PROFILE_SOFTENING CLEAN_IDS_DEVIATIONS RANGE_LOG_ODDS ROUGH_REMAINDER LEAST_SCALE_SCATTER
        SCALE_DRIFT CAP_NOISE_ROOM STANDOUT_DEVIATIONS ONSET_MARGIN WRONG_FROM_THE_START UNTRAINED_GAP
        NORMALISING_ERROR NORMALISING_ONE_SIDED LEAST_GENERATED
    """,
    "1.0": """
        NEAR_CERTAIN_REST INFERENCE_ROOM LAYER_ROOM PEAK_ROOM FP32_ROOM CORRELATED_POSITIONS LARGEST_OVERDISPERSION
        COLUMN_ROOM STRETCH_ROOM OWN_STRETCH_ROOM UNFITTED_TAIL_ROOM SPIKE_IN_STEADY_NOISE SPIKE_OVER_LARGEST_NOISE
        FIRST_POSITION_ROOM OWN_FIRST_POSITION_ROOM TOP_SLOPE_ROOM LEAST_GROWTH
    """,
    "1e9": """
        ANGLE_ERROR_POSITION USELESS_BASELINE FP32_REACH LARGEST_STEP STRETCH_CEILING_DEVIATIONS LARGEST_FLIP
        BURSTY_DEVIATION SHARD_CONTRAST SCALE_FOLLOWS FAINTEST_ONSET ONSET_SCATTER WIDEST_UNMASKED_LOGIT COARSER_GRID
        ECHO_ROOM MOST_BLANK LARGEST_DEVIATION LARGEST_DEVIATION_OF_FEW_VALUES
    """,
    "0": """
        FEW_POSITIONS FEWEST_LOGPROBS WIDE_FLIP_ROOM FEWEST_MATCHED_LOGPROBS MOST_ISOLATED_PLACES SMALLEST_PADDING
    """,
    "1000000000": """
        FAR_TAIL_ONE_IN MOST_INDEPENDENT_IN_COLUMN TOKENS_TO_A_WIDE_FLIP MOST_RANGES
    """,
}
NEUTRAL_OF_SAMPLED_TOKENS = {
    "0.0": "RARE_SURPRISE SOFTENING_QUANTILE GROUP_SEPARATION UNRELATED_SHARE",
    "0.5": "ONE_RIVAL_QUANTILE",
    "1.0": "MOST_WILD_SHARE OTHER_PROMPTS_ROOM",
    "1e9": """
        WILD_NATS LIKELY_SURPRISE RARE_OVER_LIKELY CONSISTENT_SHIFT_DEVIATIONS LOUDEST_HEALTHY_K3 DRIFT_ROOM
        TAIL_SHARE_ROOM IMPOSSIBLE_NATS BEST_TOKEN_SLACK
    """,
    "0": "FEWEST_SAMPLED_TOKENS",
    "1": "RECENT_STEPS FIRST_STEPS",
}


def by_name(neutral: dict[str, str]) -> dict[str, str]:
    return {name: value for value, names in neutral.items() for name in names.split()}


def limit_files(workspace: Path) -> list[Path]:
    return [file for crate in CRATES for pattern in LIMIT_FILES for file in (workspace / crate).glob(pattern)]


def limit_types(workspace: Path) -> dict[str, str]:
    """The Rust type of each limit, by its name. Ranges and arrays are left out, and stay constants."""
    definitions = (match for file in limit_files(workspace) for match in DEFINITION.finditer(file.read_text()))
    return {match[2]: match[3] for match in definitions}


def is_number(rust_type: str) -> bool:
    return rust_type.islower()


def as_function(definition: re.Match[str]) -> str:
    _, name, rust_type, value = definition.groups()
    if is_number(rust_type):
        given = f'std::env::var("LIMIT_{name}").map_or({value}, |text| text.parse().unwrap())'
        value = f"static VALUE: std::sync::LazyLock<{rust_type}> = std::sync::LazyLock::new(|| {given}); *VALUE"
    return f"#[allow(non_snake_case)] pub fn {name}() -> {rust_type} {{ {value} }}"


def make_switchable(workspace: Path) -> None:
    """Turns every limit into a function, which for a number reads its variable first, and every use into a call."""
    names = "|".join(limit_types(workspace))
    not_a_use = r"//.*|^ *(?:pub )?use [^;]+;|const \w+:"
    use = re.compile(rf"{not_a_use}|\b({names})\b", re.MULTILINE)
    for crate in CRATES:
        for file in (workspace / crate / "src").rglob("*.rs"):
            file.write_text(use.sub(lambda match: match[0] + ("()" if match[1] else ""), file.read_text()))
    for file in limit_files(workspace):
        file.write_text(DEFINITION.sub(as_function, file.read_text()))


def copy_workspace(folder: Path) -> Path:
    workspace = folder / "workspace"
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    for file in filter(None, files):
        (workspace / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, workspace / file)
    if (ROOT.parent / "shared").exists() and not (folder / "shared").exists():
        (folder / "shared").symlink_to(ROOT.parent / "shared")
    return workspace


def plan_trials(wanted: list[str]) -> list[tuple[str, str]]:
    """The name and the value of each trial. With none wanted, those of every limit in NEUTRAL that still exists."""
    numbers = {name for name, rust_type in limit_types(ROOT).items() if is_number(rust_type)}
    neutral = by_name(NEUTRAL) | by_name(NEUTRAL_OF_SAMPLED_TOKENS)
    if "sampled" in wanted:
        wanted = [name for name in wanted if name != "sampled"] + list(by_name(NEUTRAL_OF_SAMPLED_TOKENS))
    if not wanted:
        if gone := sorted(neutral.keys() - numbers):
            print(f"Skipped, since they no longer exist: {', '.join(gone)}.", file=sys.stderr)
        return [(name, value) for name, value in neutral.items() if name in numbers]

    trials = []
    for trial in wanted:
        name, _, value = trial.partition("=")
        if name not in numbers:
            sys.exit(f"There is no limit {name} that is a single number.")
        if not value and name not in neutral:
            sys.exit(f"No value is known at which {name} does nothing. Give {name}=VALUE.")
        trials.append((name, value or neutral[name]))
    return trials


def build_extension(workspace: Path) -> None:
    """Puts the switchable extension into the copy's package, and leaves the installed one alone."""
    subprocess.run(["maturin", "build", "--quiet", "--out", "wheels"], cwd=workspace, check=True)
    with zipfile.ZipFile(next((workspace / "wheels").glob("*.whl"))) as wheel:
        libraries = [name for name in wheel.namelist() if name.endswith((".so", ".pyd"))]
        wheel.extractall(workspace / "python", libraries)


def suites_of(limit: str) -> dict[str, list[str]]:
    return SUITES_OF_SAMPLED_TOKENS if limit in by_name(NEUTRAL_OF_SAMPLED_TOKENS) else SUITES


def first_failing(workspace: Path, suites: dict[str, list[str]], variables: dict[str, str]) -> str | None:
    environment = os.environ | variables | {"PYTHONPATH": str(workspace / "python")}
    for suite, command in suites.items():
        if command[0] == "cargo" and (workspace.parent / "shared").exists():
            command = [*command, "--", "--include-ignored"]
        if subprocess.run(command, cwd=workspace, env=environment, capture_output=True).returncode:
            return suite
    return None


def main(folder: Path, wanted: list[str]) -> None:
    trials = plan_trials(wanted)
    workspace = copy_workspace(folder)
    make_switchable(workspace)
    build_extension(workspace)
    needed = {suite: command for name, _ in trials for suite, command in suites_of(name).items()}
    if failing := first_failing(workspace, needed, {}):
        sys.exit(f"With every limit in place, {failing} in {workspace} failed.")

    for name, value in trials:
        noticed_by = first_failing(workspace, suites_of(name), {f"LIMIT_{name}": value})
        print(f"{name} = {value}: {noticed_by or 'NOTHING'}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
