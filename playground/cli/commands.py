"""What each command does with its arguments."""

from __future__ import annotations

import argparse
import gc
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import cache, partial
from pathlib import Path
from typing import Any

from backends import Backend, LoadOptions, load_model
from backends.loading import check_backend_options, options_for
from backends.on_disk import check_folders
from playground.cli import terminal
from playground.cli.machine import install_if_wanted
from playground.engine.compiling.second_models import Roles
from playground.engine.events import Event, TextEvent
from playground.engine.run import results, stream
from playground.errors import PlaygroundError, RunError
from playground.experiments.derive import derive
from playground.experiments.placeholders import Change
from playground.experiments.template import Template, read_change
from playground.exporting import FORMATS, export
from playground.preset.files import read_text, write_text
from playground.preset.links import to_link
from playground.preset.loading import open_preset, preset_yaml
from playground.preset.schema import Preset
from playground.preset.syntax import to_yaml
from playground.runs.html import run_as_html
from playground.runs.result import Comparison, Result, sides_of
from playground.serving.batching import MAX_BATCH
from playground.serving.roles import read_roles

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
OFFERED_MODELS = (DEFAULT_MODEL, "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")
DEFAULT_PORT = 7860

INTERRUPTED = 130

Arguments = argparse.Namespace


def run_serve(arguments: Arguments) -> None:
    """Serve the page and the API until the process is stopped."""
    if arguments.auth is not None and not all(arguments.auth.partition(":")):
        raise PlaygroundError("--auth: write it as USER:PASSWORD.")
    if arguments.queue < 1:
        raise PlaygroundError(f"--queue: {arguments.queue} is too small. The queue needs room for at least 1 request.")
    if not 1 <= arguments.batch <= MAX_BATCH:
        raise PlaygroundError(f"--batch: {arguments.batch} is out of range. Give a number from 1 to {MAX_BATCH}.")
    if any(":" in name or "/" in name for name in arguments.allow_host):
        raise PlaygroundError("--allow-host: give the bare name, such as play.example.org, with no scheme or port.")
    gc.disable()  # importing makes many objects and no garbage
    try:
        from playground.ui.server import serve
    finally:
        gc.freeze()
        gc.enable()

    names, sharing = arguments.model or OFFERED_MODELS, {"auth": arguments.auth, "hosts": arguments.allow_host}
    serve(
        names,
        options_of(arguments, *names),
        arguments.host,
        arguments.port,
        queue=arguments.queue,
        batch=arguments.batch,
        share_cache=arguments.share_cache,
        keeps_history=not arguments.no_history,
        folders=check_folders(arguments.models_dir),
        reopen=not arguments.model,
        roles=read_roles(arguments.roles),
        **sharing,
    )


def run_generate(arguments: Arguments) -> int:
    """Print the text as it is written, or the whole run at its end. Returns the exit status."""
    presets = [open_source(source, arguments.encoding, every_note=False) for source in arguments.presets]
    preset = Template(presets, changes_of(arguments)).build()
    model, models, baseline = models_of(arguments, arguments.baseline_model)
    arguments.compare |= baseline is not None
    live = not (arguments.compare or arguments.json)
    with cancelled_by_ctrl_c() as cancel:
        events = stream(model, preset, compare=arguments.compare, cancel=cancel, baseline_model=baseline, models=models)
        try:
            sides = results(_echoed(events) if live else events)
        except RunError as error:
            _print_run(arguments, error.results)
            raise
    _print_run(arguments, sides)
    return INTERRUPTED if cancel.is_set() else 0


def _echoed(events: Iterable[Event]) -> Iterator[Event]:
    for event in events:
        if isinstance(event, TextEvent):
            print(terminal.harmless(event.text), end="", flush=True)
        yield event


def _print_run(arguments: Arguments, sides: Mapping[str, Result]) -> None:
    guided = sides["guided"]
    outcome = Comparison(**sides) if arguments.compare else guided
    if arguments.json:
        print(terminal.as_json(outcome.to_dict()))
    else:
        print(terminal.comparison(outcome) if isinstance(outcome, Comparison) else "", flush=True)
        print(terminal.footer(guided), file=sys.stderr)
    if arguments.html:
        write_text(arguments.html, run_as_html(outcome.to_dict(), sides_of(outcome)))
    if arguments.fields:
        print(terminal.fields_table(guided), file=sys.stderr if arguments.json else sys.stdout)
    if arguments.step is not None:
        print(terminal.step_table(guided, arguments.step), file=sys.stderr if arguments.json else sys.stdout)


