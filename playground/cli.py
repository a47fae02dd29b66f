"""The `logit-playground` command."""

from __future__ import annotations

import argparse
import io
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from backends import Backend, LoadOptions, load_model
from playground import terminal
from playground.engine.events import DoneEvent, TextEvent
from playground.engine.result import Comparison
from playground.engine.runs import stream
from playground.errors import PlaygroundError
from playground.experiments.derive import derive
from playground.exporting import FORMATS, export
from playground.preset.base import suggest
from playground.preset.files import read_text, write_text
from playground.preset.limits import check_data
from playground.preset.links import to_link
from playground.preset.loading import open_preset, preset_yaml
from playground.preset.schema import Preset
from playground.preset.stacking import assign, split_path, stack
from playground.preset.syntax import parse, to_yaml
from playground.version import VERSION

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
OFFERED_MODELS = (DEFAULT_MODEL, "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")
DEFAULT_PORT = 7860

_USER_ERROR, _INTERRUPTED = 2, 130
_TEXT_KEYS = {"prompt", "prefill", "system", "regex", "grammar", "text", "feed", "after", "end", "domain", "separator"}
_OPTION_HELP = {
    "device": "cpu, cuda, cuda:N or mps",
    "device_map": "spread a transformers model over GPUs: auto, balanced or sequential",
    "dtype": "float32, float16 or bfloat16",
    "context_size": "the most tokens in a sequence",
    "threads": "CPU threads",
    "gpu_layers": "GGUF layers on the GPU; -1 is all",
    "chat_template": "a Jinja template, or a file that holds one",
}

Arguments = argparse.Namespace


def main(argv: Sequence[str] | None = None) -> int:
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):
            output.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        return int(arguments.run(arguments) or 0)
    except PlaygroundError as error:
        print(f"error: {error}", file=sys.stderr)
        return _USER_ERROR
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def _serve(arguments: Arguments) -> None:
    if arguments.auth is not None and not all(arguments.auth.partition(":")):
        raise PlaygroundError("--auth: write it as USER:PASSWORD.")
    from playground.ui.server import serve

    serve(arguments.model or OFFERED_MODELS, _options(arguments), arguments.host, arguments.port, arguments.auth)


def _generate(arguments: Arguments) -> int:
    preset = _preset(arguments)
    model = _model(arguments)
    live = not (arguments.compare or arguments.json)
    results = {}
    with _cancelled_by_ctrl_c() as cancel:
        for event in stream(model, preset, compare=arguments.compare, cancel=cancel):
            if isinstance(event, DoneEvent):
                results[event.side] = event.result
            elif live and isinstance(event, TextEvent):
                print(terminal.harmless(event.text), end="", flush=True)
    guided = results["guided"]
    outcome = Comparison(**results) if arguments.compare else guided
    if arguments.json:
        print(json.dumps(outcome.to_dict(), ensure_ascii=False, allow_nan=False))
    else:
        print(terminal.comparison(outcome) if isinstance(outcome, Comparison) else "", flush=True)
        print(terminal.footer(guided), file=sys.stderr)
    if arguments.html:
        from playground.ui.saved_run import run_as_html

        write_text(arguments.html, run_as_html(outcome.to_dict()))
    if arguments.step is not None:
        print(terminal.step_table(guided, arguments.step), file=sys.stderr if arguments.json else sys.stdout)
    return _INTERRUPTED if cancel.is_set() else 0


def _tokens(arguments: Arguments) -> None:
    vocabulary = _model(arguments).vocabulary
    tokens = [
        (token, vocabulary.label(token)) for token in vocabulary.encode(arguments.text, special=arguments.special)
    ]
    if arguments.json:
        print(json.dumps([{"id": token, "text": text} for token, text in tokens], ensure_ascii=False))
    else:
        print(terminal.table([["id", "token"], *([str(token), terminal.quoted(text)] for token, text in tokens)]))


def _derive(arguments: Arguments) -> None:
    model = _model(arguments)
    found = derive(model, arguments.word, arguments.like, arguments.unlike, bias=arguments.bias, top_k=arguments.top_k)
    if arguments.json:
        print(json.dumps(found.to_dict(), ensure_ascii=False))
        return
    print(to_yaml(Preset(model=model.name, biases=[found.rule]).to_dict()), end="")
    for context, strength in zip([*arguments.like, *arguments.unlike], [*found.like, *found.unlike], strict=True):
        print(f"strength {strength:.2f} after {terminal.quoted(context)}", file=sys.stderr)


def _convert(arguments: Arguments) -> None:
    targets = ["yaml", "link", *FORMATS]
    if arguments.to not in targets:
        raise PlaygroundError(f"--to: {arguments.to!r} is no format. Use one of {', '.join(targets)}.")
    preset = _open(arguments.file)
    if arguments.to == "yaml":
        print(preset_yaml(preset), end="")
    elif arguments.to == "link":
        print(to_link(preset, f"http://127.0.0.1:{DEFAULT_PORT}/"))
    else:
        exported = export(preset, arguments.to, _model(arguments).vocabulary if arguments.model else None)
        print(exported.text.removesuffix("\n"))
        print(terminal.marks(exported.marks), end="", file=sys.stderr)


