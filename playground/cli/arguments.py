"""The commands and their flags."""

from __future__ import annotations

import argparse
import os
import re
import threading
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from backends import LoadOptions
from backends.installing.gguf import WHEELS
from backends.saved_prompts import DEFAULT_MB
from playground.cli import commands, doctor, experiments, machine, phrases
from playground.cli.commands import DEFAULT_PORT, Arguments
from playground.cli.operations import run_operation, run_what_if
from playground.errors import PlaygroundError
from playground.exporting import FORMATS
from playground.operations.experiments import EvaluateRequest, FindPhrasesRequest, TryBansRequest
from playground.operations.request import Request
from playground.operations.runs import RunRequest
from playground.operations.table import operations
from playground.preset.encoding import check_encoding
from playground.preset.limits import check_data
from playground.serving.queue import DEFAULT_SIZE
from playground.version import VERSION

_COMMANDS = {  # of the operations whose command has another name
    "compare": "generate",
    "export": "convert",
    "find-phrases": "phrases",
    "try-bans": "phrases",
    "tokenize": "tokens",
}
_SAVED_RUN = "from generate --json, or from the page's Save run"
_OPTION_KINDS: dict[str, dict[str, Any]] = {
    "int": {"type": int, "metavar": "N"},
    "str": {"metavar": "X"},
    "bool": {"action": argparse.BooleanOptionalAction},
}
_OPTION_HELP = {
    "device": "cpu, cuda, cuda:N or mps",
    "device_map": "spread a transformers model over GPUs: auto, balanced or sequential",
    "dtype": "float32, float16 or bfloat16",
    "context_size": "the most tokens in a sequence",
    "threads": "CPU threads",
    "gpu_layers": "GGUF layers on the GPU; -1 is all",
    "chat_template": "a Jinja template, or a file that holds one",
    "top_logprobs": "how many tokens a server lists at each step, before any rule asks for more",
    "timeout": "seconds to wait for a server's answer",
    "tokenizer": "the Hugging Face name or folder of the model that vLLM serves",
    "onednn": "faster batches for a float32 transformers model on an x86 CPU; on by default on AMD's",
    "prompt_cache_mb": f"main memory for the prompts of earlier conversations; {DEFAULT_MB} by default, and 0 is off",
}


