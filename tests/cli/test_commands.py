import json
import socket

import pytest

import playground
from playground.cli import commands, main
from playground.experiments.template import read_change
from playground.formats.importing import read_preset
from tests.support.table_model import BYTES, TableModel, noise, writes


@pytest.fixture
def model(monkeypatch):
    model = TableModel([" red", " blue", " sky", *BYTES], writes("A red sky.", "A blue sky.", "B\x1b[2J"))
    model.options = []
    monkeypatch.setattr(commands, "load_model", lambda name, **options: model.options.append(options) or model)
    return model


@pytest.fixture
def run(model, capsys):
    def call(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        return capsys.readouterr()

    return call


GREEDY = ["--prompt", "A", "--set", "sampling.temperature=0", "--set", "seed=1"]


def test_generate_prints_only_the_text_on_standard_output(run, model):
    out, err = run("generate", *GREEDY, "--set", "bans=[red, zebra]", "--context-size", 99)
    assert out == " blue sky.\n"
    assert 'ban "zebra" did nothing' in err
    assert model.options == [{"context_size": 99}]


def test_a_switch_among_the_models_options_can_be_turned_off(run, model):
    run("tokens", "a", "--no-onednn")
    assert model.options == [{"onednn": False}]


def test_a_model_that_fails_on_the_way_still_prints_what_it_wrote(run, model):
    table = model.table

    def failing(model, tokens):
        if len(tokens) > 2:
            raise playground.PlaygroundError("model: it is gone.")
        return table(model, tokens)

    model.table = failing
    out, err = run("generate", *GREEDY, "--json", status=2)
    assert (json.loads(out)["text"], err) == (" red sky", "error: model: it is gone.\n")


def test_compare_marks_the_divergence_and_the_rewinds_and_step_prints_its_table(run):
    out, _ = run("generate", *GREEDY, "--set", "bans=[red]", "--compare", "--step", 0)
    assert "unguided: ▸ red sky.\n" in out
    assert 'guided:   [- red sky-](ban "red")' in out
    assert 'Step 0. The model preferred "red"' in out
    red = next(line for line in out.splitlines() if line.strip().startswith("0 "))
    assert red.split()[3:] == ["-0.250", red.split()[4], "ruled", "out", "ruled", "out"]


def test_json_is_the_result_of_the_stacked_presets(run, model, tmp_path):
    (tmp_path / "a.yaml").write_text("prompt: A\nbans: [red]\nmax_tokens: 9\nseed: 4")
    (tmp_path / "b.yaml").write_text("bans: [No]\nmax_tokens: 3")
    out, _ = run("generate", tmp_path / "a.yaml", "--json", tmp_path / "b.yaml", "--set", "regex=[a-z .]+")
    preset = playground.Preset(prompt="A", bans=["red", "No"], max_tokens=3, seed=4, regex="[a-z .]+")
    assert json.loads(out) | {"usage": 0} == playground.generate(model, preset).to_dict() | {"usage": 0}


def test_text_cannot_give_the_terminal_orders(run):
    assert run("generate", *GREEDY, "--prompt", "B").out == "\\x1b[2J\n"


def test_tokens_lists_ids_and_bytes(run, model):
    assert json.loads(run("tokens", " redé", "--json").out) == [
        {"id": model.id(piece), "text": text}
        for piece, text in [(" red", " red"), (b"\xc3", "\\xc3"), (b"\xa9", "\\xa9")]
    ]


def test_derive_prints_a_preset(run, model):
    model.table = noise()
    preset = read_preset(run("derive", " red", "--like", "a", "b", "--unlike", "c").out).preset
    assert preset.biases == [playground.derive(model, " red", ["a", "b"], ["c"]).rule]


def test_convert_goes_between_formats_with_notes_on_standard_error(run, model, tmp_path):
    (tmp_path / "theirs.json").write_text('{"n_predict": 5, "mirostat": 2, "logit_bias": [[" red", -2]]}')
    out, err = run("convert", tmp_path / "theirs.json")
    assert (read_preset(out).preset.max_tokens, "mirostat" in err) == (5, True)
    link = run("convert", tmp_path / "theirs.json", "--to", "link").out.strip()
    assert run("convert", link).out == out
    request, marks = run("convert", link, "--to", "openai", "--model", "any")
    assert (json.loads(request)["logit_bias"], 'bias "red" −2' in marks) == ({str(model.id(" red")): -2}, True)
    assert marks.startswith("To keep everything, run this preset as a model")
    program = run("convert", link, "--to", "python", "--model", "mine.gguf", "--context-size", 512).out
    assert "load_model('mine.gguf', context_size=512)" in program


def test_convert_tells_of_a_guess_at_a_line_and_takes_the_answer(run, tmp_path):
    (tmp_path / "list.txt").write_text("lantern, lamp")
    out, err = run("convert", tmp_path / "list.txt")
    assert (len(read_preset(out).preset.bans), "--split" in err) == (1, True)
    out, err = run("convert", tmp_path / "list.txt", "--split")
    assert (len(read_preset(out).preset.bans), "--split" in err) == (2, False)
    assert "one phrase or several" in run("evaluate", tmp_path / "list.txt", *GREEDY, "--seeds", 1).err


def test_a_guessed_encoding_is_named_on_standard_error_and_can_be_overridden(run, tmp_path):
    (tmp_path / "list.txt").write_bytes("привет\n".encode("cp1251"))
    out, err = run("convert", tmp_path / "list.txt")
    assert ("привет" in out, "Windows-1251" in err) == (True, True)
    assert "Windows-1251" in run("generate", tmp_path / "list.txt", *GREEDY).err
    out, err = run("convert", tmp_path / "list.txt", "--encoding", "cp1252")
    assert ("ïðèâåò" in out, "Windows" in err) == (True, False)

    (tmp_path / "rows.csv").write_bytes("q,right\nA,привет\n".encode("cp1251"))
    arguments = ["evaluate", "--prompt", "{{q}}", "--data", tmp_path / "rows.csv", "--label", "right"]
    assert "warning: rows.csv is not Unicode" in run(*arguments).err
    assert "ïðèâåò" in run(*arguments, "--encoding", "cp1252").out


def test_evaluate_gives_a_summary_for_each_value_in_order(run, tmp_path):
    (tmp_path / "rows.csv").write_text('q,options,right\nA,"[""red"", ""blue""]",red\nA,,red\n')
    (tmp_path / "preset.yaml").write_text('select: {options: "{{options}}"}\nbiases: [{text: blue, bias: 0}]')
    arguments = [tmp_path / "preset.yaml", "--prompt", "{{q}}", "--data", tmp_path / "rows.csv", "--label", "right"]
    out, err = run("evaluate", *arguments, "--sweep", "biases.0.bias=9,-inf,0.5", "--json", "--csv", tmp_path / "o.csv")
    accuracies = [(each["value"], each["accuracy"]) for each in json.loads(out)["summary"]]
    assert accuracies == [(9, 0), ("-inf", 0.5), (0.5, 0.5)]  # the second row fails, and so is not right
    assert "failed: row 2" in err
    assert len((tmp_path / "o.csv").read_text().splitlines()) == 7
    assert "50.0% (2.7% to 97.3%)" in run("evaluate", *arguments).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", "no-such-preset"], "no file, saved preset or gallery preset"),
        (["generate", "--set", "temperature=1"], "belongs under 'sampling'"),
        (["generate", "--set", "seed"], "KEY=VALUE"),
        (["generate", *GREEDY, "--step", 99], "--step"),
        (["generate", "--chat-template", "missing.jinja"], "missing.jinja"),
        (["generate", "--prompt", "\udcff"], "half of a character"),
        (["evaluate", "--sweep", "seed"], "no values"),
        (["convert", "no-red", "--to", "word"], "not a known format"),
        (["convert", "no-red", "--encoding", "klingon"], "'klingon' is not a known text encoding"),
        (["genrate"], "not a command"),
        (["--auth", "nobody"], "USER:PASSWORD"),
    ],
)
def test_a_users_error_exits_2_with_one_message(run, arguments, message):
    assert message in run(*arguments, status=2).err.splitlines()[-1]


