"""`native=True` scores what a server answers to the exported requests, and names the rows that are not ours."""

import json
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel

import playground
from backends import load_model
from backends.private import PrivateModel
from playground import PlaygroundError, evaluate
from playground.cli import main
from playground.exporting import export
from tests.support.servers import PretendVllm, json_server
from tests.support.table_model import TableModel, writes

SELECT = {"prompt": "{{text}}:", "select": {"options": ["good", "bad"]}}
GREEDY = {"sampling": {"temperature": 0}}
ROWS = [{"text": "one", "label": "good"}, {"text": "two", "label": "good"}, {"text": "three", "label": "bad"}]
SCHEMA = {"type": "object", "properties": {"n": {"const": 1}, "m": {"enum": [2, 3]}}, "required": ["n", "m"]}


class Shipped(PretendVllm):
    """Answers a request that asks for no probabilities with the next of its `replies`."""

    def _complete(self, body):
        if "logprobs" in body:
            return super()._complete(body)
        self.requests.append(body)
        if (reply := self.replies.pop(0)) is None:
            return 400, {"error": {"message": "no such grammar"}}
        choice = {"text": reply} if isinstance(reply, str) else {"message": reply}
        return 200, {"choices": [choice | {"finish_reason": "stop"}], "usage": {"completion_tokens": 2}}


@pytest.fixture
def served(monkeypatch):
    """A model that prefers " good", and its server."""
    table = TableModel(table=writes("one: good", "two: good", "three: good"))
    monkeypatch.setattr("backends.transformers.tokenizer.load_vocabulary", lambda name, template: table.vocabulary)
    server = Shipped(table.next_logits, lambda text: table.vocabulary.tokenize(text, True), "table", max_logprobs=-1)
    server.requests = []
    with json_server(server) as address:
        yield load_model(address), server


def test_the_server_s_answers_are_scored_and_those_unlike_ours_are_listed(served):
    model, server = served
    server.replies = [" good", " bad", " bad"]
    found = evaluate(model, SELECT, data=ROWS, label="label", native=True)
    assert [(run.guided.answer, run.correct) for run in found.runs] == [("good", True), ("bad", False), ("bad", True)]
    assert [(each.row, each.change, each.ours, each.native) for each in found.differences] == [
        (2, "worse", "good", "bad"),
        (3, "better", "good", "bad"),
    ]
    assert found.warnings[0] == "native: the server's answer differs from ours in rows 2 and 3."
    assert found.summary[0].confusion == {"good": {"good": 1, "bad": 1}, "bad": {"bad": 1}}
    assert [record["differs"] for record in found.to_records()] == [False, True, True]
    assert evaluate(model, SELECT, data=ROWS, label="label").differences is None


def test_what_is_sent_is_the_export_of_the_filled_preset(served):
    model, server = served
    server.replies = [" good"] * 2
    (run,) = evaluate(model, SELECT, data=ROWS[:1], native=True).runs
    filled = playground.Preset(**SELECT).fill(ROWS[0]).replace(seed=run.seed)
    assert server.requests == [json.loads(export(filled, "vllm", model.vocabulary).text) | {"model": "served"}]
    evaluate(PrivateModel(model, "a visitor"), SELECT, data=ROWS[:1], native=True)
    assert server.requests[1] == server.requests[0] | {"cache_salt": "a visitor"}


def test_json_is_compared_by_value_and_held_to_its_schema(served):
    model, server = served
    preset = {"prompt": "{{text}}:", "json_schema": SCHEMA | {"additionalProperties": False}, **GREEDY}
    rows = [{"text": "one", "n": 1}] * 3
    ours = evaluate(model, preset, data=rows[:1], fields=["n"]).runs[0].guided.parsed
    server.replies = [json.dumps(ours, indent=3), json.dumps(ours | {"m": 5 - ours["m"]}), '{"n": 1, "m": 9}']
    found = evaluate(model, preset, data=rows, fields=["n"], native=True)
    assert [(run.correct, run.ours.differs) for run in found.runs] == [(True, False), (True, True), (False, True)]
    assert found.summary[0].guided.finish_reasons == {"complete": 2, "invalid": 1}