def parse_arguments(argv: list[str]) -> Arguments:
    """The flags of the command that `argv` names, with the function that runs it under `run`."""
    check_data(argv)
    parsers: dict[str, argparse.ArgumentParser] = {}

    def bare_command(name: str, run: Callable[[Arguments], int | None], about: str) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(f"logit-playground {name}".strip(), description=about, allow_abbrev=False)
        parser.set_defaults(run=run, prompt=None, encoding=None, roles=[], baseline_model=None)
        parser.set_defaults(options=None, loaded={}, cancel=threading.Event())  # for the operations that it asks
        parsers[name] = parser
        return parser

    def command(name: str, run: Callable[[Arguments], int | None], about: str) -> argparse.ArgumentParser:
        parser = bare_command(name, run, about)
        models = parser.add_argument_group("model")
        named = (
            "a Hugging Face name, a folder, file.gguf, owner/repo:file.gguf, ollama:NAME or a server's http://host:port"
        )
        models.add_argument("--model", action="store" if name else "append", help=named)
        _add_model_options(models.add_argument)
        parser.add_argument(
            "--encoding", metavar="NAME", help="of the files that are not Unicode, such as cp1251 or gbk"
        )
        return parser

    add = command("generate", commands.run_generate, "Run presets, stacked in order, and print the text.").add_argument
    _add_preset_arguments(add)
    add("--compare", action="store_true", help="also run without steering, and mark where the texts part")
    add("--baseline-model", metavar="NAME", help="compare, with this model writing the side without steering")
    add("--step", type=int, metavar="N", help="print the table of step N, counted from 0")
    add("--fields", action="store_true", help="print the report on each value of a JSON reply or a tool call")
    add("--json", action="store_true", help="print the whole trace")
    add("--html", type=Path, metavar="FILE", help="also save the run, with its inspector, as one file")

    add = command("evaluate", experiments.run_evaluate, "Measure presets over seeds, a sweep or rows.").add_argument
    _add_preset_arguments(add)
    _add_fields(add, EvaluateRequest, "seeds", "fail_on_regression", "native")
    add("--sweep", metavar="KEY=V1,V2", help='such as biases.0.bias=-4,0,4, or a YAML list: prompt=["Hi, you", "Bye"]')
    add("--count", action="append", default=[], metavar="TEXT", help="a phrase to count, in place of the preset's own")
    _add_rows_arguments(add, required=False)
    add("--field", action="append", default=[], metavar="PATH[=COLUMN]", help="a JSON field to score; repeatable")
    gate = "exit with 1 if the accuracy, or one field's, is under this, such as 0.9 or 90%%; repeatable"
    add("--fail-under", action="append", default=[], metavar="[FIELD=]ACCURACY", help=gate)
    add("--against", type=Path, metavar="OLD.json", help="list the rows that changed since this output of --json")
    add("--json", action="store_true", help="print the summary and every run")
    add("--csv", type=Path, metavar="FILE", help="also save the runs for a spreadsheet")

    about = "Fit an offset for each of a select's options to labelled rows, and print the preset with them."
    add = command("calibrate", experiments.run_calibrate, about).add_argument
    _add_preset_arguments(add)
    _add_rows_arguments(add, required=True)
    add("--out", type=Path, metavar="FILE", help="write the preset here; it may be the file that was read")
    add("--plot", type=Path, metavar="FILE.html", help="also save the reliability plot")
    add("--json", action="store_true", help="print the offsets, the figures and the preset")

    about = "Find the words and phrases that a model overuses, and try bans on them."
    add = command("phrases", phrases.run_phrases, about).add_argument
    _add_preset_arguments(add, prompt=False)
    _add_fields(add, FindPhrasesRequest, "language", "seeds", "top")
    _add_fields(add, TryBansRequest, "penalty")
    files: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "default": [], "metavar": "FILE"}
    add("--prompts", type=Path, metavar="FILE", help="your own, one on each line, in place of the built-in ones")
    add("--texts", **files, help="search what a model wrote before: prose, a table or a chat log")
    add("--history", action="store_true", help="search the page's latest runs, or only those of --model")
    add("--writing", **files, help="compare with your own writing, in place of ordinary language")
    add("--try", dest="tries", action="store_true", help="then compare fresh texts without and with the bans")
    add("--ban", action="append", default=[], metavar="TEXT", help="skip the search and take this phrase; repeatable")
    add("--out", type=Path, metavar="FILE", help="write the preset here, with the bans added")
    add("--json", action="store_true", help="print the phrases and the before-and-after")

    add = command("what-if", run_what_if, "Show a saved run's step under other settings.").add_argument
    add("run_file", type=Path, metavar="RUN", help=_SAVED_RUN)
    _add_preset_arguments(add, prompt=False)
    add("--step", type=int, default=0, metavar="N", help="counted from 0")
    add("--json", action="store_true")

    add = command(
        "convert", commands.run_convert, "Read any known format; print a preset or another format."
    ).add_argument
    add("file", help="a file, a share link, or a saved or gallery name")
    add("--to", default="yaml", metavar="FORMAT", help=", ".join(["yaml", "link", *FORMATS]))
    add("--split", action=argparse.BooleanOptionalAction, help="in a list of phrases, whether `a, b` is several")

    for kind in operations().values():
        if (name := _COMMANDS.get(kind.operation, kind.operation)) not in parsers:
            _add_request(command(name, partial(run_operation, kind), str(kind.__doc__)).add_argument, kind)
    parsers["why-not"].set_defaults(exact=False)  # as on the page: a shell drops the space in front of a word

    add = bare_command("models", machine.run_models, "List the models on this machine.").add_argument
    _add_models_dir(add)
    add("--json", action="store_true")

    add = bare_command("doctor", doctor.run_doctor, "Say whether the runtimes fit this machine.").add_argument
    add("--check", metavar="MODEL", help="also test this model here, and time it; the output suits a bug report")
    _add_model_options(add)
    add("--json", action="store_true")

    about = "Install GGUF support, or replace a build that does not fit. With CMAKE_ARGS set, compile it anew."
    add = bare_command("setup", machine.run_setup, about).add_argument
    add("--wheel", choices=WHEELS, metavar="NAME", help=f"a wheel of llama-cpp-python's makers: {', '.join(WHEELS)}")

    others = f"The other commands each have their own --help: {', '.join(parsers)}."
    add = command(
        "", commands.run_serve, f"Start the page and the API. Repeat --model to offer several. {others}"
    ).add_argument
    _add_models_dir(add)
    _add_roles(add)
    add("--host", help="by default GRADIO_SERVER_NAME, or 127.0.0.1")
    port = os.environ.get("GRADIO_SERVER_PORT", DEFAULT_PORT)
    add("--port", type=int, default=port, help=f"by default GRADIO_SERVER_PORT, or {DEFAULT_PORT}")
    add("--share", action="store_true", default=None, help="open a public link through Gradio, with a password")
    add("--allow-origin", action="append", default=[], metavar="ORIGIN", help="a site that may frame and call it")
    add("--rules", type=Path, metavar="FILE.py", help="offer the rules in this Python file, each with a checkbox")
    add("--auth", metavar="USER:PASSWORD", help="ask for this on every route; the password is also the API key")
    add("--allow-host", action="append", default=[], metavar="NAME", help="a name under which visitors reach it")
    add("--queue", type=int, default=DEFAULT_SIZE, metavar="N", help="how many requests may wait for each model")
    add(
        "--batch",
        type=int,
        default=1,
        metavar="N",
        help="how many requests share a model's passes; changes the rounding",
    )
    add("--share-cache", action="store_true", help="let visitors reuse each other's cached prompts, and so guess them")
    add("--no-history", action="store_true", help="keep no texts, runs or experiments, on disk or in the browser")
    add("--version", action="version", version=VERSION)

    name = argv.pop(0) if argv and not argv[0].startswith("-") else ""
    if name not in parsers:
        raise PlaygroundError(f"{name!r} is not a command. The commands are {', '.join(filter(None, parsers))}.")
    arguments = parsers[name].parse_intermixed_args(argv)
    check_encoding(arguments.encoding)
    return arguments


