"""Python, HTTP, Gradio and the command give the same answers and errors, for every operation in the table."""

import json
import re
import sys
from dataclasses import dataclass
from inspect import Parameter, signature

import gradio_client
import pytest
from gradio_client.exceptions import AppError

import playground
import playground.operations
from playground import Preset
from playground.cli import commands, main
from playground.exporting import export
from playground.operations.table import operations
from playground.runs.step import to_json
from playground.serving.models import Models
from tests.api.served import events, posted, tiny
from tests.docs.manual import ROOT, blocks
from tests.support.launched import client_for, launched

KEYS = {"prompt": " the", "seed": 1, "max_tokens": 4, "bans": ["red"], "ignore_eos": True}
PRESET, SHORT = Preset(**KEYS), {"max_tokens": 3, "seed": 1}
CHOICE = {"prompt": "{{q}}", "select": {"options": ["red", "blue"]}}
ROWS = [{"q": f"{number} is", "l": ["red", "blue"][number % 2]} for number in range(12)]
LABELLED, ROW_FLAGS = {"preset": CHOICE, "data": ROWS}, "choice.json --data rows.json"
TEXTS = [f"{start}. Gossamer." for start in ("It was the end", "We are all here", "They had no time")]
RUN = playground.generate(tiny(), PRESET)
ASKED = {"result": RUN.to_dict()}


@dataclass
class Case:
    """`{}` in the command and `key` in the body take the `good` value, and then the `bad` one."""

    body: dict
    key: str
    good: object
    bad: object
    command: str
    call: object  # the documented function, given the model and the value
    returned: object = lambda answer: answer  # the part of the answer that the function returns
    printed: object = lambda answer: answer  # the part that the command prints, and then where it prints it
    found: object = lambda output: output


CASES = {
    "generate": Case(
        KEYS, "regex", "[a-z ]+", "(", "generate preset.json --set regex={}",
        lambda model, value: playground.generate(model, PRESET, regex=value),
    ),
    "compare": Case(
        KEYS, "max_tokens", 2, -2, "generate preset.json --compare --set max_tokens={}",
        lambda model, value: playground.compare(model, PRESET, max_tokens=value),
    ),
    "resume": Case(
        ASKED | {"token": 2}, "at", 1, 9, "resume run.json --token 2 --at {}",
        lambda model, value: playground.resume(model, RUN, at=value, token=2),
    ),
    "tokenize": Case(
        {}, "text", " red<end>", "a" * 1_000_001, "tokens {}",
        lambda model, value: playground.perform("tokenize", model, {"text": value}),
        printed=lambda answer: answer["tokens"],
    ),
    "explain": Case(
        ASKED, "step", 1, 9, "explain run.json --step {}",
        lambda model, value: RUN.explain(value),
        returned=lambda answer: answer["text"],
    ),
    "what-if": Case(
        ASKED | {"changes": {"seed": 5}}, "step", 1, 9, "what-if run.json --set seed=5 --step {}",
        lambda model, value: playground.what_if(model, RUN, value, seed=5),
        found=lambda output: output["step"],
    ),
    "first-change": Case(
        ASKED | {"changes": {"seed": 5}}, "at", 1, 9, "first-change --run run.json --set seed=5 --at {}",
        lambda model, value: playground.first_change(model, RUN, since=value, seed=5),
        returned=lambda answer: answer["step"],
    ),
    "bias-to-win": Case(
        ASKED | {"step": 2}, "token_id", 3, 9999, "bias-to-win run.json --step 2 --token-id {}",
        lambda model, value: playground.bias_to_win(model, RUN, 2, value),
        returned=lambda answer: answer["bias"],
    ),
    "why-not": Case(
        ASKED | {"text": "red"}, "at", 1, 9, "why-not red --exact --run run.json --at {}",
        lambda model, value: playground.why_not(model, RUN, "red", value),
    ),
    "attribute": Case(
        ASKED, "step", 1, 9, "attribute run.json --step {}",
        lambda model, value: playground.attribute(model, RUN, value),
    ),
    "explore": Case(
        {"preset": KEYS}, "max_nodes", 9, 0, "explore preset.json --max-nodes {}",
        lambda model, value: playground.explore(model, PRESET, max_nodes=value),
    ),
    "evaluate": Case(
        LABELLED, "label", "l", "absent", f"evaluate {ROW_FLAGS} --label {{}}",
        lambda model, value: playground.evaluate(model, CHOICE, data=ROWS, label=value),
        returned=lambda answer: {key: answer[key] for key in answer.keys() - {"passed", "reasons", "against"}},
    ),
    "calibrate": Case(
        LABELLED, "label", "l", "q", f"calibrate {ROW_FLAGS} --label {{}}",
        lambda model, value: playground.calibrate(model, CHOICE, data=ROWS, label=value),
    ),
    "derive": Case(
        {"word": "red", "like": ["a"], "unlike": ["b"]}, "top_k", 3, 0, "derive red --like a --unlike b --top-k {}",
        lambda model, value: playground.derive(model, "red", ["a"], ["b"], top_k=value),
    ),
    "find-phrases": Case(
        {"texts": TEXTS}, "top", 2, 0, "phrases --texts texts.json --top {}",
        lambda model, value: playground.find_phrases(texts=TEXTS, top=value),
        printed=lambda answer: answer | {"trial": None},
    ),
    "try-bans": Case(
        {"preset": SHORT, "phrases": ["red"], "prompts": TEXTS}, "penalty", 2.0, 0.0,
        "phrases short.json --ban red --prompts texts.json --penalty {}",
        lambda model, value: playground.try_bans(model, ["red"], Preset(**SHORT), penalty=value, prompts=TEXTS),
        found=lambda output: output["trial"],
    ),
    "find-banned": Case(
        {"preset": KEYS}, "texts", ["Red,"], ["a" * 200_001], "find-banned preset.json --texts {}",
        lambda model, value: playground.perform("find-banned", model, {"preset": KEYS, "texts": value}),
    ),
    "export": Case(
        {"preset": KEYS}, "format", "koboldcpp", "word", "convert preset.json --model table --to {}",
        lambda model, value: export(PRESET, value, model.vocabulary, model="table"),
        printed=lambda answer: json.loads(answer["text"]),
    ),
}  # fmt: skip


