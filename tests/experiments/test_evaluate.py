import csv
import io
import json
import math
import threading

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Preset
from playground.engine.run import results
from playground.experiments.experiment import Experiment
from playground.experiments.template import Template
from tests.support.table_model import BYTES, TableModel, constant, noise, writes

WORDS = [" red", " blue", " green", " cat", "."]


def colours(batch_size=64):
    model = TableModel(WORDS, noise(seed=2, spread=1.0), ends=())
    model.batch_size = batch_size
    return model


@pytest.mark.parametrize("batch_size", [1, 64])
def test_each_seed_is_the_run_that_compare_gives(batch_size):
    model, preset = colours(batch_size), Preset(prompt=" cat", seed=7, max_tokens=6, bans=["red"])
    evaluation = playground.evaluate(model, preset, seeds=20)
    singles = [playground.compare(model, preset.replace(seed=seed)) for seed in range(7, 27)]
    assert [(run.seed, run.guided.text, run.unguided.text) for run in evaluation.runs] == [
        (both.guided.seed, both.guided.text, both.unguided.text) for both in singles
    ]
    assert max(stop - start for start, stop in (run.batch for run in evaluation.runs)) == min(batch_size, 16)
    (summary,) = evaluation.summary
    assert summary.guided.phrases["red"].share == 0
    assert summary.unguided.phrases["red"].share == np.mean([" red" in both.unguided.text for both in singles]) > 0
    assert summary.guided.rewinds == np.mean([len(both.guided.rewinds) for both in singles]) > 0
    assert summary.guided.mean_logprob == pytest.approx(np.mean([both.guided.mean_logprob for both in singles]))
    assert summary.guided.kl > summary.unguided.kl == 0
    assert summary.guided.finish_reasons == {"length": 20}


def test_a_swept_bias_raises_the_rate_as_the_logits_predict():
    model = TableModel(WORDS, constant({" red": 0, " blue": 1, " green": 2}))
    values = [-10, -2, 0, 2, 4, 10]
    preset = Preset(prompt=" cat", max_tokens=1, biases=[{"text": " red", "exact": True, "bias": 1}])
    summary = playground.evaluate(model, preset, seeds=250, sweep={"biases.0.bias": values}).summary
    rates = [each.guided.phrases[" red"].share for each in summary]
    assert [each.value for each in summary] == values
    assert rates == sorted(set(rates))
    for bias, rate in zip(values, rates, strict=True):
        exact = math.exp(bias) / (math.exp(bias) + math.e + math.e**2)
        assert abs(rate - exact) <= 3.5 * math.sqrt(exact * (1 - exact) / 250)


def test_repetition_and_counted_phrases_are_measured_on_the_text():
    model = TableModel(WORDS, writes(" cat red blue red blue red blue"))
    preset = Preset(prompt=" cat", max_tokens=6, sampling={"temperature": 0})
    (run,) = playground.evaluate(model, preset, seeds=1, count=["Blue red", "cat", "re"]).runs
    assert (run.guided.repetition, run.guided.holds) == (0.5, {"Blue red": True, "cat": False, "re": False})


def test_labelled_rows_give_accuracy_and_confusion_and_a_bad_row_ends_nothing():
    model = TableModel([*WORDS, *BYTES], writes("sky blue", "grass green", "rose blue"))
    options = ["red", "blue", "green"]
    rows = [
        {"thing": "sky", "options": options, "colour": "blue"},
        {"thing": "grass", "options": json.dumps(options), "colour": "Green "},
        {"thing": "sea", "options": [], "colour": "blue"},
        {"thing": "rose", "options": options, "colour": "red"},
        {"thing": "x" * 5000, "options": options, "colour": "red"},
    ]
    preset = {"prompt": "{{thing}}", "select": {"options": "{{options}}"}}
    evaluation = playground.evaluate(model, preset, data=rows, label="colour")
    (summary,) = evaluation.to_dict()["summary"]
    assert (summary["accuracy"], summary["failed"]) == (2 / 5, 2)
    assert summary["confusion"] == {"blue": {"blue": 1}, "green": {"green": 1}, "red": {"blue": 1}}
    errors = [run.error for run in evaluation.runs if run.error]
    assert [error.split(":")[:2] for error in errors] == [["row 3", " select.options"], ["row 5", " prompt"]]


@pytest.mark.parametrize(("labels", "broken"), [({"fields": ["n"]}, {"n": 1}), ({"label": "l"}, {"l": {"n": 1}})])
def test_a_failed_row_is_wrong_in_every_score(labels, broken):
    model, preset = TableModel(table=writes('a{"n": 1}')), {"prompt": "{{q}}", "sampling": {"temperature": 0}}
    evaluation = playground.evaluate(model, preset, data=[broken | {"q": "a"}] * 2 + [broken, "no object"], **labels)
    (summary,) = evaluation.summary
    (field,) = summary.fields
    assert (summary.accuracy, summary.judged, field.accuracy, field.wrong_rows) == (0.5, 4, 0.5, [3, 4])
    assert [record["correct"] for record in evaluation.to_records()] == [True, True, False, False]
    assert [len(evaluation.shortfalls(least, path)) for least in (0.5, 0.51) for path in (None, "n")] == [0, 0, 1, 1]
    (changes,) = evaluation.against(evaluation).summary
    assert (changes.accuracy.after, changes.fields["n"].after) == (0.5, 0.5)


