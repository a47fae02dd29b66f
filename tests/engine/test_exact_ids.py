import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import playground
from playground.engine.compiling.exact_ids import exact_ids
from tests.support.table_model import BYTES, TableModel

MODEL = TableModel([" cat", " c", "at", *BYTES])
SPLIT = MODEL.ids(" c", "at")


def test_the_prompt_ends_in_the_tokens_that_were_given():
    result = playground.generate(MODEL, prompt=" cat cat", exact_ids=SPLIT, max_tokens=1)
    assert list(result.prompt_ids) == [MODEL.id(" cat"), *SPLIT]


def test_tokens_that_do_not_spell_the_prompts_end_are_refused():
    with pytest.raises(playground.PlaygroundError, match="exact_ids"):
        playground.generate(MODEL, prompt=" dog", exact_ids=SPLIT)


def test_a_character_that_is_written_as_several_tokens_keeps_them():
    first, second = ([byte] for byte in "é".encode())
    ids = MODEL.ids(bytes(first), bytes(second))
    assert exact_ids([("x", None), ("", ids[0]), ("é", ids[1])], MODEL.vocabulary) == ids


WRITTEN = st.sampled_from([(text, MODEL.id(text)) for text in (" cat", " c", "at", "t")])
TYPED = st.tuples(st.text(" cat🦜", min_size=1, max_size=5), st.sampled_from([None, MODEL.id("x"), 10**6, -1]))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(WRITTEN | TYPED, max_size=8))
def test_the_ids_spell_the_end_of_the_text_and_hold_each_written_token_in_its_place(pieces):
    ids, spell = exact_ids(pieces, MODEL.vocabulary), MODEL.vocabulary.decode
    texts = [text.encode() for text, _ in pieces]
    assert b"".join(texts).endswith(spell(ids))
    found = {(len(spell(ids[at:])), token) for at, token in enumerate(ids)}
    for at, (_, token) in enumerate(pieces):
        if token not in (None, MODEL.id("x"), 10**6, -1):
            assert (len(b"".join(texts[at:])), token) in found
