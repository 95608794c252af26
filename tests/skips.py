"""A pytest plugin that fails a skipped test under CI=true, so that a missing program cannot hide its tests."""

from __future__ import annotations

import os

import pytest

# No install can mend these, so they are skipped in CI too.
NO_GPU = "there is no NVIDIA GPU"
NO_SHARED_FOLDER = "the recordings from the field are not part of the repository"
NO_NETWORK_NAMESPACE = "Ray is only started in a network namespace, and unshare cannot make one here"
EXPECTED = (NO_GPU, NO_SHARED_FOLDER, NO_NETWORK_NAMESPACE)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _failed_if_unexpected((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    """A whole file may be skipped as it is imported."""
    return _failed_if_unexpected((yield))


def _failed_if_unexpected(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        _file, _line, message = report.longrepr
        reason = message.removeprefix("Skipped: ")
        if reason not in EXPECTED:
            report.outcome = "failed"
            report.longrepr = f"Skipped in CI: {reason}.\nInstall what it needs, or add the reason to tests/skips.py."
    return report
