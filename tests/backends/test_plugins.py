"""A plug-in's own options, from Python, the command line and the server."""

from pathlib import Path
from typing import Literal

import pytest

from backends import PlaygroundError, load_model
from playground.cli import main
from playground.serving.models import Models
from tests.support.letters_backend import Letters


def tuned(name, options, *, step: int = 1, heat: float | None = None, case: Literal["up", "down"] = "up", fast=False):
    model = Letters(name, options)
    model.environment = {"given": repr((step, heat, case, fast))}
    return model


def filed(name, options, weights: "Path"):
    model = Letters(name, options)
    model.weights = weights
    return model


def lacking(name, options):
    model = Letters(name, options)
    del model.context_size
    return model


def forgetful(name, options):
    Letters(name, options)


def nameless(name):
    return Letters(name, None)


@pytest.fixture(autouse=True, scope="module")
def plugins(install_plugin):
    for name in ("tuned", "filed", "lacking", "forgetful", "nameless"):
        install_plugin(name, f"{__name__}:{name}")


def test_own_options_arrive_beside_the_common_ones_as_their_declared_types():
    model = load_model("tuned:1", context_size=9, step=3, heat="0.5", case="down", fast="TRUE")
    assert (model.context_size, model.environment["given"]) == (9, "(3, 0.5, 'down', True)")
    assert load_model("tuned:1", heat=None).environment["given"] == "(1, None, 'up', False)"
    assert load_model("filed:1", weights="a/b").weights == Path("a/b")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tuned:1", {"stpe": 2}, "^stpe: no such model option. Try step"),
        ("tuned:1", {"step": "many"}, "^step: expected a whole number"),
        ("tuned:1", {"step": True}, "^step: expected a whole number"),
        ("tuned:1", {"step": None}, "^step: expected a whole number"),
        ("tuned:1", {"fast": "perhaps"}, "^fast: expected true or false"),
        ("tuned:1", {"case": "left"}, "^case: expected one of up, down"),
        ("some/model", {"step": 2}, "^step: no such model option"),
        ("filed:1", {}, "^weights: the filed backend needs this option"),
        ("tuned:x", {}, r"tuned backend failed to load tuned:x \(ValueError: invalid literal"),
        ("lacking:1", {}, "is faulty: it lacks context_size"),
        ("forgetful:1", {}, "its entry point returned None"),
        ("nameless:1", {}, "must take a name and a LoadOptions"),
    ],
)
def test_a_bad_option_or_entry_point_is_named(name, options, message):
    with pytest.raises(PlaygroundError, match=message):
        load_model(name, **options)


def test_a_flag_goes_to_the_plugins_that_declare_it(capsys):
    command = ["generate", "--model", "tuned:1", "--baseline-model", "filed:2", "--set", "max_tokens=1", "--json"]
    assert main([*command, "--backend-option", "step=4", "--backend-option", "weights=a=b"]) == 0
    assert "(4, None, 'up', False)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("option", "message"), [("step", "KEY=VALUE"), ("stpe=4", "Try step, heat"), ("threads=2", "Use --threads")]
)
def test_a_flag_that_no_plugin_declares_is_refused(capsys, option, message):
    assert main(["tokens", "a", "--model", "tuned:1", "--backend-option", option]) == 2
    assert message in capsys.readouterr().err


def test_a_server_gives_each_model_its_own_options():
    models = Models(["tuned:1", "filed:2"], {"step": "4", "weights": "w"})
    assert models._load("tuned:1", lambda: None).environment["given"].startswith("(4,")
    assert models._load("filed:2", lambda: None).weights == Path("w")
