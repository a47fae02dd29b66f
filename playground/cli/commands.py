"""What each command does with its arguments."""

import argparse
import gc
import signal
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from backends import LoadOptions, load_model
from backends.loading import check_backend_options, options_for
from backends.on_disk import check_folders
from playground.cli import terminal
from playground.cli.machine import install_if_wanted
from playground.engine.events import RunEndedError, TextEvent
from playground.errors import PlaygroundError, RunError
from playground.experiments.placeholders import Change
from playground.experiments.template import Template, read_change
from playground.operations.request import Report, Request, Resources
from playground.operations.runs import CompareRequest, GenerateRequest
from playground.operations.texts import ExportRequest
from playground.preset.files import read_text, write_text
from playground.preset.links import to_link
from playground.preset.loading import open_preset, preset_yaml
from playground.preset.schema import Preset
from playground.progress import RunProgress
from playground.runs.html import run_as_html
from playground.runs.result import Comparison, Result, sides_of
from playground.serving.models import DEFAULT_MODEL, OFFERED_MODELS, read_roles
from playground.steering.offered_rules import by_name, read_rules

DEFAULT_PORT = 7860

Arguments = argparse.Namespace


def run_serve(arguments: Arguments) -> None:
    """Serve the page and the API until the process is stopped."""
    gc.disable()  # importing makes many objects and no garbage
    try:
        from playground.ui.launching import PlaygroundBlocks
        from playground.ui.site import Offer
    finally:
        gc.freeze()
        gc.enable()

    offer = Offer(
        arguments.model or (),
        options_of(arguments, *(arguments.model or OFFERED_MODELS)),
        read_roles(arguments.roles),
        by_name(read_rules(arguments.rules)) if arguments.rules else {},
        queue=arguments.queue,
        batch=arguments.batch,
        share_cache=arguments.share_cache,
        keeps_history=not arguments.no_history,
        folders=check_folders(arguments.models_dir),
        hosts=arguments.allow_host,
        origins=arguments.allow_origin,
    )
    where = {"server_name": arguments.host, "server_port": arguments.port}
    PlaygroundBlocks(offer).launch(share=arguments.share, auth=arguments.auth, inline=False, **where)


def run_generate(arguments: Arguments) -> None:
    """Print the text as it is written, or the whole run at its end."""
    arguments.compare |= arguments.baseline_model is not None
    request = (CompareRequest if arguments.compare else GenerateRequest)(preset=preset_of(arguments))

    def echo(report: Report) -> None:
        if isinstance(report, TextEvent) and not (arguments.compare or arguments.json):
            print(terminal.harmless(report.text), end="", flush=True)

    try:
        _print_run(arguments, ask(arguments, request, echo))
    except RunError as error:
        _print_run(arguments, Comparison(**error.results) if arguments.compare else error.results["guided"])
        raise


def _print_run(arguments: Arguments, outcome: Result | Comparison) -> None:
    guided = sides_of(outcome)["guided"]
    if arguments.json:
        print(terminal.as_json(outcome))
    else:
        print(terminal.comparison(outcome) if isinstance(outcome, Comparison) else "", flush=True)
        print(terminal.footer(guided), file=sys.stderr)
    if arguments.html:
        write_text(arguments.html, run_as_html(outcome.to_dict(), sides_of(outcome)))
    if arguments.fields:
        print(terminal.fields_table(guided), file=sys.stderr if arguments.json else sys.stdout)
    if arguments.step is not None:
        print(terminal.step_table(guided, arguments.step), file=sys.stderr if arguments.json else sys.stdout)


def run_convert(arguments: Arguments) -> None:
    """Print the file in another format, and on standard error what did not carry over. Only --model loads a model."""
    preset = open_source(arguments.file, arguments.encoding, split=arguments.split)
    if arguments.to == "yaml":
        print(preset_yaml(preset), end="")
    elif arguments.to == "link":
        print(to_link(preset, f"http://127.0.0.1:{DEFAULT_PORT}/"))
    else:
        exported = ask(arguments, ExportRequest(preset=preset, format=arguments.to, token_ids=bool(arguments.model)))
        text = terminal.harmless_json(exported.text) if exported.filename.endswith(".json") else exported.text
        print((terminal.harmless(text) if sys.stdout.isatty() else text).removesuffix("\n"), flush=True)
        print(terminal.export_report(exported), file=sys.stderr)


