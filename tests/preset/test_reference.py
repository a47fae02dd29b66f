import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from jsonschema import Draft202012Validator

from playground.preset.gallery import FOLDER
from playground.preset.reference import documents, json_schema
from tests.preset.strategies import QUICK, presets

ROOT = Path(__file__).parents[2]
VALIDATOR = Draft202012Validator(json_schema())


def test_the_generated_docs_are_current():
    for name, text in documents().items():
        found = (ROOT / "docs" / name).read_text(encoding="utf-8")
        assert found == text, "run: python -m playground.preset.reference docs"


def test_the_schema_accepts_the_gallery_and_every_key():
    Draft202012Validator.check_schema(VALIDATOR.schema)
    VALIDATOR.validate(json.loads((ROOT / "tests/fixtures/v1/preset.json").read_text(encoding="utf-8")))
    for path in FOLDER.glob("*.yaml"):
        VALIDATOR.validate(yaml.safe_load(path.read_text(encoding="utf-8")))


@settings(QUICK, max_examples=40)
@given(presets)
def test_the_schema_accepts_whatever_is_saved(preset):
    VALIDATOR.validate(preset.to_dict())


@pytest.mark.parametrize(
    "data", [{"banz": []}, {"version": 2}, {"sampling": {"top_p": 2}}, {"biases": [{"text": "a"}]}]
)
def test_the_schema_refuses_what_the_preset_refuses(data):
    assert not VALIDATOR.is_valid(data)
