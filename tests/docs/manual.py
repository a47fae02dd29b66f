"""The manual's pages, cut into prose and fenced blocks."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCED = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    line: int  # of the opening fence

    @property
    def filename(self):
        """A block that begins with a comment such as `# style.yaml` is that file, which later blocks may use."""
        found = re.match(r"# ([\w-]+\.(?:py|yaml))\n", self.text)
        return found and found[1]


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(found[1], textwrap.dedent(found[2]), text.count("\n", 0, found.start()) + 1)
        for found in _FENCED.finditer(text)
    ]


def prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))
