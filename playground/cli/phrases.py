"""The command that finds a model's pet phrases, and tries bans on them."""

from dataclasses import replace

from playground.cli import terminal
from playground.cli.commands import Arguments, ask, changes_of, fields_given, presets_of
from playground.cli.terminal import say
from playground.errors import PlaygroundError
from playground.experiments.pet_phrases.search import PetPhrases, with_files_opened
from playground.experiments.pet_phrases.text_files import read_prompts
from playground.experiments.pet_phrases.trial import BanTrial, with_bans
from playground.experiments.template import Template
from playground.operations.experiments import FindPhrasesRequest, TryBansRequest
from playground.preset.files import read_text
from playground.preset.loading import save_preset
from playground.preset.schema import Preset
from playground.serving.history import History
from playground.serving.history_texts import written_texts


def run_phrases(arguments: Arguments) -> None:
    """Print the phrases, and with --try the before-and-after."""
    preset, notes = _stacked(presets_of(arguments), arguments), list[str]()
    file = arguments.prompts and read_text(arguments.prompts, arguments.encoding)
    prompts = read_prompts(file, arguments.prompts.name, notes) if file else None
    phrases, penalty = arguments.ban, arguments.penalty
    with_bans(None, phrases or ["any"], penalty)  # a bad penalty is refused before the search
    found = tried = None
    if phrases:
        _refuse_search_flags(arguments)
        say(*(f"warning: {note}" for note in notes))
    else:
        found = ask(arguments, _search(arguments, preset, prompts))
        found = replace(found, warnings=[*notes, *found.warnings])
        phrases, prompts = [each.text for each in found.phrases], found.fresh_prompts
        if not arguments.json:
            print(_phrases_table(found), flush=True)
        say(found.summary, *(f"warning: {warning}" for warning in found.warnings))
    try:
        if phrases and arguments.out:
            save_preset(with_bans(preset, phrases, penalty), arguments.out)
            say(f"Wrote {arguments.out} with {len(phrases)} {'soft' if penalty else 'hard'} bans added.")
        if phrases and not arguments.cancel.is_set() and (arguments.tries or (arguments.ban and not arguments.out)):
            request = TryBansRequest(
                phrases=phrases, preset=preset, penalty=penalty, prompts=prompts, seeds=arguments.seeds
            )
            tried = ask(arguments, request)
            if not arguments.json:
                print("\n" * bool(found) + _trial_table(tried))
            say(*(f"warning: {warning}" for warning in tried.warnings))
    finally:  # a failure must not cost the search
        if arguments.json:
            print(terminal.as_json((found.to_dict() if found else {}) | {"trial": tried and tried.to_dict()}))


def _stacked(presets: list[Preset], arguments: Arguments) -> Preset:
    """Applying --set forgets which keys were given at their defaults, and the search has other defaults."""
    stacked = Template(presets).build()
    preset = Template([stacked], changes_of(arguments)).build()
    return preset.replace(**{key: getattr(preset, key) for key in stacked.model_fields_set - preset.model_fields_set})


def _search(arguments: Arguments, preset: Preset, prompts: list[str] | None) -> FindPhrasesRequest:
    texts, writing = (with_files_opened(paths, arguments.encoding) for paths in (arguments.texts, arguments.writing))
    texts += written_texts(History(), arguments.model) if arguments.history else []
    own = {"preset": preset, "prompts": prompts, "texts": texts or None, "writing": writing}
    return FindPhrasesRequest.of(**fields_given(FindPhrasesRequest, arguments) | own)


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
