"""Servers that are slow, busy, locked, wrong or gone."""

import json
import threading

import pytest

from backends import PlaygroundError, load_model
from backends.servers import connection
from playground import Preset, RunError, compare, generate
from tests.support.servers import PretendVllm
from tests.support.table_model import TableModel, writes

KEY = "sk-very-secret"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(connection, "_PAUSES", (0, 0, 0))


@pytest.fixture
def table():
    return TableModel(table=writes("I saw a red cat and a dog."))


def failing(replies):
    """Answers completions with `replies` first, while there are any."""
    return lambda server: lambda path, *rest: replies.pop() if replies and "comp" in path else server(path, *rest)


def test_passing_failures_are_retried(behind_vllm, table):
    replies = []
    model, _ = behind_vllm(table, wrap=failing(replies))
    replies += [None, (503, {}), (429, {})]
    assert generate(model, Preset(prompt="I saw", max_tokens=2, seed=0)).text == " a"


@pytest.mark.parametrize(("reply", "tries"), [((503, {}), 4), (None, 4), ((500, {}), 1), ((200, {"choices": []}), 1)])
def test_retries_are_bounded(behind_vllm, table, reply, tries):
    replies = []
    model, _ = behind_vllm(table, wrap=failing(replies))
    replies += [reply] * 10
    with pytest.raises(PlaygroundError, match=r"the server at http://127\.0\.0\.1"):
        generate(model, Preset(prompt="I saw"))
    assert len(replies) == 10 - tries


def test_a_server_that_dies_leaves_both_sides_their_clean_text(behind_vllm, table):
    def dying(server):
        return lambda path, body, *rest: None if "red" in str(decode(body)) else server(path, body, *rest)

    def decode(body):
        return table.vocabulary.decode(body["prompt"]) if body and "logprobs" in body else ""

    model, _ = behind_vllm(table, wrap=dying)
    with pytest.raises(RunError, match="cannot be reached") as caught:
        compare(model, Preset(prompt="I saw", bans=["red"], seed=0))
    texts = {side: (result.text, result.finish_reason) for side, result in caught.value.results.items()}
    assert texts == {"guided": (" a re", "cancelled"), "unguided": (" a red", "cancelled")}


def test_a_tokenizer_that_fails_mid_run_leaves_the_text_too(table):
    def tokenize(text, special):
        if text == " and":
            raise PlaygroundError("model: gone")
        return list(text.encode())

    object.__setattr__(table.vocabulary, "tokenize", tokenize)
    with pytest.raises(RunError, match="gone") as caught:
        compare(table, Preset(prompt="I saw", script=[{"max_tokens": 2}, {"feed": " and"}], seed=0))
    assert caught.value.results["guided"].text == " a"


def test_a_silent_server_times_out_once(serve):
    asked, release = [], threading.Event()

    def silent(*request):
        asked.append(request)
        release.wait()

    with pytest.raises(PlaygroundError, match="no answer in 1 s"):
        load_model(serve(silent), timeout=1)
    release.set()
    assert len(asked) == 1


def test_the_key_is_sent_and_is_in_no_result_message_or_log(behind_vllm, table, monkeypatch, caplog):
    def locked(server):
        def answer(path, body, headers):
            if headers.get("authorization") != f"Bearer {KEY}":
                return 401, {}
            return replies.pop() if replies else server(path, body, headers)

        return answer

    replies = []
    caplog.set_level("DEBUG")
    with pytest.raises(PlaygroundError, match=f"wants an API key. Set {connection.KEY_VARIABLE}"):
        behind_vllm(table, wrap=locked)
    monkeypatch.setenv(connection.KEY_VARIABLE, KEY)
    model, _ = behind_vllm(table, wrap=locked)
    result = generate(model, Preset(prompt="I saw", max_tokens=1))
    replies.append((400, {"error": {"message": f"{KEY} is over its quota"}}))
    with pytest.raises(PlaygroundError, match="over its quota") as caught:
        generate(model, Preset())
    assert KEY not in json.dumps(result.to_dict()) + str(caught.value) + caplog.text


@pytest.mark.parametrize("address", [f"http://ann:{KEY}@127.0.0.1:1", f"http://127.0.0.1:1/?key={KEY}"])
def test_an_address_that_holds_a_secret_is_refused_without_repeating_it(address):
    with pytest.raises(PlaygroundError, match=connection.KEY_VARIABLE) as caught:
        load_model(address)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("address", ["http://", "http://127.0.0.1:port", "http://127.0.0.1:99999", "http:x"])
def test_a_malformed_address_is_explained(address):
    with pytest.raises(PlaygroundError, match="http://host:port"):
        load_model(address)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((200, b"<html>"), "did not answer /v1/models with JSON"),
        ((404, b""), "refused /v1/models"),
        ((200, []), "not understood"),
        ((200, {"data": [{"id": "x", "owned_by": "library"}]}), "neither llama-server nor vLLM"),
    ],
)
def test_another_kind_of_server_is_explained(serve, reply, message):
    with pytest.raises(PlaygroundError, match=message):
        load_model(serve(lambda *request: reply))


def test_a_server_that_has_changed_its_model_is_not_believed(behind_vllm, table):
    model, server = behind_vllm(table)
    server.card["id"] = "another"
    with pytest.raises(PlaygroundError, match="changed its model"):
        generate(model, Preset())


def test_an_older_vllm_needs_the_whole_vocabulary_to_name_a_token(behind_vllm):
    table, preset = TableModel(), Preset(max_tokens=3, seed=0, biases=[{"ids": [7], "bias": 9}])
    with pytest.raises(PlaygroundError, match="logprob_token_ids"):
        behind_vllm(table, takes_names=False)
    model, _ = behind_vllm(table, takes_names=False, max_logprobs=-1)
    assert generate(model, preset).token_ids == generate(table, preset).token_ids


def test_vllm_s_limit_is_read_from_its_refusal_and_never_guessed(behind_vllm):
    def reworded(server):
        def answer(*request):
            status, body = server(*request)
            return status, json.loads(json.dumps(body).replace("max allowed:", "the cap of"))

        return answer

    assert behind_vllm(TableModel(), max_logprobs=17)[0].longest_top == 17
    with pytest.raises(PlaygroundError, match="the cap of 17"):
        behind_vllm(TableModel(), max_logprobs=17, wrap=reworded)


def test_a_vllm_that_reports_logits_is_refused(behind_vllm):
    with pytest.raises(PlaygroundError, match="--logprobs-mode"):
        behind_vllm(TableModel(), mode="raw_logits")


def test_vllm_s_tokenizer_must_be_at_hand_and_be_the_same(serve, tiny, tmp_path):
    address = serve(PretendVllm(None, lambda text: [1, 2, 3], str(tmp_path)))
    with pytest.raises(PlaygroundError, match="tokenizer: cannot load"):
        load_model(address)
    with pytest.raises(PlaygroundError, match="tokenises text differently"):
        load_model(f"{address}/v1/", tokenizer=tiny("llama"))
