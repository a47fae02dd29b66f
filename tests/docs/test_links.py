"""Every link in the manual leads somewhere, and every page can be reached from the README."""

import re

import pytest

from tests.docs.manual import PAGES, ROOT, prose


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    parts = [target.partition("#") for target in targets if not re.match(r"https?:", target)]
    return [((page.parent / path).resolve() if path else page.resolve(), anchor) for path, _, anchor in parts]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken(targets):
    return [
        f"{file.name}#{anchor}"
        for file, anchor in targets
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    assert broken(links(page)) == []


def test_the_pages_that_the_source_points_to_exist():
    folders = ("playground", "backends", "benchmarks", "examples", "presets", "tests")
    kinds = (".py", ".js", ".ts", ".yaml", ".ipynb", ".md")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.suffix in kinds]
    pointers = [
        (ROOT / path, anchor)
        for file in [*files, ROOT / "run", ROOT / "app.py"]
        for path, anchor in re.findall(r"\b(docs/[\w-]+\.md)#?([\w-]*)", file.read_text("utf-8", errors="replace"))
    ]
    assert pointers
    assert broken(pointers) == []


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} - {file for file, _ in links(ROOT / "README.md")} == set()


def test_every_picture_is_shown():
    shown = {file for page in PAGES for file, _ in links(page)}
    assert {picture.resolve() for picture in (ROOT / "docs" / "images").iterdir()} - shown == set()
