"""`doctor --check`, whose output goes into bug reports."""

import getpass
import json
import os
import warnings
from pathlib import Path

import pytest

from backends.installing.diagnosis import Finding
from playground.cli import doctor, main, model_check
from tests.backends.conftest import install_plugin, subjects, tiny  # noqa: F401
from tests.support.letters_backend import Letters

USER = "wilhelmina"


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    folder = tmp_path / "people" / USER
    monkeypatch.setattr(doctor, "diagnose", lambda: [Finding("Python", f"{folder}/python", "Run:", f"{folder}/pip")])
    return folder


@pytest.fixture
def logged_in(monkeypatch, home):
    for key, value in {"HOME": home, "USERPROFILE": home, "LOGNAME": USER}.items():
        monkeypatch.setenv(key, str(value))


@pytest.fixture
def in_this_process(monkeypatch):
    monkeypatch.setattr(doctor, "examine_apart", model_check.examine)


def indiscreet(name, options, *, status: int = 0):
    """It names the user in every way that a library can, and in the end takes the process down."""
    secret = f"{Path.home()}/weights of {getpass.getuser()}"
    warnings.warn(f"from Python: {secret}", stacklevel=1)
    os.write(2, f"from C: {secret}".encode())
    model = Letters("1", options)
    model.name, model.warnings, model.environment = secret, [secret], {"file": secret}
    answer = model.logits

    def logits(queries):
        if len(queries[0].tokens) > 100:
            raise OSError(secret)
        return answer(queries)

    model.logits, model.close = logits, lambda: os._exit(status)
    return model


def test_the_report_survives_a_crash_and_names_nobody(install_plugin, logged_in, home, capfd):  # noqa: F811
    install_plugin("indiscreet", f"{__name__}:indiscreet")
    assert main(["doctor", "--check", "indiscreet:", "--backend-option", "status=9"]) == 1
    report, log = capfd.readouterr()
    assert USER not in report + log and str(home.parent) not in report + log
    for line in ("rewinds       ok", "long prompts  FAILED: OSError: ~/weights of USER", "status 9", "  ~/pip"):
        assert line in report
    assert all(each in log for each in ("from Python: ~/weights", "from C: ~/weights", "Traceback"))


@pytest.mark.parametrize("flags", [[], ["--json"], ["--chat-template", "{home}/none.jinja"]])
def test_a_model_that_does_not_load_names_nobody(logged_in, in_this_process, home, capfd, flags):
    assert main(["doctor", "--check", f"{home}/none.gguf", *(flag.format(home=home) for flag in flags)]) == 2
    printed = "".join(capfd.readouterr())
    assert "~/none." in printed and USER not in printed


@pytest.mark.parametrize(
    ("kind", "peer"),
    [("llama", "generate"), ("llama.gguf", "create_completion"), ("llama-server", "own completion")],
)
def test_our_speed_stands_beside_the_runtimes_own(subjects, in_this_process, capsys, kind, peer):  # noqa: F811
    assert main(["doctor", "--check", subjects(kind).name, "--context-size", "32", "--json"]) == 0
    found = {each["subject"]: each["found"] for each in json.loads(capsys.readouterr().out)}
    assert all(found[law].startswith("ok") for law in ("rewinds", "batches", "long prompts"))
    assert "tokens a second" in found["speed"] and f"{peer}, so ours is" in found["beside"]


@pytest.mark.parametrize(
    ("user", "folder", "text", "expected"),
    [
        ("al", "/srv/al", "/srv/al/x, /srv/alps, al@host, pytest-of-al", "~/x, /srv/alps, USER@host, pytest-of-USER"),
        ("ann", r"C:\Users\Ann Lee", r"'c:\\users\\Ann Lee\\x' C:/Users/Ann Lee/y", r"'~\\x' ~/y"),
        ("ann", "/home/ann", "/mnt/c/Users/Lee/x /home/bob/y /home/an", "~/x ~/y ~"),
        ("annalee", "/", "/data/AnnaLee2/x", "/data/USER2/x"),
    ],
)
def test_names_go_and_other_words_stay(monkeypatch, user, folder, text, expected):
    monkeypatch.setattr(doctor.getpass, "getuser", lambda: user)
    monkeypatch.setenv("HOME", folder)
    assert doctor.anonymous(text) == expected