def test_a_label_is_judged_on_the_called_function_or_the_text():
    model = TableModel(table=writes('a{"name": "f", "arguments": {}}', "b Yes"))
    greedy = {"prompt": "{{p}}", "sampling": {"temperature": 0}}
    rows = [{"p": "a", "fs": [{"name": "f"}, {"name": "g"}], "label": label} for label in "fg"]
    calls = playground.evaluate(model, greedy | {"tools": {"functions": "{{fs}}"}}, data=rows, label="label")
    texts = playground.evaluate(model, greedy, data=[{"p": "b", "label": x} for x in ("yes", "no")], label="label")
    assert [run.correct for run in calls.runs] == [run.correct for run in texts.runs] == [True, False]


def test_a_cell_is_never_read_as_a_template_or_yaml():
    template = Template.of({"prompt": "{{a}} and {{ b }}", "bans": ["{{b}}", "x"], "max_tokens": "{{n}}"})
    preset = template.build({"a": "{{b}} \\1", "b": "no: [!!x, *y]", "n": "010"})
    keys = {"prompt": "{{b}} \\1 and no: [!!x, *y]", "bans": ["no: [!!x, *y]", "x"], "max_tokens": 10}
    assert preset == Preset(
        **keys, plain_text=[{"start": 0, "text": "{{b}} \\1"}, {"start": 13, "text": keys["bans"][0]}]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": [{"prompt": "a"}], "label": "answer"}, "no column 'answer'"),
        ({}, "there are no rows"),
        ({"data": [{"prompt": "a"}], "sweep": {"sampling.temprature": [1]}}, "Did you mean 'temperature'"),
        ({"data": [{"prompt": "a"}], "sweep": {"sampling.top_p": [0.5, 2]}}, "sampling.top_p"),
        ({"data": [{"prompt": "a"}], "seeds": 0}, "at least one seed"),
    ],
)
def test_a_fault_is_named_before_any_model_work(arguments, message):
    model = colours()
    with pytest.raises(PlaygroundError, match=message):
        playground.evaluate(model, Preset(prompt="{{prompt}}"), **arguments)
    assert model.evaluated == 0


def test_a_fault_in_the_middle_of_a_batch_spoils_only_its_row():
    model = colours()
    sound = model.table
    model.table = lambda model, tokens: sound(model, tokens) * (math.nan if tokens[0] == model.id(".") else 1)
    runs = playground.evaluate(model, {"prompt": "{{p}}"}, data=[{"p": p} for p in (" red", ".", " cat")]).runs
    assert [(run.guided is None, run.error and run.error[:12]) for run in runs] == [
        (False, None),
        (True, "row 2: model"),
        (False, None),
    ]


@pytest.mark.parametrize("interrupt", [False, True])
def test_stopping_keeps_what_is_done(interrupt):
    cancel = threading.Event()

    def progress(done, planned):
        if done == 3 and interrupt:
            raise KeyboardInterrupt
        if done == 3:
            cancel.set()

    preset = Preset(prompt=" cat", max_tokens=3)
    evaluation = playground.evaluate(colours(1), preset, seeds=50, progress=progress, cancel=cancel)
    assert (len(evaluation.runs), evaluation.planned, evaluation.summary[0].runs) == (3, 50, 3)


def test_a_run_opens_again_with_its_trace_and_exactly_its_text(smol_gguf):
    experiment = Experiment(Template.of(Preset(prompt="Once upon a", max_tokens=8, bans=["time"])), seeds=4)
    run = [run for batch in experiment.batches(smol_gguf) for run in batch][2]
    again = results(experiment.replay(smol_gguf, run.index, run.batch))
    assert run.batch == (0, 4)
    for side in ("guided", "unguided"):
        kept = getattr(run, side)
        assert (again[side].text, again[side].mean_logprob) == (kept.text, kept.mean_logprob)
        assert all(step.stages for step in again[side].steps)


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers():
    model = TableModel(table=writes("a=1+1"))
    preset = {"prompt": "{{p}}", "sampling": {"temperature": 0}}
    text = playground.evaluate(model, preset, data=[{"p": "a", "l": "@SUM(A1)"}], label="l").to_csv()
    (row,) = csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))
    assert (row["text"], row["label"], row["correct"]) == ("'=1+1", "'@SUM(A1)", "False")
    assert float(row["mean_logprob"]) < 0


@pytest.mark.parametrize(("temperature", "warnings"), [(0, 1), (0.5, 0)])
def test_many_seeds_of_a_greedy_preset_carry_a_warning(temperature, warnings):
    preset = Preset(prompt=" cat", max_tokens=1, sampling={"temperature": temperature})
    assert len(playground.evaluate(colours(), preset, seeds=2).warnings) == warnings
