import json
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASE = FIXTURES / "v1"


def recorded(name, release="v1"):
    return json.loads((FIXTURES / release / name).read_text(encoding="utf-8"))


def of_each_release(name):
    """The entries of that file in every release that has it, as a test's parameters."""
    releases = sorted(path.parent.name for path in FIXTURES.glob(f"v*/{name}"))
    return [
        pytest.param(key, value, id=f"{release} {key}")
        for release in releases
        for key, value in recorded(name, release).items()
    ]


def assert_holds(now, then, place="$"):
    """`now` has all that `then` had, with numbers equal up to rounding. It may have more keys."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), place
        for key, value in then.items():
            assert_holds(now[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert now == (pytest.approx(then, abs=2e-4) if isinstance(then, float) else then), place
