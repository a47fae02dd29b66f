"""`--quick` and CI's rule against skipping, tried on a small suite of their own."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.selection import NO_SKIPS

SUITE = """
import pytest

@pytest.fixture
def gguf_path(): pass

@pytest.fixture
def model(gguf_path): pass

def test_plain(): pass
def test_model(model): pass
@pytest.mark.slow
def test_marked(): pass
def test_skipped(): pytest.skip("no such program")
@pytest.mark.skipif(True, reason="another system")
def test_skipif(): pass
def test_shared(): pytest.skip("../shared is not there")
"""


@pytest.fixture
def outcomes(tmp_path):
    (tmp_path / "test_some.py").write_text(SUITE)
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('not_installed_anywhere')")

    def run(*flags, no_skips=""):
        variables = {NO_SKIPS: no_skips, "PYTHONPATH": str(Path(__file__).parents[1])}
        command = [sys.executable, "-m", "pytest", "-p", "tests.selection", "--continue-on-collection-errors"]
        command += ["--disable-plugin-autoload", "--junitxml", "report.xml", *flags]
        subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, check=False)
        cases = ElementTree.parse(tmp_path / "report.xml").iter("testcase")
        return {case.get("name").removeprefix("test_"): case[0].tag if len(case) else "passed" for case in cases}

    return run


def test_quick_leaves_out_marked_tests_and_those_that_need_a_model(outcomes):
    skipped = dict.fromkeys(["module", "skipped", "skipif", "shared"], "skipped")
    assert outcomes("--quick") == {"plain": "passed", **skipped}


def test_in_ci_only_a_test_of_the_shared_folder_may_skip(outcomes):
    passed = dict.fromkeys(["plain", "model", "marked"], "passed")
    failed = {"module": "error", "skipped": "failure", "skipif": "error"}
    assert outcomes(no_skips="1") == {**passed, **failed, "shared": "skipped"}
