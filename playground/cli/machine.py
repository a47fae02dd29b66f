"""The commands about this machine: its models and its runtimes."""

from __future__ import annotations

import argparse
import sys

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from backends.installing import gguf
from backends.loading import needs_llama_cpp
from backends.on_disk import check_folders, find_models
from playground.cli import terminal

_NONE_FOUND = "No models were found in Ollama, LM Studio, llama.cpp or the Hugging Face cache. Try --models-dir FOLDER."


def run_models(arguments: argparse.Namespace) -> None:
    """Print the models on disk, and on standard error what there is to know of them."""
    listing = find_models(check_folders(arguments.models_dir))
    notes = [f"{model['name']}: {note}" for model in listing.models for note in model["notes"]]
    rows = [
        [each["name"], each["source"], decimal(each["size"]), each["quantization"] or ""] for each in listing.models
    ]
    if arguments.json:
        print(terminal.as_json(listing.models))
    elif rows:
        print(terminal.table([["name", "source", "size", "quantization"], *rows]), flush=True)
    else:
        notes.append(_NONE_FOUND)
    for note in [*notes, *listing.skipped]:
        terminal.say(f"note: {note}")


def run_setup(arguments: argparse.Namespace) -> None:
    """Install GGUF support, or replace a build that does not fit."""
    _install(again=True, wheel=arguments.wheel)
    terminal.say("GGUF support is installed.")


def install_if_wanted(name: str) -> None:
    """Before this model loads, in an environment that `./run` keeps."""
    if gguf.is_automatic() and needs_llama_cpp(name) and gguf.is_missing():
        terminal.say(
            "This model needs GGUF support, which is installed once. If it has to be compiled, that takes minutes."
        )
        _install()


def _install(*, again: bool = False, wheel: str | None = None) -> None:
    """With a bar on a terminal. A log gets a line for each step, and for each tenth of a compilation."""
    console = Console(stderr=True)
    live = sys.stderr.isatty() and console.is_interactive
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    logged = set()
    with Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=not live) as bar:
        task = bar.add_task("", total=1)

        def report(progress: gguf.Progress) -> None:
            bar.update(task, completed=min(progress.share or 0, 0.99), description=str(progress))  # 1 stops the clock
            if not live and (step := (progress.doing, int(10 * (progress.share or 0)))) not in logged:
                logged.add(step)
                terminal.say(str(progress))

        warnings = gguf.install(report, again=again, wheel=wheel)
    for warning in warnings:
        terminal.say(f"warning: {warning}")
