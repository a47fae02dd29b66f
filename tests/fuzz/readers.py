"""Each reader of users' input, as a function that takes dice, damages a valid sample, and reads it."""

import base64
import json
import zlib
from functools import cache
from pathlib import Path

import playground
from playground import Preset
from playground.cli import terminal
from playground.experiments.experiment import Experiment
from playground.experiments.template import Template, read_change, read_sweep
from playground.exporting import FORMATS, export
from playground.formats.importing import read_file
from playground.preset.encoding import decode
from playground.preset.links import from_link, to_link
from playground.preset.syntax import parse, to_yaml
from playground.runs.notes import notes_of
from playground.runs.result import sides_of
from playground.runs.saved import read_result
from tests.fuzz import mutations
from tests.support.table_model import BYTES, CHATML, CHATML_TOKENS, TableModel

FIXTURES = Path(__file__).parents[1] / "fixtures"
SCHEMA = {
    "type": "object",
    "properties": {"a": {"$ref": "#/$defs/a"}, "b": {"type": "array", "items": {"enum": [1, "x"]}, "maxItems": 2}},
    "required": ["a"],
    "$defs": {"a": {"anyOf": [{"type": "string", "pattern": "^r.d$"}, {"type": "integer", "minimum": 0}]}},
}
CALL = {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {"a": 1}, "id": "1"}]}
PRESETS = [
    {"bans": ["red", {"regex": r"(b\w+){2}"}, {"repeat": 2}, {"text": "s*", "wildcards": True, "penalty": 2}]},
    {"bans": [{"text": "e", "match": "substring"}], "ban_strategy": "lookahead", "lookahead": {"branches": 2}},
    {"biases": [{"text": "red sky", "bias": 9, "times": 1, "when": {"after": "a$", "candidates": ["is"], "top_k": 3}}]},
    {"biases": [{"ids": [1], "bias": "-inf"}, {"sequence": [1, 2], "bias": 2, "shape": "ramp"}], "watch": ["red"]},
    {"sampling": dict(Preset().sampling) | {"dry_multiplier": 1, "top_k": 9, "xtc_probability": 1}, "stop": ["."]},
    {"negative_prompts": [{"text": "blue", "scale": 2}], "guidance_min_p": 0.1, "prefill": " a", "prefill_ids": [1]},
    {"select": {"options": ["red", "red sky"], "method": "pmi", "domain": "a", "end": ".", "offsets": {"red": 1}}},
    {"script": [{"feed": " is", "regex": "[a-c]+", "name": "x", "max_tokens": 2}, {"bans": ["a"], "max_tokens": 1}]},
    {"json_schema": SCHEMA},
    {"prompt_format": "chat", "history": [CALL], "tools": {"functions": [{"name": "f", "parameters": SCHEMA}]}},
    {"prompt_format": "chat", "thinking": True, "max_thinking_tokens": 1, "template_date": "2026-01-31", "system": "a"},
]
PRESETS = [{"prompt": "the sky ", "seed": 1, "max_tokens": 4, "max_rewinds": 5, "trace_top_k": 2} | p for p in PRESETS]
GRAMMARS = [
    'root ::= item ("," ws item){1,3} # a list\nitem ::= [a-z\\x41\\u00e9]+ | "\\"" [^"\\\\]* "\\""\nws ::= " "?',
    'root ::= (\n  "a" root? | . <[1]> | !<|im_end|>\n)* end\nend ::= | "\\n"{2,}',
    'start: A b~1..2 | %json {"type": "integer"}\nb[max_tokens=2]: /[a-z]+/i\nA: "x" ("y" | "z")*\n%ignore " "',
]
ROWS = [
    'Title\n\ntext;label\n"a; ""b""";yes\nc;no\n',
    "text,label\r\na,1\r\n,\r\n",
    '{"text": "a", "label": 1}\n{"Text": ["b"], "label": null}\n',
    '```json\n[{"text": "a", "label": true}]\n```',
]
CHANGES = ["biases.0.bias=-2,0,+.5", 'prompt="a, b",c', "bans[1]={regex: b}", "stop=[a]", "sampling.top_k=4,null"]


