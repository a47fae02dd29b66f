"""Python programs that run the preset on a row: one on any model of this library, and one on a transformers model."""

import re
from pprint import pformat
from textwrap import indent

from playground.formats.writing.report import ExportReport
from playground.preset.cells import columns
from playground.preset.hosting import needs_engine
from playground.preset.schema import Preset
from playground.steering.python_rules import OFFERED

_GALLERY_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_NOT_TRANSFORMERS = re.compile(r"(?is).*\.gguf|..+:.*")  # or a server, a plug-in or one of Ollama's; not C:\\models

_PROGRAM = '''\
"""Runs a preset from Logit Playground. Import `run`, or give each row as an argument, in JSON."""

import functools
import json
import sys

{imports}import playground

PRESET = playground.Preset(
{keys})
{rules}

@functools.cache
def load():
{load}


def run(row=None, **keys):
    """{returns} The row's cells fill the preset's columns, and `keys` replace its own."""
    preset = PRESET.fill(row or {{}}).replace(**keys)
{run}


if __name__ == "__main__":
    for argument in sys.argv[1:] or ["{{}}"]:
        print(run(json.loads(argument)){text})
'''
_IMPORTS = "import torch\nfrom transformers import AutoModelForCausalLM, AutoTokenizer\n\n"
_LOAD = """\
name = {name!r}
device = {device}
model = AutoModelForCausalLM.from_pretrained(name, dtype={dtype}).to(device)
tokenizer = AutoTokenizer.from_pretrained(name)
"""
_WITH_PROCESSOR = """\
model, tokenizer = load()
# With sample=True the preset's samplers and seed pick each token, so the model's own settings are turned off.
processor = playground.logits_processor(preset, tokenizer, model=model, sample=True)
prompt = torch.tensor([processor.prompt_ids], device=model.device)
output = model.generate(
    prompt,
    attention_mask=torch.ones_like(prompt),
    logits_processor=[processor],
    max_new_tokens=preset.max_tokens,
    do_sample=False,
    repetition_penalty=1.0,
)
return processor.text(output[0, prompt.shape[1] :])"""


def write(report: ExportReport) -> str:
    """It holds the whole preset, so every part of it is marked exact."""
    load = f"return playground.load_model({report.model or _GALLERY_MODEL!r}{_options(report, *report.load_options)})"
    return _program(report, "", load, "", as_text=False)


def write_transformers(report: ExportReport) -> str:
    """With the logits processor in the model's own `generate`, unless that would change the text."""
    options, preset = report.load_options, report.given
    name = next((each for each in (report.model, preset.model) if each and not _NOT_TRANSFORMERS.fullmatch(each)), "")
    device = repr(options["device"]) if options.get("device") else '"cuda" if torch.cuda.is_available() else "cpu"'
    dtype = repr(options["dtype"]) if options.get("dtype") else '"float32" if device == "cpu" else "auto"'
    load, run = _LOAD.format(name=name or _GALLERY_MODEL, device=device, dtype=dtype), ""
    if cause := _why_not_processor(report):
        own = _options(report, "context_size", "chat_template")
        load += f"# A logits processor would not do for {cause}, so the library runs this same model object.\n"
        load += f"return playground.load_model(model, tokenizer=tokenizer{own})"
    else:
        load, run = load + "return model, tokenizer", _WITH_PROCESSOR
    program = _program(report, _IMPORTS, load, run, as_text=True)
    if report.model and report.model != name:
        report.usage += " The model in use is not one of transformers, so put yours into load()."
    return program


def _why_not_processor(report: ExportReport) -> str:
    preset = report.given
    causes = [place for place, _ in needs_engine(preset)]
    causes += ["bans that rewind"] if preset.named("bans") and preset.ban_strategy != "mask" else []
    causes += ["bans under a constraint"] if preset.named("bans") and preset.constraints else []
    causes += ["a select"] if "select" in preset.constraints else []  # which writes its option whole, at any length
    causes += ["overflow: trim"] if preset.overflow == "trim" else []
    causes += ["a rule in Python"] if _offered(preset) else []
    causes += ["max_tokens: 0"] if not preset.max_tokens else []
    causes += ["another chat template"] if report.load_options.get("chat_template") else []
    return next(iter(causes), "")


def _program(report: ExportReport, imports: str, load: str, run: str, *, as_text: bool) -> str:
    """Without a body for `run`, it is one call of `generate` on what `load` returns."""
    preset = report.given
    report.all_exact()
    row = ", ".join(f"{column!r}: ..." for column in columns(preset))
    report.usage = f"Import this and call run({row and f'{{{row}}}'}), where Logit Playground is installed."
    if roles := "".join(f"        {role!r}: playground.load_model({_SMALL_MODEL!r}),\n" for role in preset.roles):
        report.usage += " A preset does not name its second models, so put yours into second_models()."
        load = indent(load, "    ") + f"\n\n\n@functools.cache\ndef second_models():\n    return {{\n{roles}    }}"
    else:
        load = indent(load, "    ")
    rules, given = "", ", models=second_models()" * bool(roles)
    if offered := _offered(preset):
        report.usage += " A preset does not hold the code of its Python rules, so put your functions into RULES."
        preset = preset.replace(plugins=[rule for rule in preset.plugins if rule.name not in offered])
        rules = f"RULES = {dict.fromkeys(offered)!r}  # put your function in the place of each None\n"
        given += ", rules=list(RULES.values())"
    call = f"playground.generate(load(), preset{given})"
    return _PROGRAM.format(
        imports=imports,
        keys=indent("".join(_argument(key, value) for key, value in preset.to_dict().items()), "    "),
        rules=rules,
        load=load,
        returns="The text." if as_text else "The result.",
        run=indent(run or f"return {call}{'.text' * as_text}", "    "),
        text="" if as_text else ".text",
    )


def _offered(preset: Preset) -> list[str]:
    """The rules that it turns on and that only this server has, so that their names would mean nothing to a program."""
    return [rule.name for _, rule in preset.named("plugins") if rule.name in OFFERED.get({})]


def _options(report: ExportReport, *keys: str) -> str:
    return "".join(f", {key}={value!r}" for key, value in report.load_options.items() if key in keys)


def _argument(key: str, value: object) -> str:
    if len(repr(value)) < 100 or isinstance(value, str):
        return f"{key}={value!r},\n"
    if isinstance(value, list):
        return f"{key}=[\n" + "".join(f"    {item!r},\n" for item in value) + "],\n"
    return f"{key}=" + pformat(value, width=100, sort_dicts=False).replace("\n", "\n " + " " * len(key)) + ",\n"