def open_source(source: str, encoding: str | None, *, every_note: bool = True, split: bool | None = None) -> Preset:
    """The preset, after its notes on standard error. A run leaves out the notes of what was simply carried over."""
    imported = open_preset(source, encoding=encoding, split=split)
    if imported.notes:
        terminal.say(f"read as: {imported.format}")
    for note in imported.notes:
        if every_note or note.kind != "carried":
            terminal.say(f"{note.kind.replace('_', ' ')}: {note.text}")
    if imported.questions and split is None:
        print("To decide, use convert --split or --no-split, or put each phrase on a line of its own.", file=sys.stderr)
    return imported.preset


def presets_of(arguments: Arguments) -> list[Preset]:
    return [open_source(source, arguments.encoding, every_note=False) for source in arguments.presets]


def preset_of(arguments: Arguments) -> Preset:
    return Template(presets_of(arguments), changes_of(arguments)).build()


def changes_of(arguments: Arguments) -> list[Change]:
    prompt = [] if arguments.prompt is None else [("prompt", arguments.prompt)]
    return [*prompt, *map(read_change, arguments.set)]


def fields_given(kind: type[Request], arguments: Arguments) -> dict[str, Any]:
    """Each flag that has the name of one of the request's fields."""
    return {key: value for key in kind.model_fields if (value := vars(arguments).get(key)) is not None}


def options_of(arguments: Arguments, *names: str) -> dict[str, Any]:
    """For the models with these names, and those of `--with`."""
    options = {
        each.name: value for each in fields(LoadOptions) if (value := vars(arguments).get(each.name)) is not None
    }
    if "chat_template" in options and "{" not in options["chat_template"]:
        file = read_text(Path(options["chat_template"]), arguments.encoding)
        options["chat_template"] = file.text
        if file.note:
            terminal.say(f"warning: {file.note}")
    if not all("=" in each for each in arguments.backend_option):
        raise PlaygroundError("--backend-option: write it as KEY=VALUE.")
    own = dict(each.split("=", 1) for each in arguments.backend_option)
    check_backend_options([*names, *read_roles(arguments.roles).values()], own)
    return options | own


def ask(arguments: Arguments, request: Request, listen: Callable[[Report], object] = lambda report: None) -> Any:
    """The request's answer, with a bar for its progress. Ctrl-C gives the answer so far; a second ends the program."""
    resources = resources_of(arguments, loads=request.needs != "nothing")

    def interrupt(number: int, frame: object) -> None:
        arguments.cancel.set()
        signal.signal(signal.SIGINT, previous)
        if request.needs in ("nothing", "vocabulary"):  # such work does not look at `cancel`
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with terminal.progress() as show:
            return request.ask(resources, lambda each: show(each) if isinstance(each, RunProgress) else listen(each))
    except (RunEndedError, PlaygroundError):
        if arguments.cancel.is_set():  # it had no answer yet
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, previous)


def resources_of(arguments: Arguments, *, loads: bool = True) -> Resources:
    """A command loads each model once, however often it is named or asked."""
    name, baseline = arguments.model or DEFAULT_MODEL, arguments.baseline_model
    if arguments.options is None:
        arguments.options = options_of(arguments, name, baseline or "")
    if not loads:
        return Resources(name=arguments.model or "", options=arguments.options)
    roles, loaded = read_roles(arguments.roles), arguments.loaded
    for each in filter(None, [name, *roles.values(), baseline]):
        if each not in loaded:
            install_if_wanted(each)
            loaded[each] = load_model(each, **options_for(each, arguments.options))
    models = {role: loaded[each] for role, each in roles.items()}
    return Resources(loaded[name], models, loaded.get(baseline), arguments.cancel, name=name)