@cache
def model():
    pieces = [" red", " blue", " sky", " is", "the", *BYTES]
    return TableModel(pieces, chat_template=CHATML, specials=CHATML_TOKENS, context_size=600)


@cache
def files():
    paths = [*sorted((FIXTURES / "imports").iterdir()), FIXTURES / "v1" / "preset.yaml"]
    return [(path.name, decode(path.read_bytes()).text) for path in paths]


def as_bytes(dice, text):
    encoding = dice.choice(["utf-8"] * 9 + ["utf-16", "cp1252"])
    return text.encode(encoding, "replace" if encoding == "cp1252" else "surrogatepass")


def use(preset):
    """What a user does with a preset that has opened."""
    assert Preset.from_dict(parse(to_yaml(preset.to_dict()))).to_dict().keys() == preset.to_dict().keys()
    for key in FORMATS:
        export(preset, key, model().vocabulary)
    short = [entry.model_copy(update={"max_tokens": min(entry.max_tokens, 4)}) for entry in preset.script]
    limits = {"max_tokens": min(preset.max_tokens, 4), "max_rewinds": min(preset.max_rewinds, 5), "script": short}
    both = playground.compare(model(), preset.model_copy(update=limits))
    json.dumps(both.to_dict(), allow_nan=False)
    for step in range(min(2, len(both.guided.steps))):
        both.explain(step)


def presets(dice):
    sample = dice.choice(PRESETS)
    damaged = parse(mutations.text(dice, to_yaml(sample))) if dice.random() < 0.3 else mutations.data(dice, sample)
    use(Preset.from_dict(damaged))


def links(dice):
    sample = dice.choice(PRESETS)
    content = dice.choice([mutations.text(dice, json.dumps(sample)), json.dumps(mutations.data(dice, sample))])
    packed = "#preset=" + base64.urlsafe_b64encode(zlib.compress(as_bytes(dice, content))).decode()
    to_link(from_link(dice.choice([packed, mutations.text(dice, to_link(sample, "http://localhost/"))])), "")


def importers(dice):
    name, text = dice.choice(files())
    if name.endswith((".json", ".kcpps")) and dice.random() < 0.7:
        text = json.dumps(mutations.data(dice, json.loads(text)))
    else:
        text = mutations.text(dice, text)
    read_file(decode(as_bytes(dice, text)), dice.choice([name, ""])).preset.to_dict()


def rows(dice):
    texts = [dice.choice(ROWS), dice.choice(CHANGES), dice.choice(CHANGES)]
    damaged = dice.choice([0, 0, 0, 1, 2])
    texts[damaged] = mutations.text(dice, texts[damaged])
    preset = {"prompt": "{{text}}", "max_tokens": 1, "bans": ["{{label}}"], "biases": [{"text": "a", "bias": 1}]}
    changes = [read_change(texts[2])] if damaged == 2 else []
    data = decode(as_bytes(dice, texts[0]))
    experiment = Experiment(Template.of(preset, changes=changes), data=data, label="label", sweep=read_sweep(texts[1]))
    experiment.evaluation(model(), list(next(experiment.batches(model())))).to_csv()


@cache
def saved_run(number):
    return playground.generate(model(), **PRESETS[number]).to_dict()


def runs(dice):
    sample = saved_run(dice.randrange(len(PRESETS)))
    part = dice.choice([key for key in sample if key != "preset"] + ["steps"] * 12 + ["selections", "rewinds"] * 3)
    result = read_result(sample | {part: mutations.data(dice, sample[part])})
    notes_of(sides_of(result))
    for step in range(len(result.steps)):
        terminal.step_table(result, step)
    terminal.footer(result)
    playground.resume(model(), result, at=dice.choice([None, 0, 1]), max_tokens=1)
    playground.what_if(model(), result, 0, result.preset)


def grammars(dice):
    playground.generate(model(), prompt="a", max_tokens=3, seed=1, grammar=mutations.text(dice, dice.choice(GRAMMARS)))