def _add_model_options(add: Callable[..., object]) -> None:
    for option in (each for each in fields(LoadOptions) if each.name in _OPTION_HELP):
        flags = dict.fromkeys([f"--{option.name.replace('_', '-')}", f"--{option.name}"])
        kind = _OPTION_KINDS[str(option.type).removesuffix(" | None")]
        add(*flags, **kind, help=_OPTION_HELP[option.name])
    own = "an option that a plug-in backend declares; repeatable"
    add("--backend-option", action="append", default=[], metavar="KEY=VALUE", help=own)


def _add_models_dir(add: Callable[..., object]) -> None:
    add("--models-dir", action="append", default=[], metavar="FOLDER", help="also look for models here; repeatable")


def _add_rows_arguments(add: Callable[..., object], *, required: bool) -> None:
    about = "CSV or JSON Lines, whose cells fill the preset's {{column}}s"
    add("--data", type=Path, required=required, metavar="ROWS", help=about)
    add("--label", required=required, metavar="COLUMN", help="the column of right answers")


def _add_request(add: Callable[..., object], kind: type[Request]) -> None:
    """A flag for each field. A text or a run that must be given is positional."""
    fields = dict(kind.model_fields)
    run, preset, _ = (fields.pop(key, None) for key in ("result", "preset", "changes"))
    if run and run.is_required():
        add("run_file", type=Path, metavar="RUN", help=_SAVED_RUN)
    elif run:
        add("--run", dest="run_file", type=Path, metavar="FILE", help=_SAVED_RUN)
    for key, field in fields.items():
        if field.annotation is str and field.is_required():
            add(key, help=(field.description or "").replace("%", "%%"))
        else:
            _add_fields(add, kind, key)
    if preset:
        _add_preset_arguments(add, prompt=not (run and run.is_required()))
    if issubclass(kind, RunRequest) and kind.has_baseline:
        add("--baseline-model", metavar="NAME", help="the model that writes the side without steering")
    add("--json", action="store_true")


def _add_fields(add: Callable[..., object], kind: type[Request], *keys: str) -> None:
    """A flag for each of these fields, with the request's own type, default and help."""
    for key in keys:
        field = kind.model_fields[key]
        first = (
            get_args(field.annotation)[0] if get_origin(field.annotation) in (Union, UnionType) else field.annotation
        )
        flag, about = f"--{key.replace('_', '-')}", (field.description or "").replace("%", "%%")
        if first is bool:
            add(flag, action="store_true", default=None, help=about)
        else:
            many = {"nargs": "+", "action": "extend"} if get_origin(first) is list else {}
            default = field.default if isinstance(field.default, int | float) else None
            about += f" Left out, {default}." * (default is not None)
            read = _step_or_path if {int, str} <= set(get_args(field.annotation)) else _scalar(first)
            add(flag, type=read, required=field.is_required(), default=default, help=about, **many)


def _step_or_path(text: str) -> list[int] | str:
    """`3`, `3,4,5` or a field's path."""
    return list(map(int, text.split(","))) if re.fullmatch(r"-?[0-9]{1,9}(,-?[0-9]{1,9})*", text) else text


def _scalar(kind: Any) -> type:
    """What a type's values or items are."""
    return _scalar(get_args(kind)[0]) if get_args(kind) else kind if kind in (int, float) else str


def _add_preset_arguments(add: Callable[..., object], *, prompt: bool = True) -> None:
    add("presets", nargs="*", metavar="PRESET", help="a file, a share link, or a saved or gallery name")
    if prompt:
        add("--prompt")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="such as sampling.top_k=40 or bans=[red]")
    _add_roles(add)


def _add_roles(add: Callable[..., object]) -> None:
    about = "the second model for a negative prompt's role, such as small; repeatable"
    add("--with", dest="roles", action="append", default=[], metavar="ROLE=MODEL", help=about)