def test_an_enum_field_gets_a_confusion_matrix(served):
    model, server = served
    preset = {"prompt": "{{text}}:", "json_schema": SCHEMA | {"additionalProperties": False}, **GREEDY}
    server.replies = ['{"n": 1, "m": 2}', '{"n": 1, "m": 3}']
    found = evaluate(model, preset, data=[{"text": "one", "m": "2"}] * 2, fields=["m"], native=True)
    assert found.summary[0].fields[0].confusion == {"2": {"2": 1, "3": 1}}


def test_a_class_reads_the_server_s_json_as_it_reads_ours(served):
    class Reply(BaseModel, extra="forbid"):
        city: Annotated[Literal["rome"], AfterValidator(str.title)]

    model, server = served
    server.replies = ['{"city": "rome"}']
    preset = playground.Preset(prompt="{{text}}:", json_schema=Reply, **GREEDY)
    (run,) = evaluate(model, preset, data=[{"text": "one", "city": "Rome"}], fields=["city"], native=True).runs
    assert (run.guided.parsed, run.ours.error, run.ours.differs) == ({"city": "Rome"}, None, False)


def test_a_preset_past_a_limit_is_not_sent(served):
    model, server = served
    server.replies = [" good"]
    (run,) = evaluate(model, {"prompt": "{{text}}:", "stop": ["x" * 1001]}, data=ROWS[:1], native=True).runs
    assert ("over the limit" in run.error, server.requests) == (True, [])


def test_a_call_is_scored_by_its_name_and_arguments(served):
    model, server = served
    server.replies = [{"content": None, "tool_calls": [{"function": {"name": "find", "arguments": '{"n": 1}'}}]}]
    rows = [{"text": "one", "label": "find", "n": 1}]
    (run,) = evaluate(
        model, {"prompt": "{{text}}", "max_tokens": 1}, data=rows, label="label", fields=["n"], native=True
    ).runs
    assert (run.correct, run.guided.answer, run.guided.parsed) == (True, "find", {"n": 1})


def test_a_rule_that_the_request_loses_is_named_and_counted(served):
    model, server = served
    server.replies = [" good"]
    found = evaluate(model, {"prompt": "one:", "max_tokens": 5, "bans": [{"regex": "go+d"}]}, seeds=1, native=True)
    assert found.summary[0].guided.phrases["go+d"].share == 1
    assert any("leaves out" in warning and "go+d" in warning for warning in found.warnings)


def test_a_refused_request_counts_as_wrong_and_a_sampler_that_only_the_server_has_is_still_scored(served):
    model, server = served
    server.replies = [None, " good"]
    refused, _ = evaluate(model, SELECT, data=ROWS[:2], label="label", native=True).runs
    assert (refused.correct, refused.ours.differs, "no such grammar" in refused.error) == (False, True, True)
    server.replies = ["good"]
    penalised = {"prompt": "{{text}}:", "sampling": {"repetition_penalty": 1.1}}
    found = evaluate(model, penalised, data=ROWS[:1], label="label", native=True)
    assert (found.summary[0].accuracy, found.differences) == (1, [])
    assert "no answer of ours" in found.warnings[0]


def test_the_gates_judge_the_server_s_answers(served, tmp_path, capsys):
    model, server = served
    (preset := tmp_path / "preset.json").write_text(json.dumps(SELECT))
    (rows := tmp_path / "rows.json").write_text(json.dumps(ROWS[:2]))
    command = ["evaluate", str(preset), "--model", model.name, "--data", str(rows), "--label", "label"]
    assert main([*command, "--fail-under", "90%", "--json"]) == 0
    (old := tmp_path / "old.json").write_text(capsys.readouterr().out)
    for gate in (["--fail-under", "90%"], ["--against", str(old), "--fail-on-regression"]):
        server.replies = [" good", " bad"]
        assert main([*command, "--native", *gate]) == 1
        assert "1 of 2 native answers differ from ours" in capsys.readouterr().out


def test_a_model_that_is_on_no_server_is_refused():
    with pytest.raises(PlaygroundError, match="native: only a server"):
        evaluate(TableModel(), {"max_tokens": 1}, seeds=1, native=True)
