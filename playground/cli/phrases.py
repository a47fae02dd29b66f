"""The command that finds a model's pet phrases, and tries bans on them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from backends import Backend
from playground.cli import terminal
from playground.cli.commands import INTERRUPTED, Arguments, cancelled_by_ctrl_c, changes_of, models_of, open_source
from playground.errors import PlaygroundError
from playground.experiments.pet_phrases.sampling import Control
from playground.experiments.pet_phrases.search import TOP, PetPhrases, Search, read_files
from playground.experiments.pet_phrases.text_files import read_prompts
from playground.experiments.pet_phrases.trial import BanTrial, Trial, with_bans
from playground.experiments.template import Template
from playground.preset.files import read_text
from playground.preset.loading import save_preset
from playground.preset.schema import Preset
from playground.serving.history import History
from playground.serving.history_texts import written_texts


def add_phrases_arguments(add: Callable[..., object]) -> None:
    """All but the presets and the model."""
    files: dict[str, Any] = {"type": Path, "nargs": "+", "action": "extend", "default": [], "metavar": "FILE"}
    add("--prompts", type=Path, metavar="FILE", help="your own, one on each line, in place of the built-in ones")
    add("--texts", **files, help="search what a model wrote before: prose, a table or a chat log")
    add("--history", action="store_true", help="search the page's latest runs, or only those of --model")
    add("--writing", **files, help="compare with your own writing, in place of ordinary language")
    add("--language", metavar="CODE", help="of the word list, such as en or de; left out, it is recognised")
    add("--seeds", type=int, default=1, metavar="N", help="texts for each prompt")
    add("--top", type=int, default=TOP, metavar="N", help=f"how many phrases to list and ban; {TOP} by default")
    add("--try", dest="tries", action="store_true", help="then compare fresh texts without and with the bans")
    add("--ban", action="append", default=[], metavar="TEXT", help="skip the search and take this phrase; repeatable")
    add("--penalty", type=float, metavar="X", help="make the bans soft, such as 3")
    add("--out", type=Path, metavar="FILE", help="write the preset here, with the bans added")
    add("--json", action="store_true", help="print the phrases and the before-and-after")


def run_phrases(arguments: Arguments) -> int:
    """Print the phrases, and with --try the before-and-after. Returns the exit status."""
    presets = [open_source(source, arguments.encoding, every_note=False) for source in arguments.presets]
    preset, notes = _stacked(presets, arguments), list[str]()
    file = arguments.prompts and read_text(arguments.prompts, arguments.encoding)
    prompts = read_prompts(file, arguments.prompts.name, notes) if file else None
    phrases, penalty = arguments.ban, arguments.penalty
    with_bans(None, phrases or ["any"], penalty)  # a bad penalty is refused before the search
    load = cache(partial(models_of, arguments))
    found = tried = None
    is_stopped = False

    def watched(work: Callable[[Backend, Control], Any]) -> Any:
        nonlocal is_stopped
        model, models, _ = load()
        with cancelled_by_ctrl_c() as cancel, terminal.progress() as progress:
            outcome = work(model, Control(progress, cancel, models))
        is_stopped = cancel.is_set()
        return outcome

    if phrases:
        _refuse_search_flags(arguments)
        _say(*(f"warning: {note}" for note in notes))
    else:
        search = _search(arguments, preset, prompts, notes)
        is_given = arguments.texts or arguments.history
        found = search.in_texts() if is_given else watched(search.in_samples)
        phrases, prompts = found.phrases, found.fresh_prompts
        if not arguments.json:
            print(_phrases_table(found), flush=True)
        _say(found.summary, *(f"warning: {warning}" for warning in found.warnings))
    try:
        if phrases and arguments.out:
            save_preset(with_bans(preset, phrases, penalty), arguments.out)
            _say(f"Wrote {arguments.out} with {len(phrases)} {'soft' if penalty else 'hard'} bans added.")
        if phrases and not is_stopped and (arguments.tries or (arguments.ban and not arguments.out)):
            trial = Trial(phrases, preset, penalty=penalty, prompts=prompts, seeds=arguments.seeds)
            tried = watched(trial.run)
            if not arguments.json:
                print("\n" * bool(found) + _trial_table(tried))
            _say(*(f"warning: {warning}" for warning in tried.warnings))
    finally:  # a failure must not cost the search
        if arguments.json:
            print(terminal.as_json((found.to_dict() if found else {}) | {"trial": tried and tried.to_dict()}))
    return INTERRUPTED if is_stopped else 0


def _stacked(presets: list[Preset], arguments: Arguments) -> Preset:
    """Applying --set forgets which keys were given at their defaults, and the search has other defaults."""
    stacked = Template(presets).build()
    preset = Template([stacked], changes_of(arguments)).build()
    return preset.replace(**{key: getattr(preset, key) for key in stacked.model_fields_set - preset.model_fields_set})


def _search(arguments: Arguments, preset: Preset, prompts: list[str] | None, notes: list[str]) -> Search:
    texts = read_files("texts", arguments.texts, arguments.encoding, notes)
    texts += written_texts(History(), arguments.model) if arguments.history else []
    writing = read_files("writing", arguments.writing, arguments.encoding, notes)
    keys = {key: getattr(arguments, key) for key in ("language", "seeds", "top")}
    return Search(preset, prompts, texts or None, writing, notes=notes, **keys)


def _refuse_search_flags(arguments: Arguments) -> None:
    if flags := [flag for flag in ("texts", "history", "writing", "language") if getattr(arguments, flag)]:
        raise PlaygroundError(f"--{flags[0]}: with --ban there is no search. Leave one of them out.")


def _phrases_table(found: PetPhrases) -> str:
    rows = [
        [each.text, f"{each.uses:,}", f"{each.prompts:,}", _times(each.times), "{}[{}]{}".format(*each.examples[0])]
        for each in found.phrases
    ]
    header = ["phrase", "uses", "prompts", "overuse", "example"]
    return terminal.table([header, *rows]) if rows else "No phrase stands out."


def _trial_table(tried: BanTrial) -> str:
    rows = [
        [
            each.text,
            str(each.before),
            str(each.after),
            ", ".join(terminal.quoted(own.text) + f" ({own.count})" * (own.count > 1) for own in each.replacements),
        ]
        for each in tried.phrases
    ]
    table = [terminal.table([["phrase", "before", "after", "in its place"], *rows]), ""] if tried.texts else []
    return "\n".join([*table, *tried.sentences])


def _times(times: float) -> str:
    """To two figures, as it is an estimate."""
    return f"{float(f'{times:.2g}'):,g}×" if times < 1000 else "over 1,000×"


def _say(*lines: str) -> None:
    for line in lines:
        print(terminal.harmless(line), file=sys.stderr)
