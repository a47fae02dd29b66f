"""Which tests run, and when: `--quick` leaves out the slow ones, and in CI a test that skips has failed."""

import os
from pathlib import Path

import pytest

NO_SKIPS = "LOGIT_PLAYGROUND_NO_SKIPS"
# A test is slow if it has the `slow` mark, uses one of these fixtures, or lies in one of these folders.
SLOW_FIXTURES = {"smol", "gpt2", "gguf_path", "each_backend", "browser", "tiny", "ollama"}
SLOW_FOLDERS = [Path(__file__).parent / name for name in ("real_models", "ui", "fuzz")]


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="leave out tests that need a runtime, a download or a browser"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out by --quick")
    config.addinivalue_line("markers", "opt_in(variable): left out unless that environment variable is set")


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        unasked = any(not os.environ.get(mark.args[0]) for mark in item.iter_markers("opt_in"))
        return unasked or (config.getoption("quick") and _is_slow(item))

    if left_out := list(filter(is_left_out, items)):
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if not is_left_out(item)]
    if hasattr(config, "workerinput"):  # with the short files last, the processes end together
        long_files = {item.path for item in items if _is_slow(item)}
        items.sort(key=lambda item: (item.path not in long_files, item.path))


def _is_slow(item):
    return bool(
        item.get_closest_marker("slow")
        or SLOW_FIXTURES.intersection(item.fixturenames)
        or any(item.path.is_relative_to(folder) for folder in SLOW_FOLDERS)
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _without_skipping((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _without_skipping((yield))


def _without_skipping(report):
    if os.environ.get(NO_SKIPS) and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if "../shared" not in reason:  # that folder lies outside the repository, so CI cannot get it
            report.outcome, report.longrepr = "failed", f"{NO_SKIPS} is set, so no test may skip. {reason}"
    return report
