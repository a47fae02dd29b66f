import json
from pathlib import Path

import pytest

RELEASE = Path(__file__).parents[1] / "fixtures" / "v1"


def recorded(name):
    return json.loads((RELEASE / name).read_text(encoding="utf-8"))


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
