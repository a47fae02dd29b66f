"""Every token that a run writes has an entry, whether or not it adds to the text."""

from itertools import pairwise

import pytest

from tests.api.chats import CITY, chat, last_run
from tests.api.served import HELLO, says, tiny
from tests.api.test_choices import complete
from tests.support.table_model import CHATML, END, writes

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client says so of /v1/completions
LISTS = ("before_content", "content", "after_content")


@pytest.mark.parametrize(
    "fields", [{}, {"stop": "猫 is"}, {"stop": "ed"}, {"echo": True}, {"extra_body": {"bans": ["🦜"]}}]
)
@pytest.mark.parametrize("length", [1, 3, 5, 7, 30])
def test_a_completions_offsets_tile_its_text(server, fields, length):
    model = server.use(tiny(writes("a猫 is red🦜", "a猫 is red.")))
    reply = complete(server, prompt="a", max_tokens=length, logprobs=3, temperature=0, **fields)
    (choice,), run = reply.choices, last_run(server)
    ids = [*(run["prompt_ids"] if "echo" in fields else ()), *run["token_ids"]]
    assert choice.logprobs.tokens == list(map(model.vocabulary.label, ids))
    assert len(run["token_ids"]) == reply.usage.completion_tokens > 0
    exact = model.logprobs([*run["prompt_ids"], *run["token_ids"][:-1]])[ids[-1]]
    assert choice.logprobs.token_logprobs[-1] == pytest.approx(exact, abs=1e-4)
    whole = choice.text if "echo" in fields else "a" + choice.text
    offsets = [*choice.logprobs.text_offset, len(whole)]
    assert offsets == sorted(offsets)
    assert "".join(whole[start:end] for start, end in pairwise(offsets)) == choice.text
    for at in range(len(ids)):
        assert whole[: offsets[at]] == (("" if "echo" in fields else "a") + spelt(model, ids[:at]))[: len(whole)]


def spelt(model, ids):
    return model.vocabulary.decode(ids).decode(errors="ignore")


@pytest.mark.parametrize(
    ("reply", "fields", "parts"),
    [
        ("猫", {"max_tokens": 1}, (b"", b"\xe7", b"")),
        ("a猫", {"max_tokens": 3}, (b"", b"a\xe7\x8c", b"")),
        ("a猫b", {"stop": "猫"}, (b"", b"a", "猫".encode())),
        ("a", {}, (b"", b"a", END.encode())),
        ("<think>猫</think>\n\na", {}, ("<think>猫</think>\n\n".encode(), b"a", END.encode())),
        ("<think>猫", {"max_tokens": 8}, (b"<think>\xe7", b"", b"")),
        (
            '<tool_call>\n{"name": "f", "arguments": {"city": "猫"}}\n</tool_call>',
            {"extra_body": {"tools": {"functions": [{"name": "f", "parameters": CITY}], "format": "hermes"}}},
            (b"", b"", ('<tool_call>\n{"name": "f", "arguments": {"city": "猫"}}\n</tool_call>' + END).encode()),
        ),
    ],
)
def test_a_chat_lists_the_contents_tokens_and_the_others_beside_them(server, reply, fields, parts):
    server.use(tiny(says(reply), CHATML))
    whole = chat(server, temperature=0, logprobs=True, **fields)
    lists = [whole.choices[0].logprobs.model_dump().get(key, []) for key in LISTS]
    assert tuple(b"".join(bytes(entry["bytes"]) for entry in entries) for entries in lists) == parts
    assert sum(map(len, lists)) == whole.usage.completion_tokens
    request = {"model": "tiny", "messages": HELLO, "temperature": 0, "logprobs": True} | fields
    chunks = [chunk.choices[0].logprobs for chunk in server.openai.chat.completions.create(**request, stream=True)]
    sent = [each.model_dump() for each in chunks if each]
    assert [[entry for each in sent for entry in each.get(key, [])] for key in LISTS] == lists
