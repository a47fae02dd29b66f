"""The real `openai` client against a real server."""

import json

import numpy as np
import openai
import pydantic
import pytest

import playground
from playground.api.openai.routes import ModelList
from playground.serving.models import OFFERED_MODELS, Models
from tests.api.chats import CITY, chat, content, last_run
from tests.api.served import HELLO, says, tiny
from tests.support.table_model import CHATML

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client says so of /v1/completions


def test_a_completion_is_the_engines_text_with_the_models_own_logprobs(server):
    model, keys = tiny(), {"prompt": " the sky", "seed": 2, "max_tokens": 20}
    result = playground.generate(model, playground.Preset(**keys, bans=["red", "blue sky"], sampling={"top_k": 5}))
    request = {"model": "tiny", "logprobs": 3, "extra_body": {"bans": ["red", "blue sky"], "top_k": 5}, **keys}
    reply = server.openai.completions.create(**request)
    (choice,) = reply.choices
    assert result.rewinds
    assert (choice.text, choice.finish_reason, reply.usage.total_tokens) == (result.text, "length", 22)
    for at, token in enumerate(result.token_ids):
        exact = model.logprobs(result.prompt_ids + result.token_ids[:at])
        shown = {model.vocabulary.label(each): exact[each] for each in [*np.argsort(-exact)[:3], token]}
        assert choice.logprobs.top_logprobs[at] == pytest.approx(shown, abs=1e-4)
        assert choice.logprobs.token_logprobs[at] == pytest.approx(exact[token], abs=1e-4)
        assert (" the sky" + choice.text).startswith(choice.logprobs.tokens[at], choice.logprobs.text_offset[at])
    parts = [chunk.choices[0] for chunk in server.openai.completions.create(**request, stream=True)]
    assert "".join(part.text for part in parts) == choice.text
    assert [token for part in parts[:-1] for token in part.logprobs.tokens] == choice.logprobs.tokens


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({}, "A 🦜 is red. END"), ({"stop": ". E"}, "A 🦜 is red"), ({"extra_body": {"bans": ["🦜 is"]}}, "A 猫.")],
)
def test_logprobs_cover_the_content_and_nothing_that_was_taken_back(server, fields, expected):
    server.use(tiny(says("A 🦜 is red. END", "A 猫.")))
    (choice,) = chat(server, temperature=0, logprobs=True, top_logprobs=12, **fields).choices
    assert (choice.message.content, choice.finish_reason) == (expected, "stop")
    assert b"".join(bytes(entry.bytes) for entry in choice.logprobs.content).decode() == expected
    assert {len(entry.top_logprobs) for entry in choice.logprobs.content} == {12}


def test_a_chat_is_as_long_as_the_context_unless_it_says_otherwise(server):
    server.use(tiny(context_size=120))
    assert chat(server, "no-red").usage.total_tokens == 120
    assert chat(server, max_completion_tokens=3, max_tokens=9).usage.completion_tokens == 3


def test_a_logit_bias_of_minus_100_is_a_ban(server):
    red = server.use(tiny(says(" red"))).id(" red")
    extra = {"biases": [{"ids": [red], "bias": 500}]}
    assert content(chat(server, max_tokens=1, logit_bias={red: -99}, extra_body=extra)) == " red"
    assert content(chat(server, max_tokens=1, logit_bias={red: -100}, extra_body=extra)) != " red"


