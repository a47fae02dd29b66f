"""A model is offered its tools by its own template. The oracle is transformers' renderer."""

import re
from dataclasses import replace
from enum import StrEnum

import pydantic
import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from backends.chat_template import ChatTemplate
from playground import PlaygroundError, Preset
from playground.engine.compiling.prompt import Prompter
from tests.chat.templates import template
from tests.support.real_templates import model_with, templates

OSS, HERMES, QWEN = "openai-gpt-oss-120b", "NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "Qwen-Qwen2.5-7B-Instruct"
OURS = "You can call these functions"
NOTHING = {"type": "object", "properties": {}}
slow = pytest.mark.slow  # the templates are downloaded


class Colour(StrEnum):
    CRIMSON = "crimson"
    TEAL = "teal"


class Address(pydantic.BaseModel):
    postcode: int


class Stop(pydantic.BaseModel):
    platform: int
    then: "Stop | None" = None


def taking(kind):
    schema = pydantic.create_model("Order", to=(kind, ...)).model_json_schema()
    return {"name": "ship", "description": "Ships.", "parameters": schema}


def prompter(vocabulary, function):
    keys = {"prompt_format": "chat", "prompt": "Hi", "template_date": "2026-01-31", "thinking": True}
    return Prompter(Preset(**keys, tools={"functions": [function], "choice": "auto"}), vocabulary)


def ours(name, function):
    return prompter(model_with(templates()[name]).vocabulary, function).text


def theirs(name, function):
    (text,), _ = render_jinja_template(
        [[{"role": "user", "content": "Hi"}]],
        tools=[{"type": "function", "function": function}],
        chat_template=templates()[name],
        add_generation_prompt=True,
        bos_token="<s>",
    )
    return re.sub(r"(?<=Current date: )\S+", "2026-01-31", text)


@slow
@pytest.mark.parametrize("name", [OSS, HERMES])
def test_what_a_definition_leaves_out_has_its_default(name):
    assert ours(name, {"name": "now"}) == theirs(name, {"name": "now", "description": "", "parameters": NOTHING})


@slow
@pytest.mark.parametrize("function", [{"name": "now"}, taking(Address), taking(Stop | None)])
def test_a_template_that_prints_definitions_whole_gets_them_as_they_are(function):
    assert ours(QWEN, function) == theirs(QWEN, function)


@slow
def test_a_reference_is_shown_as_its_schema_would_be():
    written_out = NOTHING | {"properties": {"to": Address.model_json_schema()}, "required": ["to"]}
    assert ours(OSS, taking(Address)) == theirs(OSS, taking(Address) | {"parameters": written_out})
    assert re.search(r"postcode:\s+number", ours(OSS, taking(Address | None)))


@slow
def test_every_template_that_knows_tools_takes_any_function_and_shows_its_fields():
    described = NOTHING | {"properties": {"to": {"type": "string", "description": "Where."}}}
    functions = [
        ("ship", {"name": "ship"}),
        ("city", {"name": "ship", "parameters": NOTHING | {"properties": {"city": {"type": ["string", "null"]}}}}),
        ("postcode", taking(list[Address] | None)),
        ("postcode", taking(Address | Stop)),
        ("platform", {"name": "ship", "parameters": Stop.model_json_schema()}),
        ("teal", taking(Colour)),
    ]
    checked = 0
    for name, source in templates().items():
        vocabulary = model_with(source).vocabulary
        try:
            if OURS in prompter(vocabulary, {"name": "ship", "description": "Ships.", "parameters": described}).text:
                continue
        except PlaygroundError:
            continue  # it is for speech, or for pictures
        for word, function in functions:
            text = prompter(vocabulary, function).text
            assert word in text and OURS not in text and "qzword" not in text, (name, word)
        checked += 1
    assert checked >= 65


def test_references_that_multiply_are_cut_short():
    def pair(to):
        return NOTHING | {"properties": {key: {"$ref": f"#/$defs/d{to}"} for key in "ab"}}

    levels = {f"d{at}": pair(at + 1) for at in range(60)} | {"d60": {"type": "string"}}
    source = "{% for t in tools or [] %}{{ t.function.parameters.properties | tojson }}{% endfor %}"
    text = prompter(
        model_with(source + "{{ messages[0].content }}").vocabulary,
        {"name": "f", "parameters": pair(0) | {"$defs": levels}},
    ).text
    assert "$ref" not in text and 1000 < len(text) < 2_000_000


def test_a_template_that_fails_on_any_tools_is_replaced_with_a_warning():
    made = prompter(model_with("{{ raise_exception('No tools.') if tools }}" + template()).vocabulary, {"name": "f"})
    assert OURS in made.text
    assert made.warnings == ["tools: this model's template fails on them (No tools), so the system message lists them."]


def test_the_template_named_tool_use_is_for_a_chat_with_tools():
    both = ChatTemplate(
        "{{ messages[0].content }}", tool_source="{{ tools[0].function.name }}? {{ messages[0].content }}"
    )
    vocabulary = replace(model_with("x").vocabulary, chat_template=both)
    assert prompter(vocabulary, {"name": "now"}).text == "now? Hi"
    assert Prompter(Preset(prompt_format="chat", prompt="Hi"), vocabulary).text == "Hi"
