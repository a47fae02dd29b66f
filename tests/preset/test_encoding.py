import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import PlaygroundError, Preset, load_preset
from playground.preset.encoding import Decoded, decode, guessed_encoding
from playground.preset.loading import open_preset
from playground.preset.store import PresetStore
from tests.preset.strategies import QUICK


@pytest.mark.parametrize(
    ("phrases", "encoding", "title"),
    [
        (["привет"], "cp1251", "Windows-1251"),
        (["こんにちは", "世界"], "shift_jis", "Shift-JIS"),
        (["你好", "世界"], "gbk", "GBK"),
        (["안녕하세요", "감사합니다"], "euc_kr", "EUC-KR"),
        (["café"], "cp1252", "Windows-1252"),
        (["it’s", "naïve", "wait…"], "cp1252", "Windows-1252"),
        (["Größe", "über"], "cp1252", "Windows-1252"),
        (["a long phrase"] * 30_000 + ["façade"], "cp1252", "Windows-1252"),
    ],
)
def test_a_list_that_is_not_unicode_is_read_and_its_encoding_is_named(phrases, encoding, title, tmp_path):
    (tmp_path / "list.txt").write_text("\n".join(phrases) + "\n", encoding=encoding, newline="")
    imported = open_preset(tmp_path / "list.txt")
    assert imported.preset == Preset(bans=phrases)
    assert imported.notes[0].kind == "changed"
    assert f"list.txt is not Unicode, so it was read as {title}" in imported.notes[0].text


@pytest.mark.parametrize(
    "text",
    [
        "",
        "é",
        "🦜",
        "a" * 3_000_000 + "é",
        "BMW\ncafé",  # begins as a bitmap does
        "a" * 256 + "mustar é",  # has a tar file's signature in its place
        "\x1b[32mplum\x1b[0m",
        "+AGE-b ~{ab~}",  # UTF-7 and HZ
        "# coding: cp1251\nplum",
        "# coding: cp1251\ncafé",
        *(
            f'prompt: <?xml version="1.0" encoding="{name}"?>{end}'
            for name in ("UTF-16LE", "utf-32")
            for end in ("", "a")
        ),
        'prompt: <meta charset="gb18030"> café',
    ],
    ids=lambda text: ascii(text[-30:]),
)
def test_utf8_is_read_as_it_is_with_no_note(text):
    assert decode(text.encode()) == Decoded(text)


def test_only_a_file_that_is_not_unicode_has_a_guessed_encoding():
    guesses = [guessed_encoding("привет".encode(encoding)) for encoding in ("utf-8", "utf-16", "cp1251")]
    assert guesses == [None, None, "cp1251"]


@QUICK
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_no_utf8_text_is_misread(text):
    assert decode(text.encode()) == Decoded(text)


def test_a_given_encoding_replaces_the_guess_and_needs_no_note(tmp_path):
    (tmp_path / "list.txt").write_text("příliš\n", encoding="cp1250")
    assert load_preset(tmp_path / "list.txt", encoding="Windows-1250") == Preset(bans=["příliš"])
    assert [note.kind for note in open_preset(tmp_path / "list.txt", encoding="cp1250").notes] == ["carried"]


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_given_encoding_does_not_garble_a_unicode_file(saved_as):
    assert decode("příliš".encode(saved_as), "cp1251") == Decoded("příliš")


def test_utf16_without_a_byte_order_mark_is_a_guess_too():
    content = "plum\ncafé\n".encode("utf-16-le")
    assert decode(content).text == "plum\ncafé\n"
    assert "has no byte-order mark, so it was read as UTF-16 LE" in decode(content).note
    assert decode(content, "utf-16-be").text == content.decode("utf-16-be")


def test_a_file_that_is_not_in_the_given_encoding_is_refused_with_the_line():
    with pytest.raises(PlaygroundError, match="line 2: this is not valid utf-8"):
        decode("plum\ncafé\n".encode("cp1252"), "utf-8")


@pytest.mark.parametrize("name", ["klingon", "base64", "undefined", "", "a\0", 1251])
def test_an_unknown_encoding_is_refused_even_where_it_is_not_needed(name):
    with pytest.raises(PlaygroundError, match=r"^encoding: .* is not a known text encoding"):
        load_preset("no-red", encoding=name)


def test_the_encoding_of_a_saved_preset_is_never_guessed(tmp_path):
    (tmp_path / "mine.yaml").write_text("prompt: привет\n", encoding="cp1251")
    with pytest.raises(PlaygroundError, match="Save the file as UTF-8"):
        PresetStore(tmp_path).load("mine")