def test_a_preset_as_the_model_lends_its_rules_and_not_its_example(server, store):
    example = {"prompt": "EXAMPLE", "prefill": "EXAMPLE", "history": [{"role": "user", "content": "EXAMPLE"}]}
    rules = {"bans": ["red"], "negative_prompts": ["cats"], "stop": ["#"], "sampling": {"top_p": 0.9, "min_p": 0.1}}
    preset = playground.Preset(**example, **rules, system="Be brief.", seed=1, script=[{"feed": "EXAMPLE"}])
    store.save("my/style", preset)
    assert [model.id for model in server.openai.models.list()] == ["tiny", "my/style"]
    assert server.openai.models.retrieve("no-red").owned_by == "gallery"
    assert server.openai.models.retrieve("my/style").owned_by == "saved"
    reply = chat(server, "my/style", max_tokens=30, stop="@", top_p=1, extra_body={"bans": ["blue"], "min_p": 0.2})
    run = last_run(server)
    assert "EXAMPLE" not in json.dumps(run)
    assert "Be brief." in run["prompt_text"]
    assert [run["preset"][key] for key in ("bans", "stop")] == [["red", "blue"], ["#", "@"]]
    assert run["preset"]["sampling"] == {"top_p": 0.9, "min_p": 0.2}
    assert run["steps"][0]["stages"][1]["name"] == "negative_prompts[0]"
    assert reply.warnings[0].startswith("script:")
    own = [{"role": "developer", "content": [{"type": "text", "text": "Be long."}]}, *HELLO]
    unseeded = server.openai.chat.completions.create(model="my/style", messages=own, max_tokens=1, seed=-1)
    assert unseeded.seed != 1
    assert last_run(server)["prompt_text"].startswith("<|im_start|>system\nBe long.<|im_end|>\n<|im_start|>user")


def test_a_response_format_is_enforced(server):
    server.use(tiny(says("No JSON.", '{"town": 1}', '{"city": "Oslo"}')))
    schema = {"type": "json_schema", "json_schema": {"name": "place", "schema": CITY | {"additionalProperties": False}}}
    forms = [{"type": "text"}, {"type": "json_object"}, schema]
    replies = [content(chat(server, temperature=0, response_format=form)) for form in forms]
    assert replies == ["No JSON.", '{"town": 1}', '{"city": "Oslo"}']


def test_the_client_parses_a_reply_into_its_class(server):
    class Place(pydantic.BaseModel):
        city: str
        size: int | None

    server.use(tiny(says("No JSON.", '{"city": "Oslo", "size": null}')))
    reply = server.openai.chat.completions.parse(model="tiny", messages=HELLO, temperature=0, response_format=Place)
    assert reply.choices[0].message.parsed == Place(city="Oslo", size=None)


def test_a_thought_that_the_template_opens_is_kept_apart(server):
    server.use(tiny(says('<think>\nHm.</think>\n\n{"a": 1}'), CHATML + "<think>{{ '\\n' }}"))
    reply = chat(server, temperature=0, response_format={"type": "json_object"}, extra_body={"thinking": True})
    assert (content(reply), reply.choices[0].message.reasoning_content) == ('{"a": 1}', "Hm.")


