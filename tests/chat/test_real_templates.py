"""Calls and thoughts on real chat templates. The oracle is the template: what it renders for the same turn."""

import json
import re

import pytest

from playground import PlaygroundError
from tests.engine.runs import greedy
from tests.support.real_templates import model_with, replies, templates
from tests.support.table_model import noise

pytestmark = pytest.mark.slow  # the templates are downloaded

QUESTION, THOUGHT, ANSWER = "Weather?", "It may rain.", "Take a coat."
CHAT = {"prompt": QUESTION, "prompt_format": "chat", "max_tokens": 1500, "trace_top_k": 0}
ARGUMENTS = {"when": 3, "city": "St. Paul <MN>", "at": {"near": False, "lat": -1.5}, "tags": ["a b"], "metric": True}
TYPES = {str: "string", int: "integer", bool: "boolean", float: "number", list: "array", dict: "object"}

# docs/measurements.md gives these counts and exceptions.
WRITE_CALLS, HAVE_THOUGHTS = 69, 51
OTHER_CALLS = {"CohereForAI-c4ai-command-r-plus-tool_use", "MiniMax-M3", "fireworks-ai-llama-3-firefunction-v2"}


def schema(value, *, fixed):
    inner = {}
    if isinstance(value, list):
        inner = {"items": schema(value[0], fixed=fixed)} | ({"minItems": 1, "maxItems": 1} if fixed else {})
    elif isinstance(value, dict):
        properties = {key: schema(each, fixed=fixed) for key, each in value.items()}
        inner = {"properties": properties, "required": list(value), "additionalProperties": False}
    elif fixed:
        inner = {"const": value}
    return {"type": TYPES[type(value)], "description": "A value.", **inner}


def functions(*, fixed):
    named = {"get_weather": ARGUMENTS, "now": {}}
    return [{"name": name, "description": "Asks.", "parameters": schema(named[name], fixed=fixed)} for name in named]


def rendered(model, turns, shows, **variables):
    """The text after the question, for the first of the `turns` that the template shows."""
    for turn in turns:
        messages = [{"role": "user", "content": QUESTION}, {"role": "assistant", **turn}]
        try:
            text = model.vocabulary.chat_template.render(messages, add_generation_prompt=False, **variables)
        except PlaygroundError:
            continue
        text = text.rpartition(QUESTION)[2]
        if all(word in text for word in shows) and not re.search("['\"]type['\"]: ", text):  # not a printout of parts
            return text
    return None


def rendered_calls(model, calls, thought=""):
    def turn(write, **keys):
        made = [{"name": name, "arguments": write(arguments)} for name, arguments in calls]
        listed = [{"type": "function", "id": f"abcdefgh{at}", "function": each} for at, each in enumerate(made)]
        return {"tool_calls": listed, "reasoning_content": thought, "thinking": thought, **keys}

    turns = [turn(write, content=content) for write in (dict, json.dumps) for content in ("", None)]
    turns = [{key: value for key, value in each.items() if value != "" or key == "content"} for each in turns] + turns
    tools = [{"type": "function", "function": each} for each in functions(fixed=False)]
    switches = dict.fromkeys(["enable_thinking", "thinking"], bool(thought))
    shows = [thought, "Paul", *(name for name, _ in calls)]
    return rendered(model, turns, shows, tools=tools, **switches, functions="[]", datetime="today")


