"""Several choices and prompts in one request, prompts as token ids, and `echo`."""

import numpy as np
import openai
import pytest

import playground
from playground.api.openai import completion
from tests.api.chats import last_run
from tests.api.served import HELLO, WORDS, Held, cached, eventually, sent, tiny
from tests.support.table_model import BYTES, END, TableModel, constant, noise

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client says so of /v1/completions


def complete(server, **fields):
    """The whole reply, once its stream is seen to add up to the same."""
    request = {"model": "tiny", "seed": 3, "max_tokens": 4} | fields
    whole = server.openai.completions.create(**request)
    *chunks, last = server.openai.completions.create(**request, stream=True, stream_options={"include_usage": True})
    assert last.usage == whole.usage
    for choice in whole.choices:
        parts = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        assert "".join(part.text for part in parts) == choice.text
        assert [part.finish_reason for part in parts if part.finish_reason] == [choice.finish_reason]
        for key, listed in choice.logprobs or ():
            assert [each for part in parts if part.logprobs for each in getattr(part.logprobs, key)] == listed
    return whole


def test_each_choice_is_what_its_prompt_and_seed_give_alone(server):
    prompts = [" the sky", tiny().ids(" the", " cat", " is")]
    reply = complete(server, prompt=prompts, n=3, best_of=3)
    alone = [complete(server, prompt=each, seed=seed).choices[0].text for each in prompts for seed in (3, 4, 5)]
    assert [(choice.index, choice.text) for choice in reply.choices] == list(enumerate(alone))
    assert len(set(alone)) == 6
    assert (reply.seed, reply.usage.prompt_tokens, reply.usage.completion_tokens) == (3, 5, 24)


def test_the_client_puts_a_chats_streamed_choices_together(server):
    request = {"model": "tiny", "messages": HELLO, "n": 3, "extra_body": {"regex": "( red| blue| sky){6}"}}
    whole = server.openai.chat.completions.create(**request)
    with server.openai.chat.completions.stream(**request, seed=whole.seed) as stream:
        streamed = stream.get_final_completion().choices
    assert [(each.message.role, each.message.content) for each in streamed] == [
        ("assistant", each.message.content) for each in whole.choices
    ]


def test_others_get_a_turn_between_the_choices(server):
    held = Held()
    server.use(tiny(held))
    with sent(server, "/v1/completions", {"prompt": ["a", "b"], "max_tokens": 1}):
        eventually(lambda: held.prompts)
        with sent(server, "/v1/completions", {"prompt": "c", "max_tokens": 1}):
            eventually(lambda: server.places() == 2)
            held.opened.set()
            eventually(lambda: not server.places())
    assert held.prompts == ["a", "c", "b"]


@pytest.mark.parametrize("bos", [None, "<s>"])
@pytest.mark.parametrize("pieces", [[" ", "r", "e", "d", " "], [b"\x8c", b"\xab", "a", b"\xe7"], [END, "a"], [END]])
def test_the_model_sees_exactly_the_ids_and_so_does_a_rerun(server, bos, pieces):
    model = server.use(TableModel([*WORDS, *BYTES], bos=bos))
    for ids in (model.ids(*pieces), [model.vocabulary.start_id, *model.ids(*pieces)]):
        complete(server, prompt=ids)
        run = last_run(server)
        again = playground.generate(model, playground.Preset(**run["preset"]))
        assert run["prompt_ids"] == again.prompt_ids == ids
        assert again.token_ids == run["token_ids"]


@pytest.mark.parametrize("key", ["add_bos", "add_bos_token", "add_special_tokens"])
def test_a_text_prompt_can_go_without_the_bos_token(server, key):
    server.use(TableModel([*WORDS, *BYTES], bos="<s>"))
    counts = [complete(server, prompt=" red", extra_body={key: on}).usage.prompt_tokens for on in (True, False)]
    assert counts == [2, 1]


def test_echo_gives_the_unsteered_logprobs_of_the_prompt_and_the_reply(server):
    model = TableModel([*WORDS, *BYTES], noise(4), bos="<s>")
    server.use(cached(model))
    prompt = " the 猫 is red" * 12 + " "
    (choice,) = complete(server, prompt=prompt, echo=True, logprobs=2, max_tokens=3, logit_bias={"0": 99}).choices
    ids = [*model.vocabulary.encode_prompt(prompt), 0, 0, 0]
    assert choice.text == prompt + " red" * 3 and len(ids) > 64
    assert choice.logprobs.tokens == list(map(model.vocabulary.label, ids))
    assert choice.logprobs.token_logprobs[0] is choice.logprobs.top_logprobs[0] is None
    for at, token in list(enumerate(ids))[1:]:
        exact = model.logprobs(ids[:at])
        shown = {model.vocabulary.label(each): exact[each] for each in [*np.argsort(-exact)[:2], token]}
        assert choice.logprobs.top_logprobs[at] == pytest.approx(shown, abs=1e-4)
        assert choice.logprobs.token_logprobs[at] == pytest.approx(exact[token], abs=1e-4)
    assert choice.logprobs.text_offset[:8] == [0, 0, 4, 5, 5, 5, 6, 9]
    assert choice.logprobs.text_offset[-4:] == [len(prompt) + at for at in (-1, 0, 4, 8)]
    assert complete(server, prompt="a", echo=True, max_tokens=0).choices[0].text == "a"


@pytest.mark.parametrize("piece", ["a", END, b"\xe7"])
def test_echo_lists_the_one_new_token_even_if_it_writes_nothing(server, piece):
    """Evaluation harnesses drop the last entry, and take the others for the prompt's."""
    model = server.use(tiny(constant({piece: 0}, rest=-5)))
    (choice,) = complete(server, prompt=[[1, 2]], echo=True, logprobs=1, max_tokens=1, temperature=0).choices
    assert choice.logprobs.tokens == [" blue", " green", model.vocabulary.label(model.id(piece))]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"prompt": []}, "prompt"),
        ({"prompt": [[]]}, "prompt"),
        ({"prompt": [1, "a"]}, "prompt"),
        ({"prompt": [-1]}, "prompt"),
        ({"prompt": [[1], [10**30]]}, "prompt[1]"),
        ({"prompt": ["a", "a" * 3000]}, "prompt[1]"),
        ({"prompt": ["a"] * 513, "n": 2}, "prompt"),
        ({"prompt": "a" * 2000, "n": 10, "echo": True, "logprobs": 100}, "logprobs"),
    ],
)
def test_a_bad_list_is_refused_before_any_of_it_runs(server, stream, fields, param):
    model = server.use(tiny())
    with pytest.raises(openai.BadRequestError) as refusal:
        server.openai.completions.create(model="tiny", stream=stream, **fields)
    assert (refusal.value.param, model.evaluated) == (param, 0)


def test_an_unstreamed_reply_holds_only_so_many_logprobs(server, monkeypatch):
    monkeypatch.setattr(completion, "MAX_LOGPROBS", 10)
    request = {"model": "tiny", "prompt": "a", "n": 3, "max_tokens": 2, "logprobs": 1}
    with pytest.raises(openai.BadRequestError, match="over 10 log-probabilities"):
        server.openai.completions.create(**request)
    assert list(server.openai.completions.create(**request, stream=True))[-1].choices[0].index == 2
