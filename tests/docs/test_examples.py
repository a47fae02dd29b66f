"""Every example in the manual runs: a page's blocks in order, in a folder of their own, as a reader would try them.

One small model stands in for every model that an example names, so text that a model wrote is not compared.
"""

import re
import shutil
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

import backends.loading
import playground
from playground.cli import commands
from tests.api.served import served
from tests.docs import shell
from tests.docs.manual import PAGES, ROOT, blocks
from tests.experiments.pet_phrases.planted import planted_model
from tests.support.model_stores import empty_home

ADDRESS = "http://127.0.0.1:7860/"
NOT_CODE = ("", "text")  # output, formulas and listings
RUNNABLE = [
    page
    for page in PAGES
    if any(block.language not in NOT_CODE for block in blocks(page))
    and page.name != "architecture.md"  # its examples change the source
]


@pytest.fixture
def clone(tmp_path, monkeypatch, gguf_path):
    """The current folder and the home folder, with the files that examples name."""
    empty_home(tmp_path, monkeypatch)
    for folder in ("examples", "tests/fixtures/imports"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for rows in (tmp_path / "examples").glob("t*.csv"):  # each of these tickets takes half a second
        rows.write_text("".join(rows.read_text().splitlines(keepends=True)[:3]))
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / gguf_path.name).symlink_to(gguf_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@pytest.fixture
def model(page, smol_gguf, monkeypatch):
    """What loading gives for any name, except that of a backend that the page has just written."""
    stand_in = smol_gguf
    if page.name == "writing.md":  # each example writes 64 texts or more, which takes a real model minutes
        stand_in = planted_model()
        monkeypatch.setattr("playground.experiments.pet_phrases.sampling.MAX_TOKENS", 16)

    def load_model(name, **options):
        if not isinstance(name, str) or Path(f"{name.partition(':')[0]}.py").exists():
            return backends.loading.load_model(name, **options)
        backends.loading._check_options(options)
        return stand_in

    monkeypatch.setattr(stand_in, "close", lambda: None)
    monkeypatch.setattr(playground, "load_model", load_model)
    monkeypatch.setattr(commands, "load_model", load_model)
    return stand_in


@pytest.fixture
def address(page, model):
    """Of a server in the place of the reader's own, if the page's examples speak to one."""
    if not any(ADDRESS in block.text for block in blocks(page)):
        yield ADDRESS
        return
    with served(model, page=page.name == "api.md") as server:
        yield server.url


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_a_pages_examples_run(page, clone, model, address):
    names = {"__name__": "__main__"}
    for shown in blocks(page):
        block = replace(shown, text=shown.text.replace(ADDRESS, address).replace("~/", f"{clone}/"))
        print(f"{page.name}:{block.line}", file=sys.stderr)
        if block.filename:
            Path(block.filename).write_text(block.text, encoding="utf-8")
        match block.language:
            case "python":
                exec(compile("\n" * block.line + block.text, page, "exec"), names)
            case "yaml" | "json":
                run_preset(block, model)
            case "toml":
                install_entry_points(tomllib.loads(block.text)["project"]["entry-points"])
            case "sh" | "console":
                for command, output in shell.commands(block):
                    check_output(command, output, shell.run(command))
            case other:
                assert other in NOT_CODE, f"This test cannot run a {other} block."


def run_preset(block, model):
    file = Path(f"block.{block.language}")
    file.write_text(block.text, encoding="utf-8")
    preset = playground.load_preset(file)
    roles = {rule.model: model for rule in preset.negative_prompts if rule.model}
    assert playground.generate(model, preset, max_tokens=4, seed=1, models=roles).steps


def install_entry_points(groups):
    """As pip would, for a package whose module is in the current folder."""
    (metadata := Path("example-1.0.dist-info")).mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: example\nVersion: 1.0\n")
    lines = [line for group, points in groups.items() for line in (f"[{group}]", *map(" = ".join, points.items()))]
    (metadata / "entry_points.txt").write_text("\n".join(lines))


def check_output(command, shown, printed):
    """Where it does not depend on the model or the machine, the output is what the page shows."""
    if shown and " convert " in command:
        assert [part for part in shown.split("...\n") if part not in printed] == []
    if promised := re.search(r"# writes (\w+)$", command):
        assert promised[1] in printed
