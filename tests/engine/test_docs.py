"""The presets that the manual shows are valid, and run."""

import re
from pathlib import Path

import pytest
import yaml

from tests.engine.runs import run
from tests.support.table_model import CHATML, CHATML_TOKENS, TableModel

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["biases", "bans", "negative-prompts", "select", "grammars", "scripts", "sampling"])
def test_every_example_runs(page):
    examples = re.findall(r"(?s)```yaml\n(.*?)```", (DOCS / f"{page}.md").read_text(encoding="utf-8"))
    model = TableModel(chat_template=CHATML, specials=CHATML_TOKENS)
    assert examples
    for example in examples:
        assert run(model, **yaml.safe_load(example), max_tokens=4).steps
