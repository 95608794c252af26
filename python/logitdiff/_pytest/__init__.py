"""The pytest plugin: the `golden` fixture, waivers, and an HTML report of each failure.

pytest loads it into every run, so it imports the rest of the package only when a test needs it.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Generator
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from .. import _running_test
from .._errors import InputError, ParityError

if TYPE_CHECKING:
    from .._native import Waivers
    from .._report import Report
    from .goldens import Golden

_CI_VARIABLES = ("CI", "BUILDKITE", "GITHUB_ACTIONS", "JENKINS_URL", "TEAMCITY_VERSION", "TF_BUILD")
_LONGEST_FILE_NAME = 120
_WAIVERS: pytest.StashKey[Waivers] = pytest.StashKey()
# Notes travel as a test's properties, which reach the summary from pytest-xdist's workers too.
_NOTE = "logitdiff"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("logitdiff")
    group.addoption("--logitdiff-update", action="store_true", help="write the goldens of the tests that run")
    group.addoption("--logitdiff-reports", metavar="DIR", help="where failures' HTML reports go (default: the cache)")
    group.addoption("--logitdiff-waivers", metavar="FILE", help="known failures, each with a reason and a bound")
    group.addoption("--logitdiff-platform", metavar="NAMES", help="this machine's names in waivers, as in B200,sm100")
    parser.addini("logitdiff_waivers", "the default of --logitdiff-waivers, relative to the root folder")


def pytest_configure(config: pytest.Config) -> None:
    in_ci = [name for name in _CI_VARIABLES if os.environ.get(name, "").lower() not in ("", "0", "false")]
    if config.option.logitdiff_update and in_ci:
        raise pytest.UsageError(
            f"--logitdiff-update is refused in CI (${in_ci[0]} is set), where it would approve any change.\n"
            "Update the goldens on your own machine, and commit them."
        )
    configured = config.getini("logitdiff_waivers")
    if path := config.option.logitdiff_waivers or (configured and config.rootpath / configured):
        from .._native import Waivers

        try:
            config.stash[_WAIVERS] = Waivers(os.fspath(path), config.option.logitdiff_platform)
        except InputError as error:
            raise pytest.UsageError(str(error)) from None


@pytest.fixture
def golden(request: pytest.FixtureRequest) -> Golden:
    """Checks logits against this test's golden: ``golden(logits, reference="hf:MODEL", precision="bf16")``."""
    from .goldens import Golden

    test = request.node
    stem = test.path.parent / "goldens" / test.path.stem / _file_name(test.nodeid.partition("::")[2])
    update = request.config.option.logitdiff_update
    return Golden(stem, test.nodeid, update=update, note=lambda text: test.user_properties.append((_NOTE, text)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    waivers = item.config.stash.get(_WAIVERS, None)
    if waivers is None:
        return (yield)
    needed: list[str] = []
    unneeded: list[str] = []

    def review(report: Report) -> tuple[bool, str]:
        excused, message = waivers.review(item.nodeid, report._native) or (False, "")
        (unneeded if report.passed else needed).append(message)
        return excused, message

    outer, _running_test.review = _running_test.review, review
    try:
        yield
    finally:
        _running_test.review = outer
    # A waiver is still needed while any one of the test's checks needs it.
    item.user_properties.extend((_NOTE, message) for message in needed or unneeded[:1] if message)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    outcome = yield
    failure = call.excinfo.value if outcome.failed and call.excinfo else None
    # One that a test has made itself has no report.
    if isinstance(failure, ParityError) and hasattr(failure, "report"):
        try:
            page = _reports_folder(item.config) / f"{_file_name(item.nodeid)}.html"
            page.write_text(failure.report.to_html(), encoding="utf-8")
            text = f"Report: {page}"
        except OSError as error:
            text = f"The report could not be written: {error}"
        outcome.user_properties.append((_NOTE, text))
    return outcome


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    outcomes = [outcome for kind in ("passed", "failed", "error") for outcome in terminalreporter.stats.get(kind, [])]
    notes = [
        f"{outcome.nodeid}: {text}"
        for outcome in outcomes
        for name, text in getattr(outcome, "user_properties", [])
        if name == _NOTE
    ]
    if notes:
        terminalreporter.section("logitdiff")
        terminalreporter.line("\n".join(notes))


def _reports_folder(config: pytest.Config) -> Path:
    if chosen := config.option.logitdiff_reports:
        folder = config.invocation_params.dir / chosen
        folder.mkdir(parents=True, exist_ok=True)
        return Path(folder)
    return config.cache.mkdir("logitdiff") if hasattr(config, "cache") else Path(tempfile.mkdtemp(prefix="logitdiff-"))


def _file_name(test: str) -> str:
    """A name that every file system takes, and that no other test gets."""
    plain = test.replace("::", ".")
    name = re.sub(r"[^a-zA-Z0-9_.\[\]=,+-]", "_", plain)[:_LONGEST_FILE_NAME]
    return name if name == plain else f"{name}-{sha256(test.encode()).hexdigest()[:8]}"
