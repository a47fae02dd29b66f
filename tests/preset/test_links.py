import random
import textwrap

import pytest
from hypothesis import given

from playground import PlaygroundError, Preset
from playground.formats.importing import read_preset
from playground.preset.links import LinkTooLongError, from_link, to_link
from playground.preset.loading import load_preset
from tests.preset.strategies import QUICK, presets

PRESET = Preset(prompt=" 🦜\n", bans=["No"], biases=[{"ids": [1], "bias": "-inf"}])
LINK = to_link(PRESET, "https://elsewhere.invalid/app/?theme=dark#old")


@QUICK
@given(presets)
def test_a_link_gives_back_an_equal_preset(preset):
    again = from_link(to_link(preset, "http://127.0.0.1:7860/"))
    assert again == preset
    assert again.to_dict() == preset.to_dict()


def test_the_preset_is_all_in_the_fragment():
    assert LINK.startswith("https://elsewhere.invalid/app/?theme=dark#preset=")
    assert LINK.count("#") == 1


@pytest.mark.parametrize(
    "pasted",
    [
        LINK,
        LINK[LINK.index("#") :],
        LINK[LINK.index("#") + 1 :],
        LINK.removeprefix("https://"),
        f"  <{LINK}>.\r\n",
        f"Try this one: {LINK} and tell me.",
        f"[my preset]({LINK})",
        LINK.replace("#preset=", "%23preset%3D"),
        "\n".join(textwrap.wrap(LINK, 60, break_on_hyphens=False)),
    ],
)
def test_a_link_opens_however_it_was_pasted(pasted):
    assert from_link(pasted) == load_preset(pasted) == read_preset(pasted).preset == PRESET


def test_a_preset_that_quotes_a_link_is_not_that_link():
    assert read_preset(f"description: Based on {LINK}").preset.description == f"Based on {LINK}"


def test_a_link_cut_anywhere_is_refused():
    for end in range(LINK.index("#preset=") + len("#preset="), len(LINK)):
        with pytest.raises(PlaygroundError, match="cut short"):
            read_preset(LINK[:end])


def test_a_preset_too_large_for_a_link_is_offered_as_a_file():
    with pytest.raises(LinkTooLongError, match="as a file"):
        to_link(Preset(prompt=random.Random(0).randbytes(90_000).hex()), "http://127.0.0.1/")