def rendered_thought(model):
    turns = [
        {"content": ANSWER} | dict.fromkeys(["reasoning_content", "reasoning", "thinking"], THOUGHT),
        {"content": [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": ANSWER}]},
        {"content": {"blocks": [{"type": "thoughts", "text": THOUGHT}, {"type": "response", "text": ANSWER}]}},
    ]
    return rendered(model, turns, [THOUGHT, ANSWER], enable_thinking=True, thinking=True)


def called(result):
    return [(call.name, call.arguments) for call in result.tool_calls]


def is_empty_thought(text):
    """Nothing but markers, and the words that two templates have in theirs."""
    return not re.sub(r"<[^<>]+>|\[[A-Z ]+\]|Here are my reasoning steps:|thought", "", text).strip()


def plain_speller(model, tokens):
    """Random, but where a value has several spellings it takes the shortest."""
    row = noise(1, memory=2)(model, tokens)
    row[model.ids(*"0123456789eE\\")] -= 40
    row[model.id(".")] -= 20
    return row


def forces_and_reads_its_calls(source, special):
    """A random model is forced to write the template's text for a call. One that likes that text has it read back."""
    model = model_with(source, plain_speller, special=special)
    one, two = [("get_weather", ARGUMENTS)], [("get_weather", ARGUMENTS), ("now", {})]
    tools = {"functions": functions(fixed=True), "format": "auto", "choice": "get_weather"}
    try:
        forced = greedy(model, **CHAT, tools=tools)
    except PlaygroundError:
        return False
    text = forced.text.replace(forced.tool_calls[0].id or "\0", "abcdefgh0")
    numbered = [re.sub(r'(?<=[:"])\d+(?=["<])', "0", each) for each in (rendered_calls(model, one), text)]
    at = numbered[0].find(numbered[1])
    if at < 0 or called(forced) != one:
        return False
    prompt, before = forced.prompt_text.rpartition(QUESTION)[2], numbered[0][:at]
    shared = next(size for size in range(len(prompt), -1, -1) if before.startswith(prompt[:size]))
    shared = before.rfind("<", 0, shared) if before[:shared].count("<") > before[:shared].count(">") else shared
    assert is_empty_thought(prompt[shared:]) and is_empty_thought(before[shared:]), "the call follows the prompt"

    calls = two if rendered_calls(model, two) else one
    liked = rendered_calls(model, calls)[at:]
    tools = {"functions": functions(fixed=False), "format": "auto", "choice": "auto" if special else "required"}
    result = greedy(replies(model_with(source, special=special), liked), **CHAT, tools=tools)
    assert (called(result), result.finish_reason) == (calls, "complete") and liked.startswith(result.text)
    assert "".join(step.text for step in result.steps if step.label == "function") == "".join(dict(calls))
    return True


def test_the_call_that_is_forced_is_the_one_that_the_template_writes():
    sources = {
        name: source
        for name, source in templates().items()
        if rendered_calls(model_with(source), [("get_weather", ARGUMENTS)])
    }
    failed = {name for at, name in enumerate(sources) if not forces_and_reads_its_calls(sources[name], at % 2 == 0)}
    assert failed == OTHER_CALLS and len(sources) == WRITE_CALLS


def test_every_thought_is_split_off():
    count = 0
    for at, (name, source) in enumerate(templates().items()):
        model, keys = model_with(source, special=at % 2 == 0), {"thinking": True}
        whole, answer = rendered_thought(model), ANSWER
        if whole is None:  # some templates show only a thought that leads to a call
            whole, answer = rendered_calls(model, [("get_weather", ARGUMENTS)], THOUGHT), None
            keys["tools"] = {"functions": functions(fixed=False), "format": "auto", "choice": "auto"}
        if "Hy3" in name:  # its switch
            keys["template_variables"] = {"reasoning_effort": "high"}
        try:
            prompt = greedy(model, **CHAT | keys | {"max_tokens": 0}).prompt_text.rpartition(QUESTION)[2]
        except PlaygroundError:
            assert whole is None, name
            continue
        if whole is None and "think>" in source:  # and some show none
            liked, answer = (
                f"{'' if prompt.rstrip().endswith('<think>') else '<think>'}{THOUGHT}</think>\n\n{ANSWER}",
                ANSWER,
            )
            keys.pop("tools")
        elif whole:
            liked = whole[len(prompt) :] if whole.startswith(prompt) else whole[whole.index(THOUGHT) :]
        else:
            continue
        result = greedy(replies(model_with(source, special=at % 2 == 0), liked.partition("</s>")[0]), **CHAT | keys)
        assert result.reasoning == THOUGHT, name
        if answer:
            assert result.answer.startswith(answer) and is_empty_thought(
                result.answer[len(answer) :].replace("[e~[", "")
            ), name
        else:
            assert called(result) == [("get_weather", ARGUMENTS)], name
        count += 1
    assert count == HAVE_THOUGHTS


@pytest.mark.parametrize("name", ["openai-gpt-oss-120b", "google-gemma-4-31B-it", "Qwen-Qwen3-0.6B"])
def test_a_model_that_opens_its_own_thought_may_think_before_a_schema(name):
    opening, closing = {
        "o": ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        "g": ("<|channel>thought\n", "\n<channel|>"),
        "Q": ("<think>\n", "\n</think>\n\n"),
    }[name[0]]
    keys = CHAT | {"json_schema": {"type": "array", "items": {"type": "integer"}}}
    model = replies(model_with(templates()[name]), f"{opening}{THOUGHT}{closing}[1, 2] and so on")
    result = greedy(model, **keys, thinking=True)
    assert (result.text, result.finish_reason) == (f"{opening}{THOUGHT}{closing}[1, 2]", "complete")
    assert (result.reasoning, result.answer) == (THOUGHT, "[1, 2]")
    result = greedy(replies(model_with(templates()[name]), opening + THOUGHT, "[3]"), **keys)
    assert (result.text, result.reasoning) == ("[3]", "") and result.prompt_text.endswith(
        closing.split("assistant")[-1]
    )


def test_gpt_oss_may_name_the_recipient_after_the_channel():
    liked = (
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
        "<|channel|>commentary to=functions.now <|constrain|>json<|message|>{}<|call|>"
    )
    model = replies(model_with(templates()["openai-gpt-oss-120b"] + "{# <|constrain|> #}"), liked)
    result = greedy(model, **CHAT, tools={"functions": functions(fixed=False), "format": "auto", "choice": "auto"})
    assert (result.text, result.reasoning, called(result)) == (liked, "Hm.", [("now", {})])


@pytest.mark.parametrize(
    ("name", "switch"), [("tencent-Hy3", {"reasoning_effort": "high"}), ("MiniMax-M3", {"thinking_mode": "enabled"})]
)
def test_thinking_turns_on_a_switch_that_has_another_name(name, switch):
    model = model_with(templates()[name])
    on, off = (greedy(model, **CHAT | {"max_tokens": 0}, thinking=each).prompt_text for each in (True, False))
    assert off != on == model.vocabulary.chat_template.render([{"role": "user", "content": QUESTION}], **switch)