def test_fields_that_are_off_do_no_harm_and_those_that_are_on_are_named(server):
    zero = "mirostat mirostat_mode top_a min_p skew min_tokens smoothing_factor dry_multiplier dry_penalty_last_n "
    zero += "xtc_probability nsigma top_n_sigma min_keep rep_pen_range repeat_last_n frequency_penalty epsilon_cutoff"
    one = "n best_of tfs top_p typical typical_p rep_pen repeat_penalty repetition_penalty rep_pen_slope guidance_scale"
    off = dict.fromkeys(zero.split(), 0) | dict.fromkeys(one.split(), 1)
    off |= dict.fromkeys(["grammar", "grammar_string", "negative_prompt", "custom_token_bans", "suffix"], "")
    off |= dict.fromkeys(["echo", "logprobs", "ban_eos_token", "ignore_eos", "store"], False)
    off |= dict.fromkeys(["tools", "tool_choice", "response_format", "top_logprobs", "reasoning_effort"])
    off |= {key: [] for key in ("stop", "stopping_strings", "banned_strings", "logit_bias")}
    off |= {"top_k": -1, "user": "ann", "json_schema": {}, "mirostat_tau": 5, "dry_base": 1.75, "xtc_threshold": 0.1}
    off |= {"dry_sequence_breakers": '["\\n"]', "max_new_tokens": 9, "n_predict": 9, "num_ctx": 8192}
    off |= {"adaptive_target": -0.01, "api_type": "generic", "thinking": {"type": "disabled"}, "add_bos_token": True}
    plain, reply = chat(server, max_tokens=9), chat(server, max_tokens=9, extra_body=off)
    assert (reply.choices, reply.warnings) == (plain.choices, [])
    warnings = chat(server, max_tokens=9, extra_body={"mirostat": 2, "bnas": ["red"]}).warnings
    assert [warning.partition(":")[0] for warning in warnings] == ["mirostat", "bnas"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"n": 129}, "n"),
        ({"n": 2, "best_of": 3}, "best_of"),
        ({"echo": True}, "echo"),
        ({"messages": HELLO * 10_001}, "messages"),
        ({"messages": [{"role": "user", "content": [""] * 100_001}]}, "messages"),
        ({"tools": [{"name": f"f{at}"} for at in range(1001)]}, "tools"),
        ({"stop": ["a"] * 1001}, "stop"),
        ({"reasoning_effort": "a" * 4097}, "reasoning_effort"),
        ({"extra_body": dict.fromkeys(map(str, range(1000)))}, "body"),
        ({"top_p": 7}, "top_p"),
        ({"temperature": "hot"}, "temperature"),
        ({"logit_bias": {"99999": 1}}, "logit_bias"),
        ({"logit_bias": {"1": "up"}}, "logit_bias"),
        ({"messages": []}, "messages"),
        ({"messages": [*HELLO, {"role": "cat"}]}, "messages[1]"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]}, "messages"),
        ({"response_format": {"type": "xml"}}, "response_format"),
        ({"response_format": {"type": "json_object"}, "regex": "a"}, "regex"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"bans": [{"regex": "("}]}, "bans[0].regex"),
    ],
)
def test_a_bad_field_is_refused_by_name(server, stream, fields, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        server.openai.chat.completions.create(model="tiny", messages=HELLO, stream=stream, extra_body=fields)
    assert (refusal.value.param, refusal.value.type) == (param, "invalid_request_error")


def test_a_gallery_cards_title_leads_to_its_presets_name(server):
    with pytest.raises(openai.NotFoundError, match="Did you mean 'no-red'"):
        server.openai.chat.completions.create(model="No red", messages=[{"role": "user", "content": "a"}])


def test_every_error_has_openais_shape(server):
    with pytest.raises(openai.NotFoundError) as unknown:
        server.openai.completions.create(model="../private.gguf", prompt="a")
    assert unknown.value.code == "model_not_found"
    foreign = server.http.get("/v1/models", headers={"origin": "null"})
    replies = [server.http.post("/v1/embeddings"), server.http.get("/v1/completions"), foreign]
    assert [reply.status_code for reply in replies] == [404, 405, 403]
    assert all(reply.json()["error"].keys() == {"message", "type", "param", "code"} for reply in replies)


def test_a_stream_whose_model_dies_raises_in_the_client(server):
    def dies(model, tokens):
        if len(tokens) > 2:
            raise playground.PlaygroundError("model: its server died.")
        return model.row({" red": 0})

    server.use(tiny(dies))
    texts = []
    with pytest.raises(openai.APIError, match="its server died"):
        texts.extend(
            each.choices[0].text for each in server.openai.completions.create(model="tiny", prompt="a", stream=True)
        )
    assert texts == [" red", " red"]


def test_a_suggested_model_is_listed_once_it_is_loaded(monkeypatch):
    models = Models(OFFERED_MODELS, {})
    assert [card.id for card in ModelList(models, None).cards()] == [OFFERED_MODELS[0]]
    monkeypatch.setattr(models.memory, "loaded", lambda: [OFFERED_MODELS[2]])
    assert [card.id for card in ModelList(models, None).cards()] == [OFFERED_MODELS[0], OFFERED_MODELS[2]]
