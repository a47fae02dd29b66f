import json
import re

import pytest

from tests.api.chats import CITY, chat, content, last_run
from tests.api.served import HELLO, says, tiny
from tests.support.table_model import CHATML

HERMES = "{# <tool_call> #}" + CHATML
TOOLS = [{"type": "function", "function": {"name": name, "parameters": CITY}} for name in ("weather", "time")]
CALL = '{"name": "weather", "arguments": {"city": "Oslo"}}'
TAGGED = f"<tool_call>\n{CALL}\n</tool_call>"


@pytest.mark.parametrize(
    ("template", "written", "fields", "expected"),
    [
        (CHATML, CALL, {}, (None, 1, "tool_calls")),
        (CHATML, CALL, {"max_tokens": 5}, ("", 0, "length")),
        (CHATML, CALL, {"tool_choice": "none"}, (CALL, 0, "stop")),
        (CHATML, "It rains.", {}, ("It rains.", 0, "stop")),
        (HERMES, "If a <tool is <", {}, ("If a <tool is <", 0, "stop")),
        (HERMES, f"I look.{TAGGED}\n{TAGGED}", {}, ("I look.", 2, "tool_calls")),
        (HERMES, f"I look.{TAGGED}", {"max_tokens": 11}, ("I look.", 0, "length")),
        (HERMES, f"{TAGGED}\n{TAGGED}", {"parallel_tool_calls": False}, (None, 1, "tool_calls")),
        (
            "{# <|from|> #}" + CHATML,
            "<|from|>assistant\n<|recipient|>all\n<|content|>all is well<|stop|>",
            {},
            ("all is well", 0, "stop"),
        ),
    ],
)
def test_a_call_never_shows_in_the_content(server, template, written, fields, expected):
    server.use(tiny(says(written), template))
    (choice,) = chat(server, temperature=0, tools=TOOLS, logprobs=True, **fields).choices
    calls = choice.message.tool_calls or []
    assert (choice.message.content, len(calls), choice.finish_reason) == expected
    assert "".join(entry.token for entry in choice.logprobs.content) == (expected[0] or "")
    assert len({call.id for call in calls}) == len(calls)
    assert all(json.loads(call.function.arguments) == {"city": "Oslo"} for call in calls)


def test_a_demanded_call_is_made_and_its_result_reaches_the_model(server):
    server.use(tiny(says("It rains.", CALL, CALL.replace("weather", "time"))))
    named = {"type": "function", "function": {"name": "time"}}
    for choice, name in (("required", "weather"), (named, "time")):
        asked = chat(server, temperature=0, tools=TOOLS, tool_choice=choice).choices[0].message
        assert asked.tool_calls[0].function.name == name
    result = {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "12:30"}
    assert content(chat(server, messages=[*HELLO, asked, result], temperature=0, tools=TOOLS)) == "It rains."
    assert last_run(server)["prompt_text"].endswith(
        CALL.replace("weather", "time")
        + "<|im_end|>\n<|im_start|>user\nFunction result: 12:30<|im_end|>\n<|im_start|>assistant\n"
    )


def test_a_real_model_chats_under_a_ban_and_calls_a_tool(server, smol_gguf):
    server.use(smol_gguf)
    asked = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}
    assert "Paris" in content(chat(server, **asked, max_tokens=12))
    banned = content(chat(server, **asked, max_tokens=12, logprobs=True, extra_body={"bans": ["Paris"]}))
    assert not re.search(r"Paris\b", banned)  # "Parisian" is allowed, and only a near tie away
    (call,) = chat(server, **asked, tools=TOOLS[:1], tool_choice="required").choices[0].message.tool_calls
    assert json.loads(call.function.arguments).keys() == {"city"}
