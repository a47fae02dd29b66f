import json
import re
import threading
from itertools import count

import pytest

import playground
from playground import PlaygroundError, Preset
from playground.experiments.batches import row_seed
from playground.experiments.pet_phrases.sampling import built_in
from tests.experiments.pet_phrases.planted import PLAIN, PLANTED, PROMPTS, planted_model


def names(found):
    return [phrase.text for phrase in found.phrases]


def test_the_planted_phrases_are_found_and_neither_common_words_nor_the_prompts_subjects():
    found = playground.find_phrases(planted_model(), PLAIN, prompts=PROMPTS)
    assert sorted(names(found)) == sorted(PLANTED)
    assert (found.language, found.texts, found.planned, found.warnings) == ("en", 24, 24, [])
    assert found.fresh_prompts == PROMPTS[3::4]
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False)) == found.to_dict()


def test_the_figures_are_those_of_the_texts_that_each_prompt_and_its_own_seed_give():
    model, searched = planted_model(), [prompt for prompt in PROMPTS if prompt not in PROMPTS[3::4]]
    texts = [playground.generate(model, PLAIN, prompt=prompt, seed=7 + row_seed([prompt])).text for prompt in searched]
    found = playground.find_phrases(model, PLAIN.replace(seed=7), prompts=PROMPTS)
    assert found.words == sum(len(text.split()) for text in texts)
    for phrase in found.phrases:
        uses = [len(re.findall(rf"\b{phrase.text}\b", text)) for text in texts]
        assert (phrase.uses, phrase.prompts) == (sum(uses), sum(map(bool, uses)))
        assert all(any("".join(example).strip("…") in text for text in texts) for example in phrase.examples)


def test_a_model_that_writes_ordinary_words_has_no_pet_phrases():
    found = playground.find_phrases(planted_model({}), PLAIN)
    assert (found.texts, found.phrases) == (64, [])


def test_a_chat_model_is_sent_requests_and_its_system_message_counts_as_prompt():
    model = planted_model(chat=True)
    found = playground.find_phrases(model, PLAIN.replace(system="Be gossamer.", max_tokens=8))
    assert sorted(names(found)) == sorted(set(PLANTED) - {"gossamer"})
    seen = model.vocabulary.decode(model.calls[0][-1].tokens).decode()
    assert f"user\n{built_in('search', Preset(prompt_format='chat'))[-1]}<|im_end|>" in seen


@pytest.mark.parametrize("prompt_format", ["raw", "chat"])
def test_no_fresh_prompt_is_searched_under(prompt_format):
    prompts = [each for kind in ("search", "fresh") for each in built_in(kind, Preset(prompt_format=prompt_format))]
    assert len(set(prompts)) == len(prompts) == 64 + 24


def test_stop_keeps_what_was_found_even_in_the_first_batch():
    cancel, seen = threading.Event(), []

    def progress(done, planned):
        seen.append((done, planned))
        if done == 14:
            cancel.set()

    found = playground.find_phrases(planted_model(), PLAIN, progress=progress, cancel=cancel)
    assert seen == [(done, 64) for done in range(1, 15)]
    assert "in 16 texts of the 64 planned" in found.summary
    assert "velvet hush of dusk" in names(found)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), PlaygroundError("The server has gone.")])
def test_ctrl_c_or_a_failure_keeps_the_earlier_batches(failure):
    steps = count()

    def fail_later():
        if next(steps) > 16 * 20:
            raise failure

    found = playground.find_phrases(planted_model(on_step=fail_later), PLAIN)
    assert (found.texts, names(found)[0]) == (16, "velvet hush of dusk")
    assert any("has gone" in warning for warning in found.warnings) == isinstance(failure, PlaygroundError)


def test_a_negative_prompt_may_run_on_a_second_model():
    second = planted_model()
    preset = PLAIN.replace(max_tokens=2, negative_prompts=[{"model": "small", "mode": "same"}])
    assert playground.find_phrases(planted_model(), preset, prompts=PROMPTS[:4], models={"small": second}).texts == 3
    assert second.evaluated