@pytest.fixture(scope="module")
def http():
    models = Models(["table"], {})
    models.add("table", tiny())
    with launched(models) as url, client_for(url) as client:
        yield client


@pytest.fixture(scope="module")
def gradio(http):
    return gradio_client.Client(str(http.base_url), verbose=False)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(commands, "load_model", lambda name: tiny())
    files = {"preset": KEYS, "short": SHORT, "choice": CHOICE, "rows": ROWS, "texts": TEXTS, "run": RUN.to_dict()}
    for name, data in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(data))

    def run(line, value=""):
        words = [word.replace("{}", str(value[0] if isinstance(value, list) else value)) for word in line.split()]
        return main([*words, *["--json"] * (words[0] != "convert")]), *capsys.readouterr()

    return run


def costless(data):
    return json.loads(re.sub(r'"(seconds|evaluated_tokens)": [\d.e-]+', r'"\1": 0', json.dumps(data)))


@pytest.mark.parametrize("name", operations())
def test_every_front_gives_the_same_answer_and_the_same_error(name, http, gradio, command):
    case = CASES[name]
    body = case.body | {case.key: case.good}
    answer = costless(http.post(f"/api/v1/{name}", json=body).raise_for_status().json())
    assert costless(playground.perform(name, tiny(), body)) == answer
    assert costless(gradio.predict(body, api_name=f"/{name}")) == answer
    assert costless(to_json(case.call(tiny(), case.good))) == case.returned(answer)
    status, out, _ = command(case.command, case.good)
    assert (status, case.found(costless(json.loads(out)))) == (0, case.printed(answer))

    body = case.body | {case.key: case.bad}
    refused = http.post(f"/api/v1/{name}", json=body)
    assert refused.status_code == 400
    message = refused.json()["error"]["message"]
    for ask in (lambda: playground.perform(name, tiny(), body), lambda: case.call(tiny(), case.bad)):
        with pytest.raises(playground.PlaygroundError) as raised:
            ask()
        assert str(raised.value) == message
    with pytest.raises(AppError, match=re.escape(message)):
        gradio.predict(body, api_name=f"/{name}")
    status, _, err = command(case.command, case.bad)
    assert (status, err.endswith(f"error: {message}\n")) == (2, True), err


@pytest.mark.parametrize("name", [name for name in operations() if name.replace("-", "_") in playground.__all__])
def test_a_functions_defaults_are_its_requests(name):
    fields, function = operations()[name].model_fields, getattr(playground, name.replace("-", "_"))
    for key, parameter in signature(function).parameters.items():
        if key in fields and not fields[key].is_required() and parameter.default is not Parameter.empty:
            assert (parameter.default or None) == (fields[key].default or None), key


def test_only_a_seed_that_is_asked_for_rolls_other_dice(http, command, tmp_path):
    own, other = (playground.first_change(tiny(), RUN, **keys) for keys in ({}, {"seed": 5}))
    assert own is None is not other
    (tmp_path / "other.json").write_text('{"seed": 5}')
    assert playground.first_change(tiny(), RUN, PRESET.replace(seed=5)) is None
    assert http.post("/api/v1/first-change", json=ASKED | {"preset": KEYS | {"seed": 5}}).json() == {"step": None}
    assert json.loads(command("what-if run.json other.json")[1])["first_change"] is None
    assert json.loads(command("what-if run.json --set seed=5")[1])["first_change"] == other


def test_every_front_says_that_every_run_failed(http, command, tmp_path):
    rows = [{"q": "a" * 3000, "l": "red"}]
    said = playground.evaluate(tiny(), CHOICE, data=rows, label="l").warnings[0]
    assert said.startswith("Every run failed. The first: row 1")
    assert http.post("/api/v1/evaluate", json=LABELLED | {"data": rows, "label": "l"}).json()["warnings"][0] == said
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    status, _, err = command(f"evaluate {ROW_FLAGS} --label l")
    assert (status, err.splitlines()[-1]) == (2, f"error: {said}")


(COUNT_TOKENS,) = (each.text for each in blocks(ROOT / "docs/architecture.md") if each.filename == "count_tokens.py")


def test_one_new_file_gives_an_operation_every_front(monkeypatch, tmp_path, command, request):
    (tmp_path / "count_tokens.py").write_text(COUNT_TOKENS)
    monkeypatch.setattr(playground.operations, "__path__", [*playground.operations.__path__, str(tmp_path)])
    request.addfinalizer(lambda: sys.modules.pop("playground.operations.count_tokens"))
    body = {"text": "a<end>", "special": True}
    assert playground.perform("count-tokens", tiny(), body) == {"count": 2}
    assert json.loads(command("count-tokens a<end> --special")[1]) == {"count": 2}
    models = Models(["table"], {})
    models.add("table", tiny())
    with launched(models) as url, client_for(url) as http:
        assert http.post("/api/v1/count-tokens", json=body).json() == {"count": 2}
        assert events(posted(http, "count-tokens", body))[-1] == {"type": "answer", "count": 2}