def test_a_port_in_use_is_a_users_error(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in run("--port", taken.getsockname()[1], status=2).err


def test_a_saved_run_answers_what_if_why_not_and_explore(run, model, tmp_path):
    saved = tmp_path / "run.json"
    saved.write_text(run("generate", *GREEDY, "--json").out, encoding="utf-8")
    lines = run("what-if", saved, "--set", "biases=[{ids: [1], bias: 5}]").out.splitlines()
    assert (lines[0], lines[-1]) == (
        'These settings would pick "blue" instead of "red".',
        "The text would first change at step 0.",
    )
    (blue,) = (line for line in run("what-if", saved).out.splitlines() if '" blue"' in line)
    assert blue.endswith("+2.96")  # it is 3 + 1/5 - 1/4 behind

    assert 'outdrawn by "red"' in run("why-not", "blue sky", "--run", saved).out
    answer = json.loads(run("why-not", "red", *GREEDY, "--set", "bans=[red]", "--json").out)
    assert (answer["text"], answer["fails_at"], answer["cause"]) == (" red", 0, "banned")

    tree = playground.explore(model, playground.load_result(saved), at=1)
    assert json.loads(run("explore", "--run", saved, "--at", 1, "--json").out) == tree.to_dict()
    assert 'ruled out by ban "red"' in run("explore", *GREEDY, "--set", "bans=[red]").out
    assert "step: this run has 4 steps" in run("what-if", saved, "--step", -1, status=2).err


@pytest.mark.parametrize(
    ("change", "value"),
    [
        ("history.0.content=[OOC] hi", "[OOC] hi"),
        ("history.0.content=[laughs]", "[laughs]"),
        ('history.0.content="Hi," she said', '"Hi," she said'),
        ('name="a: b"', "a: b"),
        ("description={draft}", "{draft}"),
        ("stop.0=[INST]", "[INST]"),
        ("select.options.1=[A]", "[A]"),
        ("script.0.bans.0=[laughs]", "[laughs]"),
        ("bans.0={text: a}", {"text": "a"}),
        ("stop=[a, b]", ["a", "b"]),
        ("json_schema.properties.text={type: string}", {"type": "string"}),
    ],
)
def test_set_takes_a_value_as_typed_wherever_the_schema_wants_text(change, value):
    assert read_change(change)[1] == value


def test_json_and_yaml_hold_no_control_character_and_keep_their_value(run, tmp_path):
    text = "a\x9b2J\x7f"
    (tmp_path / "p.json").write_text(json.dumps({"prompt": text, "max_tokens": 1}))
    printed = {
        "generate": run("generate", tmp_path / "p.json", "--json").out,
        "tokens": run("tokens", "\x7f", "--json").out,
        **{to: run("convert", tmp_path / "p.json", "--to", to).out for to in ("yaml", "llama-server")},
    }
    assert not {"\x9b", "\x7f"} & set("".join(printed.values()))
    assert json.loads(printed["generate"])["prompt_text"] == json.loads(printed["llama-server"])["prompt"] == text


def test_a_second_model_is_loaded_once_for_its_role_and_for_the_other_side(capsys, monkeypatch):
    loaded = []

    def load(name):
        loaded.append(model := TableModel([" red", " blue"], noise(seed=len(name))))
        model.name = name
        return model

    monkeypatch.setattr(commands, "load_model", load)
    keys = ["--prompt", " red", "--set", "negative_prompts=[{model: small, mode: same}]", "--set", "max_tokens=3"]
    models = ["--model", "large", "--with", "small=tiny", "--baseline-model", "tiny"]
    assert main(["generate", *keys, *models, "--set", "ignore_eos=true", "--step", "0"]) == 0
    out = capsys.readouterr().out
    assert [model.name for model in loaded] == ["large", "tiny"]
    for part in ["unguided, tiny:", "guided, large:", " of 3 steps", "contrast with the small model", "other model"]:
        assert part in out
    assert main(["generate", *keys, "--with", "tiny"]) == 2
    assert "is not ROLE=MODEL" in capsys.readouterr().err
