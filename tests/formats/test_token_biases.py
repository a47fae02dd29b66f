"""An exported bias lands on no token that mostly belongs to other text."""

import json

import pytest

from playground import Preset
from playground.exporting import export
from tests.support.table_model import BYTES, TableModel

MODEL = TableModel([" cat", *BYTES], ends=["<|im_end|>"])


def exported(target, text, bias):
    result = export(Preset(prompt="x", biases=[{"text": text, "bias": bias}]), target, MODEL.vocabulary)
    return json.loads(result.text), " ".join(mark.note for mark in result.marks)


@pytest.mark.parametrize("bias", [-100, 5])
def test_single_tokens_are_biased_only_where_they_spell_the_whole_word(bias):
    data, report = exported("openai", "cat", bias)
    assert data["logit_bias"] == {str(MODEL.id(" cat")): bias}
    assert "Only its spellings of one token" in report
    data, report = exported("openai", "猫", bias)
    assert "logit_bias" not in data
    assert "It takes several tokens" in report


def test_a_format_with_sequences_biases_a_words_last_token_and_says_so():
    data, report = exported("transformers", "猫", -9)
    assert data["sequence_bias"] == [[MODEL.ids(b"\xe7", b"\x8c", b"\xab"), -9]]
    assert "at its last one" in report


def test_a_special_tokens_name_is_exported_as_its_id():
    assert exported("openai", "<|im_end|>", -7)[0]["logit_bias"] == {str(MODEL.id("<|im_end|>")): -7}
