"""Runs the manual's shell commands in this process. A command that is neither run nor listed here fails its test."""

import argparse
import io
import json
import re
import runpy
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import httpx
import pytest

from playground.cli import main
from playground.cli.arguments import parse_arguments
from playground.cli.commands import run_serve
from playground.cli.machine import run_setup
from tests.docs.manual import ROOT

# Commands that are not run, by how they begin. Where one is ours, its flags are still parsed.
NOT_RUN = {
    ". .venv/bin/activate": "it only sets up the shell",
    "MODEL=$(python -m tests.support.gguf_files)": "the gguf_path fixture calls the same function",
    "./run test": "it would run these tests again",
    "./run doctor --check": "it loads the model in another process; cli/test_doctor.py runs it",
    "llama-server": "another program; real_models/test_llama_server.py starts one",
    "vllm": "another program, which needs a GPU",
    "lm_eval": "another program, which downloads a data set",
}
# Our own commands, of which only the flags are parsed, by the function that would run them.
PARSED_ONLY = {
    run_serve: "it serves on a fixed port until it is stopped; test_installation.py starts it",
    run_setup: "it changes the environment; backends/installing/test_gguf.py runs the installer",
}
# Likewise benchmarks, which take minutes, and commands on these data sets, which are not in the repository.
ABSENT_DATA = {"copa-dev.jsonl", "sst2-dev.jsonl"}


def commands(block):
    """Each command of a `sh` or `console` block, with the output that is shown under it."""
    text = block.text.replace("\\\n", " ")
    if block.language == "console":
        return [entry.partition("\n")[::2] for entry in re.split(r"(?m)^\$ ", text)[1:]]
    found, pending = [], ""
    for line in text.splitlines(keepends=True):
        pending += line
        try:
            words = shlex.split(pending, comments=True)
        except ValueError:  # a quote goes on to the next line
            continue
        found += [(pending.strip(), "")] if words else []
        pending = ""
    assert not pending
    return found


def run(command):
    """What the command printed, or None if it was not run."""
    command = re.sub(
        r"^([A-Z_]+=(\"[^\"]*\"|(?!\$\()\S+) +)+", "", command
    )  # only commands that are not run have these
    if command.startswith(tuple(NOT_RUN)):
        return None
    match shlex.split(command, comments=True):
        case ["./run" | "logit-playground", *arguments, ">", file]:
            return _playground(arguments, Path(file))
        case ["./run" | "logit-playground", *arguments]:
            return _playground(arguments)
        case ["python", "-m", module, *arguments] if module.startswith(("benchmarks.", "tests.fuzz")):
            return _parse_benchmark(module, arguments)
        case ["curl", "-s" | "-sN", url, "-d", body]:
            reply = httpx.post(url, content=body, timeout=None, trust_env=False)
            assert reply.is_success, reply.text
            streamed = re.findall(r"(?m)^data: (\{.*)", reply.text)
            assert not any("error" in json.loads(event) for event in streamed), reply.text
            return reply.text
    pytest.fail(f"Teach tests/docs/shell.py to run this, or list it in NOT_RUN with the reason: {command}")


def _playground(arguments, file=None):
    needs_server = "--native" in arguments  # real_models/test_llama_server.py starts one for that
    if parse_arguments([*arguments]).run in PARSED_ONLY or ABSENT_DATA.intersection(arguments) or needs_server:
        return None
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as notes:
        status = main(arguments)
    assert status in ((0, 1) if "--fail-under" in arguments else (0,)), notes.getvalue()
    assert output.getvalue() or notes.getvalue()
    if file:
        file.write_text(output.getvalue(), encoding="utf-8")
    return notes.getvalue() + ("" if file else output.getvalue())


class _ParsedError(Exception):
    """Stops a benchmark as soon as it has read its flags."""


def _parse_benchmark(module, arguments):
    path = ROOT.joinpath(*module.split("."))
    source = (path / "__main__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")
    if not re.search(r"parse_args\(|command\.run\(", source):
        assert arguments == [], f"{module} has no flags"
        return
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse(parser, arguments)
        raise _ParsedError

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
        mock.patch.object(sys, "argv", [module, *arguments]),
        pytest.raises(_ParsedError),
    ):
        runpy.run_module(module, run_name="__main__")
    return
