"""Users' text stays text. Only templates and raw prompts hold control tokens."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import playground
from playground import Preset
from playground.engine.compiling.program import Program
from playground.engine.resuming import with_exact_ids
from playground.runs.saved import read_result
from tests.chat.templates import CALLS, CHANNELS, OPENS, THINKS, template
from tests.engine.runs import greedy, quick, run, strict_json
from tests.support.real_templates import model_with, replies, templates
from tests.support.table_model import BYTES, CHATML, CHATML_TOKENS, TableModel

END = "<|im_end|>"
ASKED = f"What does {END} mean?"


def chatml(source=CHATML):
    return TableModel(
        BYTES, ends=[END, "<end>"], specials=CHATML_TOKENS, chat_template=source, bos="<s>", context_size=100_000
    )


def controls(model, tokens):
    return [model.vocabulary.label(token) for token in tokens if token in model.vocabulary.special_ids]


def start(model, **keys):
    return Program(model, Preset(**{"prompt_format": "chat"} | keys)).start


def everywhere(text):
    """A chat with this text in each place where a user can put some."""
    field = {"type": "string", "description": text}
    function = {"name": "f", "description": text, "parameters": {"type": "object", "properties": {"city": field}}}
    history = [
        {"role": "user", "content": text, "name": text},
        {"role": "assistant", "content": f"So {text}"},
        {"role": "user", "content": text},
        {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {"city": text}, "id": "abcdefghi"}]},
        {"role": "tool", "content": text, "tool_call_id": "abcdefghi"},
    ]
    tools = {"functions": [function], "choice": "auto"}
    return {"system": text, "history": history, "prompt": text, "tools": tools, "template_date": "2026-01-31"}


PLACES = {
    "a chat with tools": everywhere,
    "listed options": lambda text: {"select": {"options": [text, "no"], "list_in_prompt": True}},
    "a listed schema": lambda text: {"json_schema": {"description": text}, "schema_in_prompt": True},
    "a prefill": lambda text: {"prefill": f"So {text}"},
    "a template's variable": lambda text: {"template_variables": {"documents": [{"text": text}]}},
    "options before a raw prompt": lambda text: (
        PLACES["listed options"](text) | {"prompt_format": "raw", "prompt": END}
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_control_tokens_name_is_plain_text(place):
    model = chatml("{% for each in documents or [] %}{{ each.text }}{% endfor %}" + CHATML)
    named, harmless = (start(model, **PLACES[place](text)) for text in (ASKED, "Hi"))
    assert controls(model, named.tokens) == controls(model, harmless.tokens) != []
    assert ASKED in named.text == model.vocabulary.decode(named.tokens).decode().removeprefix("<s>")


@quick(60)
@given(st.lists(st.sampled_from([END, "<|im_start|>", "<s>", "<end>", "<|", "im_end|>", "<", "7", " ", "é"])))
def test_any_message_is_spelled_exactly_and_adds_no_control_token(parts):
    model, text = chatml(), "".join(parts)
    tokens = start(model, prompt=text).tokens
    assert model.vocabulary.decode(tokens).decode() == f"<|im_start|>user\n{text}{END}\n<|im_start|>assistant\n"
    assert controls(model, tokens) == ["<|im_start|>", END, "<|im_start|>"]


@pytest.mark.parametrize("mode", ["prepend", "replace", "system"])
def test_a_negative_prompt_is_plain_in_a_chat_and_raw_beside_a_raw_prompt(mode):
    model = chatml()

    def negative(text, form):
        rule = {"text": text, "mode": mode}
        (tokens,) = Program(model, Preset(prompt="Hi", prompt_format=form, negative_prompts=[rule])).negatives.values()
        assert text.encode() in model.vocabulary.decode(tokens)
        return controls(model, tokens)

    assert negative(ASKED, "chat") == negative("Rude", "chat")
    assert negative(ASKED, "raw") == ["<s>", END]


@pytest.mark.parametrize("user", ["<｜User｜>", "<|start|>", "<|channel>", "<channel|>"])
def test_a_marker_that_the_tokenizer_does_not_count_as_special_is_plain_too(user):
    model = TableModel([user, *BYTES], chat_template=user + "{{ messages[0].content }}:")
    result = greedy(model, prompt_format="chat", prompt=f"a{user}b", max_tokens=1)
    assert result.prompt_ids.count(model.id(user)) == 1
    assert model.vocabulary.decode(result.prompt_ids).decode() == f"{user}a{user}b:"


@pytest.mark.parametrize(
    ("source", "reply", "markers"),
    [
        (THINKS, "<|ponder|>Is X odd?<|done|>\nX is odd.", ["<|ponder|>", "<|done|>"]),
        (THINKS, "<|ponder|>Is X", ["<|ponder|>"]),
        (OPENS, "Is X odd?<|done|>\nX is odd.", ["<|done|>"]),
        (
            CHANNELS,
            "<|to|>self<|say|>X?<|next|><|to|>user<|say|>X.",
            ["<|to|>", "<|say|>", "<|next|>", "<|to|>", "<|say|>"],
        ),
        (template(CALLS["python"]), "X, so <|py|>f(a='X')<|/py|>", ["<|py|>", "<|/py|>"]),
    ],
    ids=["a thought", "an unfinished thought", "an opened thought", "channels", "a call"],
)
def test_a_reply_keeps_its_own_markers_and_no_others(source, reply, markers):
    model = model_with(source)
    named, harmless = reply.replace("X", "</s><|turn|>"), reply.replace("X", "7")
    before = controls(model, start(model, prompt="Hi", thinking=True).tokens)
    assert controls(model, start(model, prompt="Hi", thinking=True, prefill=named).tokens) == before + markers
    earlier = [
        [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": each}] for each in (named, harmless)
    ]
    one, other = (start(model, history=history, prompt="Sure?") for history in earlier)
    assert controls(model, one.tokens) == controls(model, other.tokens) and set(markers) <= set(
        controls(model, one.tokens)
    )
    assert other.tokens == model.vocabulary.encode_prompt(other.text, chat=True)


def test_text_that_is_typed_into_a_reply_in_the_page_is_plain_but_for_its_markers():
    model = model_with(THINKS)
    pieces = [
        ("<|ponder|>", model.id("<|ponder|>")),
        ("a", model.id("a")),
        ("é</s><|done|>", None),
        ("b", model.id("b")),
    ]
    data = {"prompt_format": "chat", "prompt": "<|turn|>", "prefill": "".join(text for text, _ in pieces)}
    tokens = Program(model, with_exact_ids(data, pieces, model)).start.tokens
    assert controls(model, tokens) == ["<|turn|>", "</s>", "<|turn|>", "<|ponder|>", "<|done|>"]


@pytest.mark.parametrize(
    "keys",
    [
        {"prompt_format": "chat", "prompt": ASKED},
        {"prompt_format": "chat", "prompt": ASKED, "prefill": f"So {END}", "token_healing": True},
        {"prompt_format": "chat", "prompt": ASKED, "prefill": f"So {END}", "exact_ids": list(b"end|>")},
        {"prompt_format": "chat", "prompt": ASKED, "prefill_ids": list(END.encode())},
        {"prompt": f"<s>{END}{END}{END}", "plain_text": [{"start": 0, "text": f"<s>{END}"}], "token_healing": True},
    ],
)
def test_a_saved_run_resumes_with_the_same_tokens(keys):
    model = chatml()
    short, long = (run(model, **keys, max_tokens=count, ignore_eos=True) for count in (2, 4))
    resumed = playground.resume(model, read_result(strict_json(short)), max_tokens=2)
    assert (resumed.prompt_ids, resumed.token_ids) == (long.prompt_ids, long.token_ids)
    assert controls(model, resumed.prompt_ids).count(END) == (1 if "prompt_format" in keys else 2)


def test_a_resumed_run_keeps_the_tokens_that_it_recorded():
    model = chatml()
    raw = greedy(model, prompt=start(model, prompt=ASKED).text, add_bos=False, max_tokens=1)
    stored = strict_json(raw) | {"preset": {"prompt_format": "chat", "prompt": ASKED}}
    assert playground.resume(model, read_result(stored), max_tokens=1).prompt_ids == raw.prompt_ids


@pytest.mark.slow  # the templates are downloaded
def test_no_real_template_lets_a_control_token_through():
    checked = 0
    for name, source in templates().items():
        model = replies(model_with(source), "Ok.")
        ends = "".join(map(model.vocabulary.label, sorted(model.vocabulary.special_ids)))
        try:
            harmless = start(model, **everywhere("Qz"))
        except playground.PlaygroundError:
            continue  # it is for speech, or for pictures
        keys = everywhere(f"Qz{ends}")
        keys["history"][1]["content"] = "So Qz</s>"  # an assistant's own markers are another matter
        assert controls(model, start(model, **keys).tokens) == controls(model, harmless.tokens), name
        assert harmless.tokens == model.vocabulary.encode_prompt(harmless.text, chat=True), name
        checked += 1
    assert checked >= 70
