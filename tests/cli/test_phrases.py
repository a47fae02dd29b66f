import json
import os
import signal
from itertools import count

import pytest

import playground
from playground.cli import commands, main
from playground.serving.history import History, Write
from tests.experiments.pet_phrases.planted import PLAIN, PLANTED, PROMPTS, planted_model


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOGIT_PLAYGROUND_DATA", str(tmp_path))
    (tmp_path / "plain.yaml").write_text("prompt: Mine\nbans: [red]\nsampling: {temperature: 1}")
    (tmp_path / "prompts.txt").write_text("\r\n".join(PROMPTS), encoding="utf-16")

    def call(*arguments, status=0, model=None):
        monkeypatch.setattr(commands, "load_model", lambda name: model or pytest.fail("no model is needed"))
        assert main(["phrases", "plain.yaml", "--set", "max_tokens=16", *arguments]) == status
        return capsys.readouterr()

    return call


def test_the_phrases_are_listed_tried_on_the_held_back_prompts_and_written_as_bans(run):
    model, preset = planted_model(), PLAIN.replace(bans=["red"])
    flags = ["--prompts", "prompts.txt", "--try", "--penalty", "2", "--out", "plain.yaml"]
    out, _ = run(*flags, "--json", model=model)
    found = playground.find_phrases(model, preset, prompts=PROMPTS)
    tried = playground.try_bans(model, found.phrases, preset, penalty=2, prompts=PROMPTS[3::4])
    assert json.loads(out) == found.to_dict() | {"trial": tried.to_dict()}
    written = playground.load_preset("plain.yaml")
    assert written.prompt == "Mine"
    assert {ban.text: ban.penalty for ban in written.bans} == {"red": None} | dict.fromkeys(PLANTED, 2)


def test_chosen_phrases_are_tried_without_a_search(run):
    out, _ = run("--ban", "gossamer", "--prompts", "prompts.txt", "--set", "max_tokens=6", model=planted_model())
    assert out.split("\n")[1].split()[::2][:2] == ["gossamer", "0"]
    assert "In 32 fresh texts" in out


def test_ctrl_c_prints_and_writes_what_was_found(run):
    steps = count()
    model = planted_model(on_step=lambda: next(steps) == 240 and os.kill(os.getpid(), signal.SIGINT))
    out, err = run("--try", "--out", "out.yaml", status=130, model=model)
    assert "[velvet hush of dusk]" in out
    assert "16 texts of the 64 planned" in err
    assert "Fluency" not in out
    assert "velvet hush of dusk" in [ban.text for ban in playground.load_preset("out.yaml").bans]


def test_the_history_is_searched_without_a_model_and_its_text_stays_text(run):
    assert "no finished run" in run("--history", status=2).err
    for number, start in enumerate(["It was the end", "We are all here", "They had no time"]):
        result = {"answer": f"{start}. \x1b[2J Gossamer.", "prompt_text": str(number)}
        done = json.dumps({"type": "done", "side": "guided", "result": result})
        key, lines = f"{number:016}", ['{"type": "step"}\n', f"{done}\n"]
        History().write(Write(id=key, owner=key, kind="run", time=number, heading={"model": "mine"}, lines=lines))
    assert "\\x1b[2J [Gossamer]" in run("--history").out
    assert "It has runs of mine." in run("--history", "--model", "other", status=2).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--penalty", "0"], "penalty"),
        (["--ban", "a", "--history"], "there is no search"),
        (["--texts", "missing.txt"], "cannot read"),
    ],
)
def test_mistakes_are_named_before_the_model_loads(run, flags, message):
    assert message in run(*flags, status=2).err