def _open(source: str, *, every_note: bool = True) -> Preset:
    imported = open_preset(source)
    for note in imported.notes:
        if every_note or note.kind != "carried":
            print(terminal.harmless(f"{note.kind.replace('_', ' ')}: {note.text}"), file=sys.stderr)
    return imported.preset


def _preset(arguments: Arguments) -> Preset:
    preset = stack(*(_open(source, every_note=False) for source in arguments.presets))
    if arguments.prompt is not None:
        preset = preset.replace(prompt=arguments.prompt)
    if not arguments.set:
        return preset
    data = preset.to_dict()
    for change in arguments.set:
        path, equals, text = change.partition("=")
        if not equals:
            raise PlaygroundError(f"--set: {change!r} has no value. Write KEY=VALUE, such as sampling.top_k=40.")
        key = split_path(path)[-1]
        structured = key not in _TEXT_KEYS and (text == "null" or text.startswith(("[", "{", '"')))
        data = assign(data, path, parse(text, key=key) if structured else text)
    return Preset.from_dict(data)


def _options(arguments: Arguments) -> dict[str, Any]:
    options = {key: value for key in _OPTION_HELP if (value := getattr(arguments, key)) is not None}
    if "chat_template" in options and "{" not in options["chat_template"]:
        options["chat_template"] = read_text(Path(options["chat_template"]))
    return options


def _model(arguments: Arguments) -> Backend:
    return load_model(arguments.model or DEFAULT_MODEL, **_options(arguments))


@contextmanager
def _cancelled_by_ctrl_c() -> Iterator[threading.Event]:
    """The first Ctrl-C ends the run with the text so far; a second one ends the program."""
    cancel = threading.Event()

    def interrupt(number: int, frame: object) -> None:
        cancel.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield cancel
    finally:
        signal.signal(signal.SIGINT, previous)


def _parse(argv: list[str]) -> Arguments:
    check_data(argv)
    commands: dict[str, argparse.ArgumentParser] = {}

    def command(name: str, run: Callable[[Arguments], int | None], about: str) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(f"logit-playground {name}".strip(), description=about, allow_abbrev=False)
        parser.set_defaults(run=run)
        models = parser.add_argument_group("model")
        named = "a Hugging Face name, a folder, file.gguf or owner/repo:file.gguf"
        models.add_argument("--model", action="store" if name else "append", help=named)
        for option in fields(LoadOptions):
            kind = int if "int" in str(option.type) else str
            flags = dict.fromkeys([f"--{option.name.replace('_', '-')}", f"--{option.name}"])
            models.add_argument(*flags, type=kind, metavar="N" if kind is int else "X", help=_OPTION_HELP[option.name])
        commands[name] = parser
        return parser

    add = command("generate", _generate, "Run presets, stacked in order, and print the text.").add_argument
    add("presets", nargs="*", metavar="PRESET", help="a file, a share link, or a saved or gallery name")
    add("--prompt")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="such as sampling.top_k=40 or bans=[red]")
    add("--compare", action="store_true", help="also run without steering, and mark where the texts part")
    add("--step", type=int, metavar="N", help="print the table of step N, counted from 0")
    add("--json", action="store_true", help="print the whole trace")
    add("--html", type=Path, metavar="FILE", help="also save the run, with its inspector, as one file")

    add = command("tokens", _tokens, "Show the tokens that a text becomes.").add_argument
    add("text")
    add("--special", action="store_true", help="read special tokens' text as those tokens, as a prompt does")
    add("--json", action="store_true")

    add = command("derive", _derive, "Write a bias that acts in some contexts and not in others.").add_argument
    add("word")
    add("--like", nargs="+", action="extend", required=True, metavar="TEXT", help="contexts where it should act")
    add("--unlike", nargs="+", action="extend", required=True, metavar="TEXT", help="contexts where it should not")
    add("--bias", type=float, default=-10)
    add("--top-k", type=int, default=40)
    add("--json", action="store_true")

    add = command("convert", _convert, "Read any known format; print a preset or another format.").add_argument
    add("file", help="a file, a share link, or a saved or gallery name")
    add("--to", default="yaml", metavar="FORMAT", help=", ".join(["yaml", "link", *FORMATS]))

    others = f"The other commands each have their own --help: {', '.join(commands)}."
    add = command("", _serve, f"Start the page. Repeat --model to offer several. {others}").add_argument
    add("--host", default="127.0.0.1")
    add("--port", type=int, default=DEFAULT_PORT)
    add("--auth", metavar="USER:PASSWORD")
    add("--version", action="version", version=VERSION)

    name = argv.pop(0) if argv and not argv[0].startswith("-") else ""
    if name not in commands:
        raise PlaygroundError(
            f"{name!r} is no command. {suggest(name, filter(None, commands))}".replace("keys here", "commands")
        )
    return commands[name].parse_intermixed_args(argv)
