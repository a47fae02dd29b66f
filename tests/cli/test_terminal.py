import io
import sys

import pytest

from playground.cli import terminal
from playground.progress import RunProgress


def test_wide_and_combining_characters_keep_the_columns_aligned():
    rows = [["猫猫", "1"], ["🦜", "2"], ["e\u0301", "3"], ["abc", "4"]]
    assert terminal.table(rows).split("\n") == ["猫猫  1", "🦜    2", "e\u0301     3", "abc   4"]


@pytest.mark.parametrize("text", ["[bold]a[/bold]", "[/x]", ":smile:", r"\[a]", "  1.500", "{task}"])
def test_a_cell_is_printed_as_it_was_typed(text):
    assert terminal.table([[text, "end"]]) == f"{text}  end"


def test_control_characters_in_a_cell_are_written_out():
    assert terminal.table([["\x1b[2J\x07", "1"], ["a", "2"]]) == "\\x1b[2J\\x07  1\na            2"


def test_a_table_is_never_wrapped_cut_or_coloured(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "dumb")
    row = ["many words " * 500 + "end"] * 30
    assert terminal.table([row]) == "  ".join(row)


def test_progress_in_a_log_is_a_plain_line_now_and_then(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    with terminal.progress() as report:
        report(RunProgress(1, 4))
        monkeypatch.setattr(terminal, "_LOG_INTERVAL", -1)
        report(RunProgress(4, 4))
    assert tuple(capsys.readouterr()) == ("", "4 of 4 runs, about 0:00 left\n")


def test_progress_on_a_terminal_is_a_bar(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.progress() as report:
        report(RunProgress(2, 4))
    assert "━" in screen.getvalue()
    assert "2 of 4 runs" in screen.getvalue()
