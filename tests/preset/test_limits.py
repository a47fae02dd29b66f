"""Oversized input, opened in a process with little memory and CPU time: a missing limit kills it."""

import base64
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from playground import PlaygroundError, Preset
from playground.preset.loading import save_preset

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

# It reads paths, and opens each in a fork of its own, which saves importing the library again.
PROGRAM = """
import os, resource, sys
import playground
from playground.preset.loading import load_preset
from tests.support.table_model import TableModel, writes

for path in map(str.strip, sys.stdin):
    if os.fork():
        print(os.wait()[1], flush=True)
        continue
    resource.setrlimit(resource.RLIMIT_AS, (768 << 20, 768 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
    try:
        playground.generate(TableModel(table=writes("x" + "a" * 50 + "!")), load_preset(path))
    except playground.PlaygroundError as error:
        with open(f"{path}.refusal", "w") as refusal:
            refusal.write(str(error))
    os._exit(0)
"""


@pytest.fixture(scope="module")
def opener():
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each of its threads takes address space
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield process


def alias_bomb(root):
    levels = [f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    return "\n".join([f"{root}:", "  a0: &a0 [x]", *levels])


def link_of_four_gigabytes():
    packer = zlib.compressobj()
    head, block = (packer.compress(b" " * (1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return "#preset=" + base64.urlsafe_b64encode(head + block * 4096).decode()


CASES = {
    "alias bomb": (lambda: alias_bomb("json_schema"), "8 MB"),
    "alias bomb in another tool's file": (lambda: "top_k: 3\n" + alias_bomb("extra"), "8 MB"),
    "aliases that nest": (lambda: "bans:\n- &a0 [x]\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(999)), "64"),
    "link": (link_of_four_gigabytes, "8 MB"),
    "large file": (lambda: "prompt: " + "a" * (9 << 20), "8 MB"),
    "deep JSON": (lambda: "[" * 1_000_000, "64 levels"),
    "deep YAML": (lambda: "bans: " + "[" * 1_000_000, "64 levels"),
    "deep YAML blocks": (lambda: "bans:\n" + "- " * 1_000_000, "64 levels"),
    "many rules": (lambda: json.dumps({"bans": ["a"] * 100_001}), "100,000"),
    "many phrases": (lambda: "a\n" * 4_000_000, "100,000"),
    "many rows": (lambda: "a,1\n" * 2_000_000, "100,000"),
    "many pairs": (lambda: json.dumps([["a", 0.5]] * 100_001), "100,000"),
    "many options": (lambda: json.dumps({"select": {"options": ["a"] * 10_001}}), "10,000"),
    "wide trace": (lambda: "trace_top_k: 101", "100"),
    "long prompt": (lambda: "prompt: " + "a" * 5000, "context of 4096"),
    "one long line": (lambda: "a.( " * 1_000_000, "too long for a phrase"),
    "catastrophic regex": (lambda: "prompt: x\nbans: [{regex: '(a|aa|a?)+b(?<!c)'}]", "time limit"),
    "catastrophic condition": (
        lambda: "prompt: x\nbiases: [{text: a, exact: true, bias: 1, when: {after: '(a|aa|a?)+(?=[bc])'}}]",
        "time limit",
    ),
    "regex that unrolls": (lambda: "bans: [{regex: '((a{1000}){1000}){1000}'}]", "100,000"),
    "regex that calls itself": (lambda: "prompt: x\nbans: [{regex: '(?R)?x'}]", "before it calls itself"),
    "aliased entries": (lambda: f"script: [&e {{bans: [{'a,' * 1900}]}}, {'*e,' * 2000}]", "100,000"),
    "many faults": (lambda: json.dumps({"stop": [""] * 2_000_000}), "stop[0]: this is empty"),
    "regex of open brackets": (lambda: json.dumps({"bans": [{"regex": "[" * 99_000}]}), "not a valid regex"),
}


@pytest.mark.parametrize("case", CASES)
def test_past_a_limit_the_answer_is_a_refusal_that_names_it(case, opener, tmp_path):
    make, limit = CASES[case]
    (tmp_path / "input").write_text(make())
    print(tmp_path / "input", file=opener.stdin, flush=True)
    assert opener.stdout.readline() == "0\n"
    refusal = (tmp_path / "input.refusal").read_text()
    assert limit in refusal.replace(str(tmp_path), "")
    assert len(refusal) < 1000


def test_nesting_is_allowed_up_to_the_limit():
    schema = {}
    for _ in range(62):
        schema = {"items": schema}
    assert Preset(json_schema=schema).json_schema == schema
    with pytest.raises(PlaygroundError, match="64 levels"):
        Preset(json_schema={"items": schema})


def test_a_preset_that_could_not_be_opened_again_is_not_saved(tmp_path):
    with pytest.raises(PlaygroundError, match="8 MB"):
        save_preset(Preset(prompt="猫" * 3_000_000), tmp_path / "large.json")
    assert not list(tmp_path.iterdir())
