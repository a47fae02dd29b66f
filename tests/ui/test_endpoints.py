"""Gradio's endpoints as a program meets them. test_fronts.py compares each one's answer with Python's."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor

import gradio_client
import pytest
from gradio_client.exceptions import AppError

import playground
from playground.api import responses
from playground.serving import output_buffer
from playground.serving.models import Models
from playground.ui import gradio_gate
from playground.ui.calls import Call
from tests.api.served import Held, events, eventually, posted, tiny, wordy
from tests.support.launched import client_for, running
from tests.support.table_model import noise

LOGIN = ("ann", "sesame")
SHORT, ENDLESS = {"prompt": "a", "max_tokens": 3, "seed": 1}, {"prompt": "a", "max_tokens": 10**6}


@pytest.fixture(scope="module")
def blocks():
    with running(Models(["tiny", "other"], {}, only_these=True), local=False, auth="ann:sesame") as blocks:
        blocks.site.models.add("other", tiny(noise(seed=2)))
        yield blocks


@pytest.fixture(autouse=True)
def use(blocks):
    """Also checks that nothing of a test's calls is left."""

    def use(table):
        return blocks.site.models.add("tiny", tiny(table, context_size=10**6))

    use(wordy)
    yield use
    queue = blocks._queue
    kept = [queue.pending_messages_per_session, queue.pending_event_ids_session, queue.event_ids_to_events]
    kept += [blocks.state_holder.session_data, blocks.pending_diff_streams, blocks.server_app.iterators]
    eventually(lambda: not any(kept) and not places(blocks))


@pytest.fixture(scope="module")
def client(blocks):
    return gradio_client.Client(blocks.url, auth=LOGIN, verbose=False)


@pytest.fixture(scope="module")
def http(blocks):
    with client_for(blocks.url, auth=LOGIN) as http:
        yield http


def places(blocks):
    return len(blocks.site.models.queue("tiny"))


def join(http, session, body=SHORT, **options):
    index = next(each["id"] for each in http.get("/config").json()["dependencies"] if each["api_name"] == "generate")
    call = {"data": [body], "fn_index": index, "session_hash": session}
    return http.post("/gradio_api/queue/join", json=call, **options)


def test_steps_come_before_the_answer_and_no_call_stays_in_memory(client):
    job = client.submit(SHORT, api_name="/generate")
    answer = job.result()
    *batches, last = job.outputs()
    assert last == answer
    assert [each["step"] for batch in batches for each in batch if each["type"] == "step"] == answer["steps"]
    eventually(lambda: gc.collect() >= 0 and not any(type(each) is Call for each in gc.get_objects()))


def test_options_choose_among_the_operators_models(client):
    expected = playground.compare(tiny(), baseline_model=tiny(noise(seed=2)), **SHORT)
    both = client.predict(SHORT, {"baseline_model": "other"}, api_name="/compare")
    assert both["unguided"]["text"] == expected.unguided.text != both["guided"]["text"]
    refused = {"offers only": {"model": "a.gguf"}, "modle": {"modle": "a"}, "no unguided": {"baseline_model": "other"}}
    for said, options in refused.items():
        with pytest.raises(AppError, match=said):
            client.predict(SHORT, options, api_name="/generate")
    with pytest.raises(AppError, match="8 MB"):
        client.predict({"prompt": "a" * (9 << 20)}, api_name="/generate")


def test_json_that_looks_like_a_file_stays_data(client, http, tmp_path):
    value = {"path": "a.txt", "n": 10**30}
    keys = SHORT | {"json_schema": {"type": "object", "default": value, "required": ["path"]}}
    echoed = client.predict(keys, api_name="/generate")["preset"]["json_schema"]["default"]
    assert echoed == value | {"n": str(10**30)}
    file = {"path": str(tmp_path / "a.txt"), "meta": {"_type": "gradio.FileData"}}
    done = events(posted(http, "run", {"preset": SHORT | {"json_schema": {"default": file}}}))[-1]
    assert done["result"]["preset"]["json_schema"]["default"] == file


def test_a_cancel_ends_one_call_of_a_client_and_leaves_its_others(blocks, client, use):
    use(held := Held())
    endless = client.submit(ENDLESS, api_name="/generate")
    eventually(lambda: held.prompts and endless.outputs())
    waiting, dropped = (client.submit(SHORT, api_name="/generate") for _ in range(2))
    eventually(lambda: waiting.outputs() and dropped.outputs())
    dropped.cancel()
    eventually(lambda: places(blocks) == 2)
    endless.cancel()
    held.opened.set()
    assert waiting.result()["text"] == playground.generate(tiny(), **SHORT).text
    eventually(lambda: places(blocks) == 0)  # the client stops reading a cancelled call, so may miss its answer


