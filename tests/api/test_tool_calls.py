import json
import re

import openai
import pydantic
import pytest

from playground import Preset
from tests.api.chats import CITY, chat, content, joined_calls, last_run
from tests.api.served import HELLO, says, tiny
from tests.chat import templates
from tests.support.real_templates import model_with, replies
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
        (HERMES, "If a <;", {"stop": ";"}, ("If a <", 0, "stop")),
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


class Note(pydantic.BaseModel):
    text: str
    tags: list[str]
    size: int | None


@pytest.mark.parametrize("syntax", templates.CALLS)
def test_a_call_streams_as_it_is_written_and_the_client_parses_it(server, syntax):
    note = Note(text='It\'s "wet"\n\\ <b> 猫', tags=["a"], size=3)
    source = templates.template(templates.CALLS[syntax])
    call = {"id": "abcdefghi", "function": {"name": "Note", "arguments": note.model_dump()}}
    turns = [{"role": "assistant", "content": "", "tool_calls": [call]}]
    written = model_with(source).vocabulary.chat_template.render(turns, add_generation_prompt=False)
    server.use(replies(model_with(source), written.partition("\n")[2].removesuffix("</s>")))
    request = {"model": "tiny", "messages": HELLO, "temperature": 0, "tools": [openai.pydantic_function_tool(Note)]}
    with server.openai.chat.completions.stream(**request) as stream:
        so_far = [event.arguments for event in stream if event.type == "tool_calls.function.arguments.delta"]
        (choice,) = stream.get_final_completion().choices
    assert [call.function.parsed_arguments for call in choice.message.tool_calls] == [note]
    assert '{"text": "It' in so_far and not choice.message.content
    assert (
        server.openai.chat.completions.parse(**request).choices[0].message.tool_calls[0].function.arguments
        == so_far[-1]
    )


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
@pytest.mark.parametrize("template", [CHATML, HERMES])
def test_words_stream_under_a_presets_bans_while_tools_are_on_offer(server, store, template, strategy):
    store.save("no-sky", Preset(bans=["blue sky"], ban_strategy=strategy, lookahead={"tokens": 1}), overwrite=True)
    server.use(tiny(says("I see the blue sky and the cat.", "I see the red sky and the cat."), template))
    request = {"model": "no-sky", "messages": HELLO, "temperature": 0, "tools": TOOLS, "stream": True}
    texts = [chunk.choices[0].delta.content or "" for chunk in server.openai.chat.completions.create(**request)]
    assert texts[1] == "I" and "blue sky" not in "".join(texts)
    assert "".join(texts) == content(chat(server, "no-sky", temperature=0, tools=TOOLS))


@pytest.mark.parametrize("strategy", ["rewind", "mask", "lookahead"])
def test_a_call_that_a_ban_dooms_is_taken_back_though_the_words_before_it_were_sent(server, strategy):
    server.use(tiny(says(f"I look.{TAGGED}", "I look. It rains."), HERMES))
    extra = {"bans": ["city"], "ban_strategy": strategy}
    (choice,) = chat(server, temperature=0, max_tokens=90, tools=TOOLS[1:], extra_body=extra).choices
    assert choice.message.content.startswith("I look.") and not choice.message.tool_calls
    assert choice.finish_reason != "content_filter"


@pytest.mark.parametrize(
    "constraint", [{"regex": r'\["\w+"\]'}, {"select": {"options": ['["rain"]']}}, {"json_schema": {"type": "array"}}]
)
def test_tools_on_offer_do_not_undo_a_presets_constraint(server, store, constraint):
    store.save("strict", Preset(**constraint), overwrite=True)
    server.use(tiny(says("It rains.", '["rain"]', CALL)))
    reply = chat(server, "strict", temperature=0, tools=TOOLS)
    assert content(reply) == '["rain"]'
    assert any(each.startswith("tools:") for each in reply.warnings) == ("json_schema" not in constraint)
    demanded = chat(server, "strict", temperature=0, tools=TOOLS, tool_choice="required")
    assert demanded.choices[0].message.tool_calls[0].function.name == "weather"


def test_a_model_may_write_any_character_as_an_escape(server):
    arguments = json.dumps({"city": "Tromsø 🦜"})
    server.use(tiny(says(f'{{"name": "weather", "arguments": {arguments}}}', arguments)))
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    reply = chat(server, temperature=0, max_tokens=99, tools=[{"name": "weather", "parameters": schema}])
    assert reply.choices[0].message.tool_calls[0].function.arguments == arguments
    assert content(chat(server, temperature=0, max_tokens=99, extra_body={"json_schema": schema})) == arguments


