"""What a chat's messages become, and what a client is told when they are too long or sent to another API."""

import openai
import pytest

from playground import Preset
from tests.api.chats import chat, last_run
from tests.api.served import HELLO, says, tiny

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client says so of /v1/completions
NAMING = "{% for m in messages %}[{{ m.role }} {{ m.name }}]{{ m.content }}{% endfor %}[assistant]"
LONG = "a" * 200


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({}, "assistant\nWell"),
        ({"continue_final_message": True}, "assistant\nWell"),
        ({"continue_final_message": False}, "assistant\nWell<|im_end|>\n<|im_start|>assistant\n"),
        ({"add_generation_prompt": True}, "assistant\nWell<|im_end|>\n<|im_start|>assistant\n"),
    ],
)
def test_the_assistants_last_turn_is_continued_unless_the_client_says_that_it_is_finished(server, fields, ending):
    reply = chat(server, messages=[*HELLO, {"role": "assistant", "content": "Well"}], max_tokens=1, extra_body=fields)
    assert last_run(server)["prompt_text"] == "<|im_start|>user\nHello<|im_end|>\n<|im_start|>" + ending
    assert reply.warnings == []


def test_names_and_refusals_reach_the_template(server):
    server.use(tiny(template=NAMING))
    messages = [
        {"role": "system", "name": "rules", "content": "a"},
        {"role": "user", "name": "Ann", "content": "b"},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
        {"role": "user", "content": "c"},
        {"role": "assistant", "content": None, "refusal": "Never."},
        {"role": "user", "name": "Bo", "content": "d"},
    ]
    chat(server, messages=messages, max_tokens=1)
    shown = "[system rules]a[user Ann]b[assistant ]No.[user ]c[assistant ]Never.[user Bo]d[assistant]"
    assert last_run(server)["prompt_text"] == shown


def test_without_parallel_calls_the_run_ends_after_one(server, store):
    call = '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'
    server.use(tiny(says("\n".join([call] * 9))))
    store.save("caller", Preset(tools={"functions": [{"name": "f"}], "format": "hermes"}))
    own = {"tools": [{"type": "function", "function": {"name": "f"}}]}
    for fields in (own, {}):
        asked = {"temperature": 0, "max_tokens": len(call) + 15} | fields
        assert chat(server, "caller", **asked).choices[0].finish_reason == "length"
        reply = chat(server, "caller", **asked, parallel_tool_calls=False)
        assert (reply.choices[0].finish_reason, len(reply.choices[0].message.tool_calls)) == ("tool_calls", 1)
        assert last_run(server)["text"] == call


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        {"messages": [{"role": "user", "content": LONG}]},
        {"messages": [{"role": "user", "content": LONG * 600}]},
        {"messages": HELLO * 10_001},
        {"prompt": LONG},
        {"prompt": [1] * 200},
        {"prompt": ["a", "a" * 100]},  # it fits, and no reply does
        {"prompt": "a", "negative_prompts": [LONG]},
        {"prompt": "a", "negative_prompts": [{"text": "b" * 100, "mode": "replace"}]},
        {"prompt": "a", "select": {"options": [LONG]}},
        {"prompt": "a", "select": {"options": ["b", "c"], "method": "pmi", "domain": LONG}},
    ],
)
def test_whatever_overflows_the_context_has_the_code_on_which_clients_shorten(server, fields, stream):
    server.use(tiny(context_size=100))
    route = server.openai.chat.completions if "messages" in fields else server.openai.completions
    text = {key: fields[key] for key in ("messages", "prompt") if key in fields}
    with pytest.raises(openai.BadRequestError) as refusal:
        route.create(model="tiny", stream=stream, **text, extra_body=fields)
    assert refusal.value.code == "context_length_exceeded"


def test_a_prompt_that_fills_the_context_can_still_be_scored(server):
    server.use(tiny(context_size=100))
    reply = server.openai.completions.create(model="tiny", prompt="a" * 100, echo=True, logprobs=0, max_tokens=0)
    assert len(reply.choices[0].logprobs.tokens) == 100


def test_a_negative_length_is_no_limit(server):
    server.use(tiny(context_size=100))
    reply = server.openai.completions.create(model="tiny", prompt="a", extra_body={"n_predict": -1})
    assert reply.usage.total_tokens == 100


def test_a_client_of_another_api_is_told_to_use_chat_completions(server):
    with pytest.raises(openai.NotFoundError, match=r"Responses API.*/v1/chat/completions"):
        server.openai.responses.create(model="tiny", input="Hello")
    for path in ("/v1/messages", "/v1/messages/count_tokens", "/v1/v1/messages"):
        assert "Messages API. Set the client to use chat completions" in server.http.post(path, json={}).text


@pytest.mark.parametrize(
    "fields", [{"thinking": False}, {"reasoning_effort": "none"}, {"chat_template_kwargs": {"enable_thinking": False}}]
)
def test_a_request_can_turn_off_the_thinking_of_the_preset_that_it_names(server, store, fields):
    store.save("thinker", Preset(thinking=True), overwrite=True)
    for given, thinks in (({}, True), (fields, False)):
        chat(server, "thinker", max_tokens=1, extra_body=given)
        assert last_run(server)["preset"].get("thinking", False) is thinks
