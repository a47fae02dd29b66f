"""The pages that are generated from the code say what the code says."""

import re

import pytest

import playground
from docs.generate.__main__ import DOCS, TEMPLATES, page
from tests.docs.manual import ROOT
from tests.support.table_model import TableModel


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda template: template.stem)
def test_a_generated_page_is_current(template):
    assert (DOCS / template.stem).read_text(encoding="utf-8") == page(template), "run: python -m docs.generate"


def test_every_limit_has_a_place_in_the_manual():
    limits = {
        ".".join([*file.relative_to(ROOT / "playground").with_suffix("").parts, name])
        for file in (ROOT / "playground").rglob("*.py")
        for name in re.findall(r"(?m)^(\w+) = Limit\(", file.read_text(encoding="utf-8"))
    }
    named = re.findall(r"\$\{(.+?)\}", (DOCS / "generate/limits.md.in").read_text(encoding="utf-8"))
    assert limits
    assert limits - set(named) == set()


def test_the_table_of_a_result_has_the_keys_of_its_json():
    table = (DOCS / "results.md").read_text(encoding="utf-8").partition("\n## ")[0]
    result = playground.generate(TableModel(), prompt="a", max_tokens=1)
    assert set(re.findall(r"(?m)^\| `(\w+)`", table)) == set(result.to_dict())
