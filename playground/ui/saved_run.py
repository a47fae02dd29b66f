"""A run as one HTML file that holds its own viewer, and so opens anywhere with no model and no network."""

from __future__ import annotations

import json
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

STATIC = Path(__file__).with_name("static")
PLOTLY = Path(str(files("plotly"))) / "package_data" / "plotly.min.js"

_IMPORT = re.compile(r'^import [^;]*? from "(.+?)";\n', re.MULTILINE)


def run_as_html(run: dict[str, Any]) -> str:
    """A whole HTML document that shows `run`, which is a comparison's or a result's `to_dict()`."""
    parts = {
        "style": (STATIC / "viewer.css").read_text(encoding="utf-8"),
        "plotly": PLOTLY.read_text(encoding="utf-8").replace("</script", "<\\/script"),
        "viewer": _bundle(STATIC / "viewer" / "standalone.js", set()),
        "run": json.dumps(run, separators=(",", ":")).replace("<", "\\u003c"),  # no text can close the script
    }
    template = (STATIC / "saved_run.html").read_text(encoding="utf-8")
    return re.sub(r"/\*(\w+)\*/", lambda slot: parts[slot[1]], template)


def _bundle(module: Path, included: set[Path]) -> str:
    """A module after all that it imports. A page opened from disk may not load modules from other files."""
    if module in included:
        return ""
    included.add(module)
    source = module.read_text(encoding="utf-8")
    before = "".join(_bundle((module.parent / path).resolve(), included) for path in _IMPORT.findall(source))
    return before + re.sub(r"^export ", "", _IMPORT.sub("", source), flags=re.MULTILINE)
