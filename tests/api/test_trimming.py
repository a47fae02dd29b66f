"""A saved preset's `overflow` and `memory`, for a front end's long chat or story."""

import openai
import pytest

from playground import Preset
from tests.api.chats import chat, last_run
from tests.api.served import tiny
from tests.engine.test_trimming import STORY, exchanges

MESSAGES = [{"role": "system", "content": "Hi."}, *exchanges(30), {"role": "user", "content": "Now"}]


@pytest.fixture
def saved(server, store):
    server.use(tiny(context_size=200))
    store.save("long", Preset(overflow="trim", memory="Mara"))
    store.save("story", Preset(overflow="trim", memory="Mara", prompt="Once"))
    yield server
    for name in ("long", "story"):
        store.delete(name)


def test_a_chat_that_is_too_long_goes_on_under_a_preset_that_trims(saved):
    with pytest.raises(openai.BadRequestError, match="With overflow: trim"):
        chat(saved, messages=MESSAGES)
    assert chat(saved, "long", MESSAGES, max_tokens=150).usage.completion_tokens == 150
    assert "Hi.\n\nMara" in last_run(saved)["prompt_text"]
    assert chat(saved, messages=MESSAGES, max_tokens=3, extra_body={"overflow": "trim"}).usage.completion_tokens == 3


def test_a_preset_that_has_a_prompt_gives_its_memory_unless_the_request_has_one(saved):
    saved.openai.completions.create(model="story", prompt=STORY * 3, max_tokens=3)
    assert last_run(saved)["prompt_text"] == "Mara\n\n" + STORY * 3
    saved.openai.completions.create(model="story", prompt=STORY * 3, max_tokens=3, extra_body={"memory": "Tom\n"})
    assert last_run(saved)["prompt_text"] == "Tom\n" + STORY * 3


def test_a_prompt_that_is_trimmed_cannot_be_scored(saved):
    with pytest.raises(openai.BadRequestError, match="echo: it comes to"):
        saved.openai.completions.create(model="long", prompt=STORY * 3, max_tokens=1, echo=True, logprobs=1)
