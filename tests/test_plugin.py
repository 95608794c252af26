"""The pytest plugin and waivers, in test suites of their own."""

from __future__ import annotations

import numpy as np
import pytest

import command
import logitdiff
from logitdiff._pytest import _CI_VARIABLES
from support import random_logits, with_noise

REFERENCE = random_logits(2, 24, 500)
CORRECT, BROKEN = with_noise(REFERENCE, 2), with_noise(REFERENCE, 3, size=0.1)

GOLDEN_TEST = """
    import numpy as np, pytest

    @pytest.mark.parametrize("model", ["org/a", "org_a"])
    def test_port(golden, model):
        golden(np.load("candidate.npy"), reference=lambda: np.load("reference.npy"), baseline="baseline.npy")
"""
WAIVED_TEST = """
    import logitdiff

    def test_port():
        logitdiff.assert_parity("reference.npy", "baseline.npy", baseline="baseline.npy")
        logitdiff.assert_parity("reference.npy", "candidate.npy", baseline="baseline.npy")
"""


@pytest.fixture
def suite(pytester, monkeypatch):
    for name in (*_CI_VARIABLES, "LOGITDIFF_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    # A suite that runs in this process unloads what it imported first, and a native module loads only once.
    assert logitdiff.assert_parity
    for name, logits in {"reference": REFERENCE, "baseline": with_noise(REFERENCE, 1), "candidate": CORRECT}.items():
        np.save(pytester.path / name, logits)
    return pytester


def test_the_life_of_a_golden(suite):
    suite.makepyfile(test_model=GOLDEN_TEST)
    result = suite.runpytest()
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["Write it with: pytest 'test_model.py::test_port?org/a?' --logitdiff-update"])
    assert not (suite.path / "goldens").exists()

    suite.runpytest("--logitdiff-update").assert_outcomes(passed=2)
    goldens = {path: path.read_bytes() for path in (suite.path / "goldens/test_model").iterdir()}
    assert len(goldens) == 2
    (suite.path / "reference.npy").unlink()
    suite.runpytest().assert_outcomes(passed=2)

    np.save("candidate", BROKEN)
    result = suite.runpytest("--logitdiff-reports=pages")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["*DIVERGED*", "*If the change is meant: pytest *", "*Report: *pages*.html"])
    assert ["diverged" in page.read_text().lower() for page in (suite.path / "pages").iterdir()] == [True, True]
    assert goldens == {path: path.read_bytes() for path in goldens}


def test_without_a_reference_each_call_keeps_its_own_candidate(suite):
    suite.makepyfile("def test_two(golden):\n    golden('reference.npy')\n    golden('candidate.npy')")
    suite.runpytest("--logitdiff-update").assert_outcomes(passed=1)
    suite.runpytest().assert_outcomes(passed=1)
    np.save("candidate", CORRECT / 0.8)
    suite.runpytest("-p", "no:cacheprovider", "--logitdiff-reports=.").assert_outcomes(failed=1)


def test_ci_never_writes_a_golden(suite, monkeypatch):
    suite.makepyfile(GOLDEN_TEST)
    monkeypatch.setenv("CI", "true")
    result = suite.runpytest("--logitdiff-update")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert not (suite.path / "goldens").exists()


TEST = "test_model.py::test_port"
WITH_NAN = np.where(REFERENCE > 11, np.nan, CORRECT)


@pytest.mark.parametrize(
    ("line", "candidate", "passes", "message"),
    [
        (f"{TEST} WAIVE (bug 7) mean-kl=0.1 ratio=5 until=2999-01-01", BROKEN, True, "(bug 7) excuses"),
        (f"{TEST} WAIVE (bug 7) mean-kl=0.1 ratio=2", BROKEN, False, "does not hold: ratio is"),
        (f"{TEST} WAIVE (bug 7) mean-kl=0.1 until=2020-01-01", BROKEN, False, "expired after 2020-01-01"),
        (f"{TEST} WAIVE (bug 7) mean-kl=0.1", WITH_NAN, False, "no bound covers NaN"),
        (f"{TEST} WAIVE (bug 7) mean-kl=0.1", CORRECT, True, "no longer needed"),
        (f"full:B200/{TEST} SKIP (bug 7)", BROKEN, True, "write WAIVE (reason) ratio="),
        (f"full:H100/{TEST} SKIP (bug 7)", BROKEN, False, "DIVERGED"),
        (f"{TEST} WAIVE (narrow) ratio=2\ntest_model.py SKIP", BROKEN, False, "waivers.txt:2 (narrow) does not hold"),
    ],
    ids=["within", "beyond", "expired", "nan", "unneeded", "skip", "other-platform", "narrowest"],
)
def test_waivers_mean_the_same_to_pytest_and_the_command(line, candidate, passes, message, suite):
    np.save("candidate", candidate)
    suite.makepyfile(test_model=WAIVED_TEST)
    suite.makeini("[pytest]\nlogitdiff_waivers = waivers.txt")
    (suite.path / "waivers.txt").write_text(f"\ufeff# Known failures\r\n{line}\r\n")
    result = suite.runpytest("--logitdiff-platform=sm100,b200")
    result.assert_outcomes(passed=int(passes), failed=int(not passes))

    flags = ["--baseline=baseline.npy", "--waivers=waivers.txt", f"--test={TEST}", "--platform=sm100,b200"]
    process = command.run("compare", "reference.npy", "candidate.npy", *flags, expect=int(not passes))
    for output in (result.stdout.str(), process.stdout + process.stderr):
        assert message in output
        assert ("no longer needed" in output) == (candidate is CORRECT)


def test_no_bound_covers_sequences_that_were_never_compared(suite):
    ids = np.arange(48).reshape(2, 24)
    logitdiff.save("reference.npy", REFERENCE, input_ids=ids)
    logitdiff.save("candidate.npy", CORRECT[:1], input_ids=ids[:1])
    suite.makepyfile(test_model=WAIVED_TEST)
    suite.makefile(".txt", waivers=f"{TEST} WAIVE (bug 7) mean-kl=0.1")
    result = suite.runpytest("--logitdiff-waivers=waivers.txt")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*does not hold: *does not score*"])


def test_a_bad_waiver_stops_the_run(suite):
    suite.makefile(".txt", waivers=f"{TEST} WAIVE (bug 7)")
    result = suite.runpytest("--logitdiff-waivers=waivers.txt")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*waivers.txt: line 1: a waiver needs a reason and a bound*"])


def test_a_failure_from_another_process_is_an_ordinary_failure(suite):
    suite.makepyfile(
        """
        import pickle, logitdiff, numpy as np

        def test_port():
            try:
                logitdiff.assert_parity("reference.npy", -np.load("reference.npy"))
            except logitdiff.ParityError as error:
                raise pickle.loads(pickle.dumps(error)) from None
        """
    )
    result = suite.runpytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*ParityError: DIVERGED*"])