def test_many_visitors_wait_in_our_queue_and_each_gets_their_own(blocks, http, use):
    use(held := Held())
    presets = [SHORT | {"seed": seed} for seed in range(45)]  # Gradio alone would take 40
    with ThreadPoolExecutor(len(presets)) as visitors:
        replies = [visitors.submit(posted, http, "run", {"preset": preset}) for preset in presets]
        eventually(lambda: places(blocks) == len(presets))
        held.opened.set()
    texts = [events(reply.result())[-1]["result"]["text"] for reply in replies]
    assert texts == [playground.generate(tiny(), **preset).text for preset in presets]


def test_only_the_caller_reads_a_calls_events(http):
    event = join(http, "abc").json()["event_id"]
    stranger = {"x-forwarded-for": "192.0.2.7"}
    for path in ["queue/data?session_hash=abc", "queue/data?session_hash=127.0.0.1/abc", f"call/generate/{event}"]:
        assert http.get(f"/gradio_api/{path}", headers=stranger).status_code == 404
    assert http.get("/gradio_api/queue/data?session_hash=abc", auth=("ann", "a")).status_code == 401
    assert "finish_reason" in http.get("/gradio_api/queue/data?session_hash=abc").text
    assert http.get("/gradio_api/queue/data?session_hash=abc").status_code == 404


def test_calls_that_nobody_reads_are_bounded_and_dropped(http, monkeypatch):
    monkeypatch.setattr(gradio_gate, "MAX_UNREAD_CALLS", 2)
    started = [http.post("/gradio_api/call/tokenize", json={"data": [{"text": "a"}]}) for _ in range(3)]
    assert [each.status_code for each in started] == [200, 200, 429]
    for each in started[:2]:
        assert "event: complete" in http.get(f"{each.url}/{each.json()['event_id']}").text
    monkeypatch.setattr(responses, "WRITE_TIMEOUT", 0.1)
    assert join(http, "abc", ENDLESS).is_success


def test_a_run_that_is_not_read_does_not_pile_up(blocks, http, monkeypatch):
    monkeypatch.setattr(output_buffer, "MAX_UNREAD", 100_000)
    started = http.post("/gradio_api/call/generate", json={"data": [ENDLESS]})
    eventually(lambda: not places(blocks))
    last = http.get(f"{started.url}/{started.json()['event_id']}").text.rpartition("data: ")[2]
    assert "are unread" in json.loads(last)["error"]


def test_the_page_goes_on_with_a_run_by_its_key_and_is_sent_only_what_is_new(http, use):
    model, rules = use(noise(seed=3)), {"max_tokens": 40, "seed": 1, "ignore_eos": True, "bans": ["a"]}
    first = events(posted(http, "run", {"preset": rules | {"prompt": "b"}}))[-1]
    order = {"preset": rules | {"max_tokens": 2}, "pieces": None, "keys": [first["words"]["key"]], "resume": {}}
    begin, *_, done = (each for each in events(posted(http, "run", order)) if each.get("side"))
    whole = playground.generate(model, **rules | {"prompt": "b", "max_tokens": 42})
    assert begin["keeps"]["steps"] == 40
    assert (done["result"]["token_ids"], done["result"]["prompt_text"]) == (whole.token_ids[40:], "")
    assert first["result"]["text"] + done["result"]["text"] == whole.text
    assert done["result"]["effects"] == whole.to_dict()["effects"]

    stranger = http.post("/gradio_api/call/run", json={"data": [order, "page"]}, headers={"X-Visitor": "bob"})
    assert stranger.json()["error"]["code"] == "run_not_found"


def test_another_model_asks_for_the_text_that_a_key_stood_for(http, blocks, monkeypatch):
    monkeypatch.setattr(blocks.site.models.peek("other"), "name", "other")
    first = events(posted(http, "run", {"preset": SHORT}))[-1]
    order = {"model": "other", "preset": {}, "pieces": None, "keys": [first["words"]["key"]], "resume": {}}
    assert events(posted(http, "run", order))[-1]["error"]["code"] == "run_not_found"


def test_a_question_may_leave_out_the_bans_that_its_run_has(http, use):
    use(noise(seed=3))
    rules = {"max_tokens": 8, "seed": 1, "ignore_eos": True, "ban_strategy": "mask"}
    bans = {"bans": [{"text": "a", "match": "substring"}]}
    key = events(posted(http, "run", {"preset": rules | bans | {"prompt": "b"}}))[-1]["words"]["key"]
    left_out, sent, none = (
        events(posted(http, "what-if", {"key": key, "at": 7, **keys}))[-1]["step"]
        for keys in ({"preset": rules, "same_bans": True}, {"preset": rules | bans}, {"preset": rules})
    )
    assert left_out == sent != none