def test_only_a_stream_shows_a_call_that_was_cut_short(server):
    server.use(tiny(says(CALL)))
    request = {"model": "tiny", "messages": HELLO, "temperature": 0, "tools": TOOLS, "max_tokens": len(CALL) - 4}
    parts = [chunk.choices[0] for chunk in server.openai.chat.completions.create(**request, stream=True)]
    assert [call["function"] for call in joined_calls(parts)] == [{"name": "weather", "arguments": '{"city": "Osl'}]
    (choice,) = server.openai.chat.completions.create(**request).choices
    assert (choice.message.tool_calls, choice.finish_reason, parts[-1].finish_reason) == (None, "length", "length")


def test_allowed_tools_are_the_only_ones_called(server):
    def allowing(mode, *names):
        tools = [{"type": "function", "function": {"name": name}} for name in names]
        choice = {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}
        return chat(server, temperature=0, tools=TOOLS, tool_choice=choice).choices[0].message

    server.use(tiny(says("It rains.", CALL, CALL.replace("weather", "time"))))
    assert allowing("auto", "time").content == "It rains."
    assert allowing("required", "time").tool_calls[0].function.name == "time"
    assert allowing("required", "time", "weather").tool_calls[0].function.name == "weather"
    for wrong in (["required"], ["auto", "news"], ["sometimes", "time"]):
        with pytest.raises(openai.BadRequestError, match="allowed_tools"):
            allowing(*wrong)


def test_a_real_model_chats_under_a_ban_and_calls_a_tool(server, smol_gguf):
    server.use(smol_gguf)
    asked = {"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0}
    assert "Paris" in content(chat(server, **asked, max_tokens=12))
    banned = content(chat(server, **asked, max_tokens=12, logprobs=True, extra_body={"bans": ["Paris"]}))
    assert not re.search(r"Paris\b", banned)  # "Parisian" is allowed, and only a near tie away
    (call,) = chat(server, **asked, tools=TOOLS[:1], tool_choice="required").choices[0].message.tool_calls
    assert json.loads(call.function.arguments).keys() == {"city"}


def answer_format(schema, **keys):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, **keys}}


def test_a_call_that_breaks_its_schema_is_never_whole(server):
    tags = {"type": "object", "properties": {"tags": {"type": "array", "uniqueItems": True}}}
    tools = [*TOOLS, {"type": "function", "function": {"name": "tag", "parameters": tags}}]
    server.use(tiny(says('{"name": "tag", "arguments": {"tags": [1, 1]}}'), CHATML))
    (choice,) = chat(server, temperature=0, tools=tools).choices
    assert (choice.finish_reason, choice.message.tool_calls) == ("content_filter", None)
    chunks = server.openai.chat.completions.create(
        model="tiny", messages=HELLO, temperature=0, tools=tools, stream=True
    )
    (call,) = joined_calls([chunk.choices[0] for chunk in chunks])
    assert call["function"]["arguments"] == '{"tags": [1, 1]'


@pytest.mark.parametrize(("template", "call"), [(CHATML, CALL), (HERMES, TAGGED)])
def test_tools_beside_a_response_format_give_a_call_or_json_that_fits(server, template, call):
    fields = {"temperature": 0, "tools": TOOLS, "response_format": answer_format(CITY, strict=True)}
    server.use(tiny(says(call), template))
    assert chat(server, **fields).choices[0].finish_reason == "tool_calls"
    server.use(tiny(says("It rains.", '{"city": "Oslo", "rain": 1}', '{"city": "Oslo"}'), template))
    (choice,) = chat(server, **fields).choices
    assert (choice.message.content, choice.finish_reason) == ('{"city": "Oslo"}', "stop")


def test_a_response_formats_descriptions_are_shown_to_the_model(server):
    server.use(tiny(says('"#00ff00"'), CHATML))
    chat(server, temperature=0, response_format=answer_format({"type": "string", "description": "like #00ff00"}))
    assert "like #00ff00" in last_run(server)["prompt_text"]
    chat(server, temperature=0, response_format=answer_format({"type": "string"}))
    assert "schema" not in last_run(server)["prompt_text"]
