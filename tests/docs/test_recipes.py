"""The architecture page's recipes for a new sampler and a new stage work, followed in a copy of the source."""

import json
import shlex
import shutil
import subprocess
import sys
import textwrap

import pytest

from tests.docs import shell
from tests.docs.manual import ROOT, blocks


def insert_after(file, mark, text):
    lines = file.read_text(encoding="utf-8").splitlines(keepends=True)
    (at,) = [number for number, line in enumerate(lines) if mark in line]
    file.write_text("".join([*lines[: at + 1], text, *lines[at + 1 :]]), encoding="utf-8")


def append(file, text):
    file.write_text(f"{file.read_text(encoding='utf-8')}\n\n{text}", encoding="utf-8")


@pytest.fixture
def copy(tmp_path):
    for name in ("playground", "backends", "presets", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (tmp_path / "docs").mkdir()
    return tmp_path


def test_a_sampler_and_a_stage_can_be_added_as_described(copy, gguf_path):
    def python(*arguments):
        done = subprocess.run([sys.executable, *arguments], cwd=copy, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    code = [block for block in blocks(ROOT / "docs" / "architecture.md") if block.language]
    field, function, diff, test, commands, clip = code
    steering = copy / "playground" / "steering"
    fields = textwrap.indent(f"{field.text}clip: float = 0.0\n'''Lowers the best logits.'''\n", "    ")
    insert_after(copy / "playground/preset/sampling.py", "Keep the tokens whose surprise", fields)
    append(steering / "samplers.py", function.text)
    before, added = (line[1:] for line in diff.text.splitlines(keepends=True))
    insert_after(steering / "stage.py", before, f"{added}    Stage(Kind.SAMPLER, clipping.clip),\n")
    insert_after(steering / "stage.py", "import cut", "from playground.steering import clipping\n")
    (steering / "clipping.py").write_text(clip.text, encoding="utf-8")
    append(copy / "tests/steering/test_sampling.py", test.text)

    regenerate, check, generate = (shlex.split(command) for command, _ in shell.commands(commands))
    python(*regenerate[1:])
    assert "`epsilon`" in (copy / "docs/preset-reference.md").read_text(encoding="utf-8")
    assert "2 passed" in python("-m", "pytest", *check[2:], "-k", "epsilon or generated_docs")
    main = "import sys, playground.cli; sys.exit(playground.cli.main())"
    more = ["--set", "sampling.clip=0.5", "--model", gguf_path, "--threads", "1", "--json"]
    stages = json.loads(python("-c", main, *generate[1:], *more))["steps"][0]["stages"]
    assert [stage["name"] for stage in stages] == ["model", "sampling.epsilon", "sampling.clip"]
