"""Conversations as clients really send them, through the OpenAI route, on templates that are strict about them."""

import pytest

from tests.api.chats import chat, last_run
from tests.api.served import served
from tests.support.real_templates import model_with, replies, templates

pytestmark = pytest.mark.slow  # the templates are downloaded

MISTRAL, GEMMA, LLAMA = (
    "mistralai-Mistral-Nemo-Instruct-2407",
    "google-gemma-2-2b-it",
    "meta-llama-Llama-3.1-8B-Instruct",
)
TOOLS = [{"type": "function", "function": {"name": "f", "description": "Asks.", "parameters": {"type": "object"}}}]


def said(role, content=""):
    return {"role": role, "content": content}


def calling(*arguments):
    calls = [
        {"id": f"call_{at}", "type": "function", "function": {"name": "f", "arguments": each}}
        for at, each in enumerate(arguments)
    ]
    results = [said("tool", f"result {at}") | {"tool_call_id": call["id"]} for at, call in enumerate(calls)]
    return [said("user", "Hi"), {"role": "assistant", "tool_calls": calls}, *results]


@pytest.fixture(scope="module")
def server():
    with served(model_with("x"), page=True) as running:
        yield running


def prompt_for(server, name, messages, **fields):
    server.use(replies(model_with(templates()[name]), "Ok."))
    reply = chat(server, messages=messages, temperature=0, max_tokens=4, **fields)
    return last_run(server)["prompt_text"], " ".join(reply.warnings)


@pytest.mark.parametrize(
    ("name", "messages", "holds", "warning"),
    [
        (GEMMA, [said("user", "One"), said("user", "Two")], "One\n\nTwo<end_of_turn>", "were joined"),
        (MISTRAL, [said("system", "S"), said("user", "One"), said("user", "Two")], "S\n\nOne\n\nTwo[/INST]", "joined"),
        (GEMMA, [said("assistant", "Welcome"), said("user", "Hi")], "model\nWelcome<end_of_turn>", "speak first"),
        (MISTRAL, calling('{"a": 1}'), '"content": result 0, "call_id": "', "nine characters"),
        (MISTRAL, calling('{"city": "Os'), '"arguments": {"city": "Os"}', "readable start"),
        (LLAMA, calling("{}", '{"a": 1}'), 'result 0"<|eot_id|><|start_header_id|>assistant', "one call a turn"),
    ],
)
def test_a_history_that_the_template_refuses_is_repaired_with_a_warning(server, name, messages, holds, warning):
    prompt, warnings = prompt_for(server, name, messages, tools=TOOLS if "tool_calls" in messages[1] else [])
    assert holds in prompt and warning in warnings


def test_a_history_that_the_template_takes_is_left_alone(server):
    prompt, warnings = prompt_for(server, LLAMA, [said("user", "One"), said("user", "Two")])
    assert (prompt.count(">user<"), warnings) == (2, "")


@pytest.mark.parametrize("before", [[said("system", "Be brief.")], calling("{}")])
def test_a_last_turn_of_the_assistant_is_continued_whatever_comes_before_it(server, before):
    prompt, warnings = prompt_for(server, "Qwen-Qwen2.5-7B-Instruct", [*before, said("assistant", "So")], tools=TOOLS)
    assert prompt.endswith("<|im_start|>assistant\nSo") and "user\n<|im_end|>" not in prompt
    assert "is continued" in warnings


def test_a_client_gets_the_models_own_call_and_can_send_it_back(server):
    server.use(
        replies(model_with(templates()[MISTRAL]), '[TOOL_CALLS][{"name": "f", "arguments": {}, "id": "abcdefghi"}]')
    )
    message = chat(server, tools=TOOLS, temperature=0).choices[0].message
    (call,) = message.tool_calls
    assert (message.content, call.function.name) == (None, "f")
    history = [said("user", "Hi"), message.model_dump(exclude_none=True), said("tool", "1") | {"tool_call_id": call.id}]
    prompt, warnings = prompt_for(server, MISTRAL, history, tools=TOOLS)
    assert (prompt.count(call.id), warnings) == (2, "")


def test_a_client_gets_the_thought_apart_and_its_effort_reaches_the_template(server):
    liked = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Hi."
    for tools in ([], TOOLS):
        server.use(replies(model_with(templates()["openai-gpt-oss-120b"]), liked))
        choice = chat(server, temperature=0, reasoning_effort="high", tools=tools, logprobs=True).choices[0]
        assert (choice.message.reasoning_content, choice.message.content) == ("Hm.", "Hi.")
        assert "".join(entry.token for entry in choice.logprobs.content) == "Hi."
        assert "Reasoning: high" in last_run(server)["prompt_text"]
