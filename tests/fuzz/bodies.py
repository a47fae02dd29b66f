"""Sends damaged bodies to every route that takes one, on a server that has only a tiny model."""

import atexit
import base64
import json
import logging
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import playground
from playground.preset.store import PresetStore
from playground.serving.history import History
from playground.serving.models import Models
from tests.fuzz import mutations
from tests.fuzz.readers import PRESETS, ROWS, SCHEMA, model
from tests.support.launched import client_for, launched

FAILURES = []


class Failures(logging.Handler):
    """The server logs any error that is not a PlaygroundError."""

    def emit(self, record):
        FAILURES.extend(record.exc_info[1:2] if record.exc_info else ())


@contextmanager
def application(folder):
    models = Models(["tiny"], {}, only_these=True)
    models.add("tiny", model())
    with launched(models, PresetStore(folder), history=History(folder / "history")) as url, client_for(url) as http:
        yield http


def answer(http, route, content):
    """An endpoint's call is read to its end."""
    reply = http.post(route, content=content)
    return http.get(f"{route}/{reply.json()['event_id']}") if "/call/" in route and reply.is_success else reply


@cache
def client():
    logger = logging.getLogger("playground")
    logger.addHandler(Failures())
    logger.propagate = False
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    atexit.register((stack := ExitStack()).close)
    return stack.enter_context(application(Path(folder)))


@cache
def samples(number):
    """A valid body for each route."""
    preset = PRESETS[number]
    run = playground.compare(model(), **preset).to_dict()
    step, order = {"result": run, "step": 0, "preset": preset}, {"model": "tiny", "preset": preset}
    choosing = {"prompt": "{{text}}", "select": {"options": ["yes", "no"]}}
    rows = {"preset": choosing, "data": [{"text": text, "label": "yes"} for text in "ab"], "label": "label"}
    openai = {"max_tokens": 3, "n": 2, "stop": ["."], "logit_bias": {"1": 2}, "stream": number % 2 == 0, "seed": 1}
    chat = {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}], "logprobs": True}
    chat |= [
        {"tools": [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}], "tool_choice": "required"},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}},
        {"chat_template_kwargs": {"a": 1}, "top_logprobs": 2, "bans": ["a"]},
    ][number % 3]
    kept = {"heading": {"text": "a"}, "needs": ["b" * 16], "lines": ["a"], "whole": "a", "name": "a", "time": 1}
    data = base64.b64encode(ROWS[0].encode()).decode()
    file, bans = {"name": "a.csv", "data": data, "encoding": "cp1252"}, {"phrases": ["red"], "penalty": 2, "seeds": 1}
    native = {
        "generate": preset,
        "compare": preset,
        "resume": {
            "result": run,
            "preset": preset,
            "at": 1,
            "token": run["guided"]["token_ids"][1:2],
            "max_tokens": 2,
            "side": "guided",
        },
        "tokenize": {"text": "a", "special": True},
        "explain": {"result": run, "step": 0},
        "derive": {"word": "red", "like": ["a"], "unlike": ["b"]},
        "export": {"preset": preset, "format": "llama-server"},
        "find-phrases": {"texts": [{"text": "red sky", "prompt": each} for each in "abc"], "writing": ["a"]},
        "try-bans": {"preset": preset, "prompts": list("abcd")} | bans,
        "find-banned": {"preset": preset, "texts": ["a red sky"]},
        "what-if": step | {"changes": {"seed": 2}},
        "bias-to-win": step | {"token_id": 1},
        "first-change": {"result": run, "preset": preset, "at": 0},
        "why-not": {"result": run, "text": " red", "at": 1},
        "attribute": {"result": run, "step": [0, 1], "unit": "word"},
        "explore": {"preset": preset, "min_probability": 0.1, "max_nodes": 5},
        "evaluate": rows | {"seeds": 1, "sweep": {"seed": [1]}, "count": ["a"], "fail_under": 0.5},
        "calibrate": rows | {"data": "text,label\n" + "".join(f"{n}a,yes\n{n}b,no\n" for n in range(5))},
    }
    page = {
        "check": order,
        "context": {"model": "tiny", "preset": preset | {"memory": "a"}, "pieces": []},
        "yaml": order,
        "parse": {"text": "bans: [a]"},
        "tokens": {"kind": "biases", "rule": {"text": "a", "bias": 1}, "model": "tiny"},
        "vocabulary": {"query": "1", "model": "tiny"},
        "derive": {"word": "red", "like": ["a"], "unlike": ["b"], "model": "tiny"},
        "phrases": {"text": "red sky, red sky"},
        "find-phrases": order | {"prompts": list("abcd"), "writing": [file]} | [{}, {"files": [file]}][number % 2],
        "try-bans": order | {"prompts": list("abcd")} | bans,
        "model": {"name": "tiny"},
        "presets/validate": order,
        "presets/save": {"name": "a", "preset": preset, "overwrite": True},
        "presets/open": {"name": "a"},
        "presets/rename": {"name": "a", "to": "b"},
        "presets/delete": {"name": "b"},
        "presets/stack": {"preset": preset, "added": PRESETS[number - 1]},
        "presets/changes": order | {"added": PRESETS[number - 1]},
        "encoding": preset,
        "import": preset,
        "export": order | {"format": "llama-server"},
        "link": {"preset": preset, "base": "a"},
        "run": order | {"pieces": [[" ", 37]], "resume": {"result": run} if number % 2 else None},
        "experiment": order | {"preset": choosing, "data": data, "label": "label", "seeds": "1", "sweep": "seed=1"},
        "what-if": order | {"key": "a", "result": run},
        "bias-to-win": order | {"key": "a", "result": run, "token_id": [0, 1]},
        "first-change": order | {"key": "a", "result": run},
        "why-not": order | {"text": "red", "pieces": [[" ", 37]]},
        "notes": {"run": run},
        "saved-run": {"run": run},
        "history/write": kept | {"id": "c" * 16, "owner": "c" * 16, "kind": "text"},
    }
    called = sorted(page.keys() & {"run", "experiment", *native} - {"export"})
    return {
        **{f"/api/v1/{name}": body for name, body in native.items()},
        **{f"/page/{name}": body for name, body in page.items() if name not in called},
        **{f"/gradio_api/call/{name}": {"data": [page[name], "page"]} for name in called},
        "/gradio_api/call/compare": {"data": [preset, {"model": "tiny", "models": {}}]},
        "/gradio_api/cancel": {"event_id": "a"},
        "/v1/completions": openai | {"prompt": ["a", [1, 2]][number % 2], "echo": True, "logprobs": 1},
        "/v1/chat/completions": openai | chat,
    }


def bodies(dice):
    route, body = dice.choice(list(samples(dice.randrange(len(PRESETS))).items()))
    text = mutations.text(dice, json.dumps(body)) if dice.random() < 0.1 else json.dumps(mutations.data(dice, body))
    FAILURES.clear()
    reply = answer(client(), route, text.encode(errors="surrogatepass"))
    for error in FAILURES:
        raise error
    assert reply.status_code < 500, f"{route}: {reply.text[:200]}"
    if reply.status_code >= 400:
        raise playground.PlaygroundError(reply.json()["error"]["message"])
