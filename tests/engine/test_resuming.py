"""Continuing and branching a run, live or from its file."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import playground
from playground import PlaygroundError, Preset, compare, generate, load_result, resume, save_result
from playground.engine.resuming import compile_continued, compile_resumed
from playground.engine.run import results
from playground.runs.saved import read_result
from tests.engine.runs import GREEDY, CancelAfter, names, quick, strict_json
from tests.engine.test_runs import PIECES, RUNS
from tests.release.conftest import RELEASE, assert_holds, recorded
from tests.release.seeded import PRESETS, table_model
from tests.steering.test_python_rules import assert_nudged, no_e, nudging
from tests.support.table_model import BYTES, CHATML, CHATML_TOKENS, END, TableModel, noise, writes

WORDS = [" red", " blue", " cat", " car", " sky", "dish", ".", " END"]
OPTIONS = {"options": ["a b", "a ab", "ba"]}
ENTRIES = st.fixed_dictionaries(
    {"max_tokens": st.integers(0, 5), "feed": st.sampled_from(["", "", " a", "b ", "é: "])},
    optional={"stop": st.sampled_from(["a", "b", "b a"]), "token_healing": st.booleans()},
).flatmap(
    lambda entry: st.sampled_from(
        [{}, {}, {"select": OPTIONS}, {"select": OPTIONS | {"end": END}}, {"regex": "[ab]{1,3} "}, {"bans": ["a"]}]
    ).map(lambda rules: entry | rules)
)


def writer(*texts):
    return TableModel(WORDS + BYTES, writes(*texts))


def written(model, prompt=">", **keys):
    return generate(model, prompt=prompt, sampling=GREEDY, seed=0, **keys)


def record(run):
    data = strict_json(run)
    for side in (data["guided"], data["unguided"]) if "guided" in data else (data,):
        del side["usage"]
    return data


def crossed(model, preset):
    """The run, and the steps that a rewind or a lookahead reached across."""
    sides, reached, lengths = {}, set(), {}
    for event in playground.stream(model, preset, compare=True):
        if event.type == "step":
            lengths[event.side] = event.position + 1
        elif event.type == "rewind" and event.rule not in ("eos", "stop", "length", "complete"):
            reach = preset.lookahead.tokens if preset.ban_strategy == "lookahead" else 0
            reached.update(range(event.position + 1 - reach, lengths[event.side] + 1 + reach))
        elif event.type == "done":
            sides[event.side] = event.result
    return playground.Comparison(**sides), reached


def assert_resumes_anywhere(model, preset):
    both, reached = crossed(model, preset)
    saved = read_result(strict_json(both))
    expected = record(both)
    assert record(saved) == expected
    guided = replace(both.guided, usage=None)
    places = [(step.source, step.entry) for step in both.guided.steps]
    reached |= {at for at in range(1, len(places)) if places[at][0] == "selected" and places[at - 1] == places[at]}
    for at in {*range(len(both.guided.steps) + 1)} - reached:
        assert replace(resume(model, both.guided, at=at), usage=None) == guided, at
        assert record(resume(model, saved, at=at)) == expected, at


@pytest.mark.parametrize("name", PRESETS)
@quick(3)
@given(st.integers(0, 999), st.sampled_from([" the sky is", " the sky ", ""]))
def test_resuming_gives_the_rest_of_a_run_under_any_rule(name, seed, prompt):
    keys = {"prompt": prompt, "seed": seed, "max_tokens": 8, "trace_top_k": 2} | PRESETS[name]
    assert_resumes_anywhere(table_model(name), Preset(**keys))


@pytest.mark.parametrize("keys", RUNS.values(), ids=RUNS)
@pytest.mark.parametrize("prefill_ids", [[], [2]])
def test_resuming_gives_the_rest_of_a_run_after_any_prompt(keys, prefill_ids):
    model = TableModel(PIECES, chat_template=CHATML, specials=CHATML_TOKENS)
    assert_resumes_anywhere(model, Preset(**keys, prefill_ids=prefill_ids, seed=1, max_tokens=10, trace_top_k=2))


@quick(50)
@given(st.lists(ENTRIES, min_size=1, max_size=4), st.integers(0, 999), st.sampled_from(["a", "a "]))
def test_resuming_gives_the_rest_of_a_script(entries, seed, prompt):
    model = TableModel([" a", " b", "ab", " ab", "a ", ": ", *"ab :", b"\xc3", b"\xa9"], noise(seed, spread=1))
    script = [entry | {"name": f"n{index}"} for index, entry in enumerate(entries)]
    assert_resumes_anywhere(model, Preset(prompt=prompt, seed=seed, script=script, trace_top_k=1))


@pytest.mark.parametrize("name", ["plain", "penalties", "schema", "tools", "thought", "negative"])
def test_a_presets_limit_counts_new_tokens_and_adds_up_to_one_run(name):
    model, preset = table_model(name), Preset(**PRESETS[name] | {"prompt": " the", "seed": 7, "max_tokens": 5})
    parts = compare(model, preset, max_tokens=2)
    parts = resume(model, resume(model, parts, preset.replace(max_tokens=2)), max_tokens=1)
    assert record(parts) == record(compare(model, preset))


def test_the_entry_that_is_cut_gets_the_new_tokens():
    model, script = table_model(), [{"max_tokens": 2}, {"feed": " is"}]
    first = generate(model, script=script, seed=1, max_tokens=3)
    longer = resume(model, first, at=1, max_tokens=4)
    assert longer.steps == generate(model, script=[{"max_tokens": 5}, script[1]], seed=1, max_tokens=3).steps


def test_new_rules_apply_from_here_on_and_the_kept_text_stands():
    model = writer("> red. red. sky", "> red. blue. sky")
    first = written(model, max_tokens=1, bans=["cat"], biases=[{"text": "red", "bias": 0.1}])
    rest = resume(model, first, Preset(bans=["red"], biases=[{"text": "car", "bias": 0}], sampling=GREEDY))
    assert (rest.text, rest.steps[0], rest.prompt_text, rest.seed) == (" red. blue. sky", first.steps[0], ">", 0)
    assert [(each.until, each.preset) for each in rest.earlier] == [(1, first.preset)]
    assert "biases[0]" in names(rest.steps[0])  # the earlier preset's, which the new one's must not get credit for
    assert [(each.about, each.steps_moved > 0) for each in rest.effects.rules] == [("car +0", False), ("red", True)]
    assert record(resume(model, read_result(strict_json(rest)), at=1)) == record(rest)


def test_a_ban_that_was_waiting_at_the_cut_still_holds():
    model = writer("> reddish sky", "> red car", "> reddish.")
    rest = resume(model, written(model, bans=["red"]), at=1, biases=[{"text": " car", "exact": True, "bias": 9}])
    assert rest.text.startswith(" reddish")


@pytest.mark.parametrize("keys", [{}, {"ban_strategy": "lookahead"}, {"conditioning": "exact"}])
@pytest.mark.parametrize("ban", ["red", {"regex": r"\bred\b"}])
def test_a_run_that_is_resumed_inside_a_word_never_ends_on_a_banned_one(keys, ban):
    model = TableModel(WORDS + BYTES, writes("> sky reddish sky", rest=-1e3))
    first = generate(model, prompt=">", seed=0, bans=[ban], sampling={"temperature": 0.01}, **keys)
    assert [step.text for step in first.steps[:2]] == [" sky", " red"]
    ended = resume(model, first, at=2, max_tokens=0, seed=1)
    (cancelled,) = results(compile_resumed(model, first, at=2).events(CancelAfter(0))).values()
    stuck = resume(model, first, at=2, regex=" sky red")
    for run, finish in ((ended, "length"), (cancelled, "cancelled"), (stuck, "dead_end")):
        assert (run.text, run.finish_reason, len(run.steps)) == (" sky", finish, 1)
        assert "bans[0]: the kept steps ended in a word" in run.warnings[0]
        assert record(read_result(strict_json(run))) == record(run)
    assert resume(model, first, at=2, max_tokens=0, bans=[]).text == " sky red"


@pytest.mark.parametrize("keys", [{"script": [{"feed": "."}]}, {"select": {"options": ["cat", "car"]}}])
def test_a_new_script_cannot_begin_after_a_banned_word_that_was_part_of_a_longer_one(keys):
    model = writer("> reddish sky")
    first = written(model, bans=["red"])
    with pytest.raises(PlaygroundError, match=r"^bans\[0\]: the text up to step 1 ends in a word that it bans"):
        resume(model, first, at=1, **keys)
    assert resume(model, first, at=2, **keys).text.startswith(" reddish")


def test_a_select_that_is_resumed_and_cancelled_leaves_no_banned_start_of_an_option():
    model = writer("x reddish")
    first = written(model, "x", select={"options": ["reddish", "blue"]}, bans=["red"])
    (cancelled,) = results(compile_resumed(model, first, at=1).events(CancelAfter(0))).values()
    assert (first.steps[0].text, cancelled.text, cancelled.finish_reason) == (" red", "", "cancelled")


@pytest.mark.parametrize("method", ["exact", "particles"])
@pytest.mark.parametrize("script", [[], [{"max_tokens": 3, "stop": "c"}, {"feed": "b", "max_tokens": 3}]])
def test_resuming_gives_the_rest_of_a_conditioned_run(method, script):
    model = TableModel("abc", noise(spread=1))
    for seed in range(3):
        keys = {"conditioning": method, "particles": 3, "bans": [{"regex": "aa|bc"}], "script": script}
        assert_resumes_anywhere(model, Preset(prompt="a", seed=seed, max_tokens=5, trace_top_k=1, **keys))


def test_a_conditioned_run_that_cannot_be_repeated_says_why():
    model, other = TableModel("abc", noise(spread=1), ends=()), TableModel("abc", noise(1, spread=1), ends=())
    first = generate(model, prompt="a", seed=0, max_tokens=8, conditioning="exact", bans=[{"regex": "aa"}])
    longer = resume(model, first, max_tokens=2)
    assert ([search.position for search in longer.searches], longer.warnings) == ([0, 8], [])
    assert record(resume(model, longer, at=9)) == record(longer)
    for run, reason in [
        (resume(model, first, at=2, max_tokens=3), "another length"),
        (resume(model, longer, at=2), "another length"),
        (resume(other, first, at=7), "numbers have changed"),
    ]:
        assert run.text[:2] == first.text[:2] and reason in run.warnings[0]
    assert resume(model, first, at=2, seed=1).warnings == []


def test_a_new_seed_gives_another_take_and_another_prompt_a_warning():
    model = table_model()
    first = generate(model, prompt=" the", seed=1, max_tokens=6)
    other = resume(model, first, at=2, seed=2, prompt=" cat")
    rest = generate(model, prompt=" the", seed=2, max_tokens=4, prefill_ids=first.token_ids[:2])
    assert (other.steps, other.seed) == (first.steps[:2] + rest.steps, 2)
    assert other.warnings == ["prompt: not used, as a resumed run keeps its own prompt."]


def test_a_new_constraint_takes_the_text_as_its_beginning_or_starts_after_it():
    model = writer("> red sky", "> red car")
    first = written(model, max_tokens=1)
    assert resume(model, first, regex=" red (car|cat)", max_tokens=9).text == " red car"
    after = resume(model, first, regex=" sky[0-9]{2}", max_tokens=9)
    assert (after.text[:8], after.finish_reason) == (" red sky", "complete")
    assert after.warnings == ["regex: the text before step 1 does not fit it, so it starts there."]
    assert record(resume(model, after, at=3)) == record(after)


def test_a_new_script_or_select_begins_after_the_kept_steps():
    model = writer("> red. blue cat sky")
    script = [{"feed": ".", "name": "hue", "select": {"options": ["red", "blue"]}}]
    picked = resume(model, written(model, max_tokens=1), Preset(script=script))
    again = resume(model, picked, Preset(select={"options": ["cat", "car"]}))
    free = resume(model, again, Preset(sampling=GREEDY))
    assert (free.text, free.captures) == (" red. blue cat sky", {"hue": "blue"})
    assert [each.chosen for each in free.selections] == ["blue", "cat"]
    for run, first in ((picked, 1), (again, 3), (free, 4)):
        for at in range(first, len(run.steps) + 1):
            assert record(resume(model, run, at=at)) == record(run)


def test_a_run_that_has_ended_goes_on_only_under_rules_that_let_it():
    model = writer("> red")
    ended = written(model)
    assert resume(model, ended).steps == resume(model, ended, max_tokens=5).steps == ended.steps
    assert len(resume(model, ended, ignore_eos=True, max_tokens=5).steps) == 6
    stopped = written(writer("> red. sky"), stop=".")
    assert resume(model, stopped, max_tokens=5).text == " red"
    assert resume(writer("> red. sky"), stopped, stop=[]).text == " red. sky"


def test_a_branch_is_the_run_that_begins_with_that_token():
    model, keys = table_model(), {"prompt": " the", "seed": 3, "biases": [{"text": "sky", "bias": "-inf"}]}
    both = compare(model, max_tokens=8, **keys)
    branched = resume(model, both, at=3, token=model.id(" sky"))
    start = [*both.guided.token_ids[:3], model.id(" sky")]
    assert branched.guided.steps[4:] == generate(model, max_tokens=4, prefill_ids=start, **keys).steps
    step = branched.guided.steps[3]
    assert (step.chosen, step.text, step.changed_by, names(step)) == (True, " sky", None, ["model", "biases[0]"])
    assert step.logprob == pytest.approx(model.logprobs(both.guided.prompt_ids + start[:3])[start[3]])
    assert (branched.guided.steps[:3], branched.unguided) == (both.guided.steps[:3], both.unguided)
    assert read_result(strict_json(branched)).guided.steps == branched.guided.steps
    assert resume(model, both, at=3, token=0, side="unguided").guided == both.guided


def test_a_ban_does_not_take_back_the_token_that_was_chosen():
    model = writer("> sky", "> red car", "> red cat")
    for strategy in ("rewind", "lookahead", "mask"):
        first = written(model, bans=["red car"], ban_strategy=strategy)
        assert resume(model, first, at=0, token=model.id(" red")).text == " red cat"


def test_a_branch_in_an_option_chooses_among_those_that_go_on_from_it():
    model = writer("x red cat", "x blue sky", "x blue car")
    first = written(model, "x", select={"options": ["red cat", "blue car", "blue sky"]})
    other = resume(model, first, at=0, token=model.id(" blue"))
    assert (other.text, [step.chosen for step in other.steps]) == (" blue sky", [True, False])
    assert [option.status for option in other.selections[0].options] == ["pruned", "scored", "scored"]


def test_a_python_rule_must_be_given_again_and_stays_right_in_a_branch():
    model = TableModel([" a", " b", " e"], noise(spread=1))
    first = generate(model, prompt=" a", seed=1, max_tokens=8, ignore_eos=True, bans=["a b"], rules=[nudging])
    with pytest.raises(PlaygroundError, match=r"rules: .*rules\[0\]\.nudging"):
        resume(model, first, at=2)
    assert_nudged(resume(model, first, at=2, token=model.id(" e"), rules=[nudging]), model)
    assert resume(model, first, at=2, rules=[]).rules == []
    assert "e" not in "".join(step.text for step in resume(model, first, at=2, rules=[no_e]).steps[2:])


def test_the_events_give_the_new_steps_and_all_the_text():
    model = writer("> red. sky")
    events = list(compile_resumed(model, written(model), at=2).events())
    assert [event.position for event in events if event.type == "step"] == [2, 3]
    assert "".join(event.text for event in events if event.type == "text") == " red. sky"


def test_kept_steps_cost_no_model_work():
    model = table_model()
    assert (
        resume(
            model, generate(model, prompt=" the", max_tokens=9, ignore_eos=True), max_tokens=1
        ).usage.evaluated_tokens
        == 1
    )


def test_a_baseline_keeps_its_own_rules():
    model, keys = table_model(), {"prompt": " the", "seed": 7, "max_tokens": 3}
    both = resume(model, compare(model, baseline=Preset(**keys, bans=["cat"]), **keys), bans=["red"], max_tokens=5)
    assert both.unguided.steps == generate(model, **keys | {"max_tokens": 8}, bans=["cat"]).steps


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": 9}, "at: this run has 4 steps"),
        ({"at": -1}, "at: "),
        ({"at": 1, "token": " red"}, "token: it is not a token id"),
        ({"at": 1, "token": 9999}, "token: id 9999 is outside"),
        ({"at": 0, "token": 0}, "at: step 0 is text that the script feeds"),
        ({"side": "unguided"}, "side: "),
        ({"side": ["guided"]}, "side: "),
        ({"preset": "no-red"}, "preset: it is not a Preset"),
    ],
)
def test_a_place_that_the_run_does_not_have_is_refused(arguments, message):
    model = writer("> red. sky")
    with pytest.raises(PlaygroundError, match=message):
        resume(model, written(model, script=[{"feed": " red"}]), **arguments)


@pytest.mark.parametrize("name", ["run.json", "page-run.json", "script-run.json"])
def test_a_released_run_loads_whole(name, tmp_path):
    saved, loaded = recorded(name), load_result(RELEASE / name)
    for side in (saved["guided"], saved["unguided"]) if "guided" in saved else (saved,):
        side["seed"] = int(side["seed"])  # the page writes a large one as text
        side["preset"] |= {"seed": side["seed"]} if "seed" in side["preset"] else {}
    assert_holds(loaded.to_dict(), saved)
    save_result(loaded, tmp_path / "again.json")
    assert load_result(tmp_path / "again.json").to_dict() == loaded.to_dict()


def test_a_released_script_resumes_at_every_step():
    saved = recorded("script-run.json")
    # The release gave a word of several tokens one of these shapes, and so moved other text that began as it did.
    for rule in saved["preset"]["script"][2]["biases"]:
        rule["shape"] = "flat" if float(rule["bias"]) > 0 else "ramp"
    as_stored, shaped = load_result(RELEASE / "script-run.json"), read_result(saved)
    del saved["usage"], saved["environment"]
    for at in range(len(saved["steps"]) + 1):
        assert resume(table_model(), as_stored, at=at).token_ids == as_stored.token_ids
        assert_holds(resume(table_model(), shaped, at=at).to_dict(), saved)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: json.dumps(run)[:-9], "not JSON, or is cut short"),
        (lambda run: json.dumps(run["preset"]), "not a saved run"),
        (lambda run: json.dumps(run | {"version": 2}), "format 2"),
        (lambda run: json.dumps(run | {"steps": [{}]}), r"damaged. steps\[0\].token"),
        (lambda run: json.dumps(run | {"steps": [run["steps"][0] | {"entry": 10**30}]}), "steps: .*out of range"),
        (lambda run: json.dumps(run | {"steps": [run["steps"][0] | {"seen": float("nan")}]}), "NaN"),
        (lambda run: json.dumps(run | {"prompt_text": "\ud800"}), "half of a character"),
        (lambda run: json.dumps(run | {"preset": {"bnas": []}}), "Did you mean 'bans'"),
    ],
)
def test_a_file_that_is_no_run_is_refused_by_name(damage, message, tmp_path):
    (tmp_path / "run.json").write_text(damage(recorded("script-run.json")), encoding="utf-16")
    with pytest.raises(PlaygroundError, match=f"run.json: .*{message}"):
        load_result(tmp_path / "run.json")


@pytest.mark.parametrize(
    ("keys", "at", "token", "rule"),
    [
        ({"json_schema": {"type": "array"}}, 0, " red", "json_schema"),
        ({"json_schema": {"type": "array"}}, 1, END, "json_schema"),
        ({"bans": ["cat", "red car"]}, 1, " car", r"bans\[1\]"),
        ({"bans": [{"regex": "d c"}], "ban_strategy": "lookahead"}, 1, " car", r"bans\[0\]"),
        ({"bans": ["car"], "ban_strategy": "mask"}, 1, " car", r"bans\[0\]"),
        ({"script": [{"bans": ["car"]}]}, 1, " car", r"script\[0\].bans\[0\]"),
        ({"select": {"options": ["red sky", "car"]}, "bans": ["car"]}, 0, " car", r"bans\[0\]"),
        ({"select": {"options": ["red sky", "car"]}}, 0, " cat", "select"),
        ({"prompt": "x "}, 0, ".", "token_healing"),
    ],
)
def test_a_branch_that_a_rule_forbids_is_refused_with_its_name(keys, at, token, rule):
    model = writer("x red sky", "x[]")
    run = compile_resumed(model, written(model, **{"prompt": "x"} | keys), at=at, token=model.id(token))
    with pytest.raises(PlaygroundError, match=f"^{rule}: "):
        next(run.events())


def test_a_branch_may_take_a_token_that_a_soft_ban_only_penalises():
    model = writer("> red sky", "> red car.")
    first = written(model, bans=[{"text": "car", "penalty": 50}])
    assert resume(model, first, at=1, token=model.id(" car")).text == " red car."


@pytest.mark.parametrize(
    ("stop", "token", "text", "finish"),
    [("END", " END", " red ", "stop"), ("ed c", " car", " r", "stop"), ("END", END, " red", "eos")],
)
def test_a_branch_to_a_stop_string_or_an_end_token_ends_the_run(stop, token, text, finish):
    model = writer("> red sky", "> red END sky", "> red car sky")
    events = list(compile_resumed(model, written(model, stop=stop), at=1, token=model.id(token)).events())
    assert (events[-1].result.text, events[-1].result.finish_reason) == (text, finish)
    assert "".join(event.text for event in events if event.type == "text") == text


def test_another_models_run_is_refused_and_a_moved_models_is_not():
    first, moved = written(writer("> red sky")), writer("> red sky")
    renamed, reordered = writer(), TableModel(WORDS[::-1] + BYTES)
    renamed.name, moved.name = "other", "/elsewhere/table"
    for model in (renamed, reordered, TableModel("ab"), TableModel(WORDS + BYTES, bos="<s>")):
        with pytest.raises(PlaygroundError, match="model: this run was made with table"):
            resume(model, first, at=1)
        assert model.evaluated == 0
    assert resume(moved, first, at=1).warnings == ["model: the earlier steps were written by table."]


@pytest.mark.parametrize("name", ["script", "pmi", "rewind"])
def test_a_resume_that_is_cancelled_keeps_its_steps_and_can_be_resumed(name):
    model = table_model()
    both = compare(model, prompt=" the sky is", seed=7, max_tokens=6, trace_top_k=1, **PRESETS[name])
    for at in range(len(both.guided.steps) + 1):
        for looks in range(3):
            run = compile_resumed(model, both, at=at, keys={"seed": 2})
            stopped = read_result(strict_json(run.outcome(results(run.events(CancelAfter(looks))))))
            assert stopped.guided.token_ids[:at] == both.guided.token_ids[:at]
            assert stopped.unguided.token_ids[:at] == both.unguided.token_ids[:at]
            if name == "pmi":
                assert resume(model, stopped).guided.text == both.guided.text


def test_an_unguided_side_that_goes_on_alone_still_does_not_outrun_the_guided_one():
    model = table_model()
    both = compare(model, prompt=" the sky is", seed=7, **PRESETS["script"])
    assert record(resume(model, both, at=1, side="unguided")) == record(both)


def test_captures_and_calls_stay_with_their_steps_under_any_later_rules():
    model = writer("> cat sky")
    first = written(model, script=[{"name": "a", "max_tokens": 2}])
    second = resume(model, first, script=[{"feed": ".", "name": "b", "max_tokens": 0}])
    assert [resume(model, second, at=at).captures.get("a") for at in (0, 1, 2, 3)] == [
        None,
        None,
        " cat sky",
        " cat sky",
    ]
    model = table_model()
    called = generate(model, seed=1, prompt_format="chat", tools={"functions": [{"name": "f"}]})
    later = resume(model, called, tools=None, max_tokens=2)
    assert resume(model, later, at=len(later.steps) - 1).tool_calls == called.tool_calls != []
    assert resume(model, later, at=11).tool_calls == []


@pytest.mark.parametrize("how", [{"token": 0}, {"select": {"options": ["sky"]}}])
def test_nothing_is_written_past_a_stop_string_that_still_holds(how):
    model = writer("> cat END sky")
    with pytest.raises(PlaygroundError, match=r"^stop: "):
        resume(model, written(model, stop=" END"), **how)


def test_a_new_python_rule_alone_draws_the_end_token_again():
    model = writer("> cat")
    assert resume(model, written(model, max_tokens=3), rules=[no_e]).finish_reason == "length"


def test_a_new_ban_gets_no_credit_for_the_options_that_an_earlier_one_hit():
    model = writer("x cat")
    first = written(model, "x", select={"options": ["cat", "red"]}, bans=["red"])
    later = resume(model, first, select=None, bans=["zebra", "red"], max_tokens=1)
    assert [(each.about, each.options_hit) for each in later.effects.rules] == [("zebra", 0), ("red", 1)]


def test_new_rules_on_a_run_at_its_limit_say_that_they_wrote_nothing():
    model = TableModel(PIECES, noise(seed=1))
    first = generate(model, prompt="a", seed=1, max_tokens=3, ignore_eos=True)
    assert any("wrote nothing" in warning for warning in resume(model, first, rules=[no_e]).warnings)
    assert not resume(model, first, rules=[no_e], max_tokens=1).warnings


def test_arguments_in_the_wrong_place_are_named(tmp_path):
    model = TableModel(PIECES, noise(seed=1))
    first = generate(model, prompt="a", max_tokens=3, rules=None)
    with pytest.raises(PlaygroundError, match="at=2"):
        resume(model, first, 2)
    with pytest.raises(PlaygroundError, match="Give the run first"):
        save_result(tmp_path / "run.json", first)


@pytest.mark.parametrize(
    "keys",
    [
        {"json_schema": {"enum": ["a"]}},
        {"regex": " red"},
        {"select": {"options": ["red", "cat"]}},
        {"script": [{"max_tokens": 1}, {"feed": " cat", "regex": " sky"}]},
    ],
)
def test_a_finished_reply_says_so_and_goes_on_only_without_its_constraint(keys):
    model, other = (TableModel([*WORDS, *BYTES], noise(seed=1)) for _ in range(2))
    other.name = "other"
    data = {"prompt": " red", "seed": 1, "ignore_eos": True, **keys}
    first = generate(model, **data)
    again = resume(model, first, max_tokens=5)
    assert again.text == first.text
    assert ["is finished" in warning for warning in again.warnings] == [True]
    for writer in (model, other):
        with pytest.raises(PlaygroundError, match="The reply is finished"):
            compile_continued(writer, data, [], first)
    freed = results(compile_continued(model, {"max_tokens": 2, "ignore_eos": True}, [], first).events())["guided"]
    assert len(freed.steps) == len(first.steps) + 2
    assert not any("is finished" in warning for warning in freed.warnings)
