import json

import pytest

import playground
from playground import PlaygroundError
from playground.experiments.pet_phrases.ranking import ModelText
from playground.experiments.pet_phrases.text_files import read_prompts, read_texts
from playground.preset.encoding import Decoded


def lines(*records):
    return "\n".join(map(json.dumps, records))


TURNS = [{"role": "user", "content": "Ask"}, {"role": "assistant", "content": [{"type": "text", "text": "Told"}]}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Saved today\n\nID;Prompt;Response\n1;Ask;Told\n2;;\n"),
        ("a.JSONL", lines({"instruction": "Ask", "output": "Told"})),
        ("a.json", json.dumps(TURNS, indent=1)),
        ("a.jsonl", f"```json\n{lines({'messages': TURNS})}\n```"),
    ],
)
def test_tables_and_chats_give_each_text_with_its_prompt(name, content):
    assert read_texts(Decoded(content), name, []) == [ModelText("Told", "Ask")]


def test_a_sillytavern_log_has_both_the_models_writing_and_the_users():
    turns = [{"name": "Me", "is_user": True, "mes": "Ask"}, {"name": "Mira", "is_user": False, "mes": "Told"}]
    log = Decoded(lines({"user_name": "Me", "chat_metadata": {}}, *turns))
    assert read_texts(log, "chat.jsonl", []) == [ModelText("Told", "Me\nAsk\nMira")]
    assert [each.text for each in read_texts(log, "chat.jsonl", [], own=True)] == ["Ask"]


def test_a_small_chat_whose_replies_repeat_a_long_start_is_refused():
    log = lines({"role": "system", "content": "a" * 100_000}, *[{"role": "assistant", "content": "b"}] * 5000)
    with pytest.raises(PlaygroundError, match=r"^chat.jsonl: it is over the limit of 8,000,000"):
        read_texts(Decoded(log), "chat.jsonl", [])


def test_a_bad_row_is_named_and_the_rest_are_read():
    notes = []
    assert read_prompts(Decoded('{"prompt": "a"}\n{oops\n{"prompt": "b"}'), "p.jsonl", notes) == ["a", "b"]
    assert notes[0].startswith("p.jsonl: left out row 2, because line 2 is not JSON")


@pytest.mark.parametrize(("encoding", "between"), [("utf-8", "\n\n"), ("utf-16", "\r\n \r\n"), ("cp1252", "\r\n\r\n")])
def test_prose_is_searched_by_paragraph_however_it_was_saved(tmp_path, encoding, between):
    starts = ["It was late in the day", "We were all at home", "They had no more to say"]
    path = tmp_path / "story.txt"
    path.write_bytes(between.join(f"{start}. She couldn’t help\nbut grin." for start in starts).encode(encoding))
    found = playground.find_phrases(texts=[path])
    assert [(each.text, each.uses) for each in found.phrases] == [("She couldn’t help but grin", 3)]
    assert "without their prompts" in found.warnings[-1]


def test_prose_without_blank_lines_is_cut_into_passages():
    text = "".join(f"{number} was the day. " * 40 + "Gossamer! " for number in range(4))
    assert [each.prompts for each in playground.find_phrases(texts=[text]).phrases if each.text == "Gossamer"] == [4]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.csv", "x,y\n1,2", "no column called text"), ("a.txt", " \n", "no text"), ("a.rtf", r"{\rtf1", "plain text")],
)
def test_a_file_that_cannot_be_searched_is_named(name, content, message):
    with pytest.raises(PlaygroundError, match=f"^{name}: .*{message}"):
        read_texts(Decoded(content), name, [])