def test_a_constraint_and_an_overlong_prompt_are_left_out_with_a_warning():
    preset = PLAIN.replace(regex="a", max_tokens=3)
    found = playground.find_phrases(planted_model(), preset, prompts=["x" * 5000, *PROMPTS[:5]])
    assert (found.texts, found.words) == (4, 12)
    assert [warning[:22] for warning in found.warnings] == ["regex: it was left out", "The prompt that begins"]


FILLERS = [
    "We went home and then it was time",
    "They said that it would be good",
    "He was not there at all",
    "So I did",
]


def in_each(phrase, prompts=("a", "b", "c", "d")):
    return [{"prompt": prompt, "text": f"{filler}. {phrase}."} for prompt, filler in zip(prompts, FILLERS, strict=True)]


@pytest.mark.parametrize(
    ("prompts", "listed"),
    [
        (["a", "b", "c", "d"], True),
        (["a", "b", "a", "b"], False),
        (["a", "b", "c", "Lanterns!"], True),
        (["a", "b", "the LANTERN’s", "Lanterns!"], False),
    ],
)
def test_a_phrase_needs_three_prompts_that_do_not_hold_its_rarest_word(prompts, listed):
    assert names(playground.find_phrases(texts=in_each("the lantern", prompts))) == ["the lantern"] * listed


def test_repeating_itself_in_one_text_does_not_lift_a_phrase():
    texts = [*in_each("gossamer"), *in_each("filigree", "efgh")[:3], {"prompt": "e", "text": "Filigree. " * 50}]
    assert [name for name in names(playground.find_phrases(texts=texts)) if " " not in name] == ["gossamer", "filigree"]


def test_what_the_user_writes_as_often_is_no_pet_phrase():
    texts = in_each("gossamer, filigree")
    found = playground.find_phrases(texts=texts, writing=[f"{filler}. Gossamer." for filler in FILLERS])
    assert (names(found), found.compared_with) == (["filigree"], "your writing")
    assert sorted(names(playground.find_phrases(texts=texts))) == ["filigree", "gossamer"]


def test_another_language_is_held_against_its_own_list():
    lines = [
        "Ich weiß nicht, was das ist",
        "Das ist aber nicht für mich",
        "Er ist nicht da und das war gut",
        "Nicht so",
    ]
    texts = [f"{line}. Ein Hauch von Wehmut." for line in lines]
    found = playground.find_phrases(texts=texts)
    assert (found.language, names(found)) == ("de", ["Ein Hauch von Wehmut"])
    assert "nicht" in names(playground.find_phrases(texts=texts, language="en"))


def test_a_language_without_a_list_needs_the_users_writing():
    texts = [f"{start}。黒猫が歩く。" for start in ("朝", "昼", "夜", "春", "秋")]
    assert "no word list" in playground.find_phrases(texts=texts).warnings[0]
    assert names(playground.find_phrases(texts=texts, writing=["犬は走る。" * 200])) == ["黒猫が歩く"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prompts": ["a", "b", "c", "c", " "]}, "at least 4 different"),
        ({"prompts": "abcd"}, "a list of texts"),
        ({"prompts": ["a"] * 1001}, "1,000 prompts"),
        ({"texts": ["a" * 2_000_001]}, "2,000,000 characters"),
        ({"texts": [3]}, "must be a string"),
        ({"writing": ["..."]}, "no words"),
        ({"seeds": 0}, "from 1 to 100"),
        ({"seeds": 100, "preset": Preset(max_tokens=500)}, "1,000,000 tokens"),
        ({"top": 0}, "from 1 to 1,000"),
        ({"language": "xx"}, "no word list for 'xx'"),
    ],
)
def test_bad_input_is_refused_before_the_model_writes(keys, message):
    model = planted_model()
    with pytest.raises(PlaygroundError, match=message):
        playground.find_phrases(model, **keys)
    assert model.evaluated == 0