def run_tokens(arguments: Arguments) -> None:
    """Print the id and the text of each token."""
    vocabulary = model_of(arguments).vocabulary
    tokens = [
        (token, vocabulary.label(token)) for token in vocabulary.encode(arguments.text, special=arguments.special)
    ]
    if arguments.json:
        print(terminal.as_json([{"id": token, "text": text} for token, text in tokens]))
    else:
        print(terminal.table([["id", "token"], *([str(token), terminal.quoted(text)] for token, text in tokens)]))


def run_derive(arguments: Arguments) -> None:
    """Print a preset with the derived bias, and on standard error its strength in each context."""
    model = model_of(arguments)
    found = derive(model, arguments.word, arguments.like, arguments.unlike, bias=arguments.bias, top_k=arguments.top_k)
    if arguments.json:
        print(terminal.as_json(found.to_dict()))
        return
    print(to_yaml(Preset(model=model.name, biases=[found.rule]).to_dict()), end="")
    for context, strength in zip([*arguments.like, *arguments.unlike], [*found.like, *found.unlike], strict=True):
        print(f"strength {strength:.2f} after {terminal.quoted(context)}", file=sys.stderr)


def run_convert(arguments: Arguments) -> None:
    """Print the file in another format, and on standard error what did not carry over. Only --model loads a model."""
    targets = ["yaml", "link", *FORMATS]
    if arguments.to not in targets:
        raise PlaygroundError(f"--to: {arguments.to!r} is not a known format. Use one of {', '.join(targets)}.")
    preset = open_source(arguments.file, arguments.encoding, split=arguments.split)
    if arguments.to == "yaml":
        print(preset_yaml(preset), end="")
    elif arguments.to == "link":
        print(to_link(preset, f"http://127.0.0.1:{DEFAULT_PORT}/"))
    else:
        vocabulary = model_of(arguments).vocabulary if arguments.model and arguments.to != "python" else None
        options = options_of(arguments, arguments.model or "") if arguments.to == "python" else {}
        exported = export(preset, arguments.to, vocabulary, model=arguments.model or "", load_options=options)
        text = terminal.harmless_json(exported.text) if exported.filename.endswith(".json") else exported.text
        print((terminal.harmless(text) if sys.stdout.isatty() else text).removesuffix("\n"), flush=True)
        print(terminal.export_report(exported), file=sys.stderr)


def open_source(source: str, encoding: str | None, *, every_note: bool = True, split: bool | None = None) -> Preset:
    """The preset, after its notes on standard error. A run leaves out the notes of what was simply carried over."""
    imported = open_preset(source, encoding=encoding, split=split)
    if imported.notes:
        print(f"read as: {imported.format}", file=sys.stderr)
    for note in imported.notes:
        if every_note or note.kind != "carried":
            print(terminal.harmless(f"{note.kind.replace('_', ' ')}: {note.text}"), file=sys.stderr)
    if imported.questions and split is None:
        print("To decide, use convert --split or --no-split, or put each phrase on a line of its own.", file=sys.stderr)
    return imported.preset


def changes_of(arguments: Arguments) -> list[Change]:
    prompt = [] if arguments.prompt is None else [("prompt", arguments.prompt)]
    return [*prompt, *map(read_change, arguments.set)]


def options_of(arguments: Arguments, *names: str) -> dict[str, Any]:
    """For the models with these names, and those of `--with`."""
    options = {
        each.name: value for each in fields(LoadOptions) if (value := vars(arguments).get(each.name)) is not None
    }
    if "chat_template" in options and "{" not in options["chat_template"]:
        file = read_text(Path(options["chat_template"]), arguments.encoding)
        options["chat_template"] = file.text
        if file.note:
            print(terminal.harmless(f"warning: {file.note}"), file=sys.stderr)
    if not all("=" in each for each in arguments.backend_option):
        raise PlaygroundError("--backend-option: write it as KEY=VALUE.")
    own = dict(each.split("=", 1) for each in arguments.backend_option)
    check_backend_options([*names, *read_roles(vars(arguments).get("roles", [])).values()], own)
    return options | own


def model_of(arguments: Arguments) -> Backend:
    name = arguments.model or DEFAULT_MODEL
    return _load(name, options_of(arguments, name))


def models_of(arguments: Arguments, baseline: str | None = None) -> tuple[Backend, Roles, Backend | None]:
    """The model, those of `--with`, and the one named `baseline`. A name that is given twice is loaded once."""
    options = options_of(arguments, arguments.model or DEFAULT_MODEL, baseline or "")
    roles, load = read_roles(arguments.roles), cache(partial(_load, options=options))
    model = load(arguments.model or DEFAULT_MODEL)
    return model, {role: load(name) for role, name in roles.items()}, load(baseline) if baseline else None


def _load(name: str, options: dict[str, Any]) -> Backend:
    install_if_wanted(name)
    return load_model(name, **options_for(name, options))


@contextmanager
def cancelled_by_ctrl_c() -> Iterator[threading.Event]:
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
