"""Tool calls with and without the grammar, on rows of {prompt, functions, answer} such as BFCL's."""

import json
import re
from collections import Counter
from pathlib import Path

import jsonschema

import playground
from benchmarks import command

MEASURES = ["finished", "holds a call", "real function", "valid arguments", "right function", "right and valid"]


def first_call(text):
    """The first JSON object with a name, anywhere in the text: prose and code fences around it are forgiven."""
    for brace in re.finditer(r"\{", text):
        try:
            value = json.JSONDecoder().raw_decode(text, brace.start())[0]
        except ValueError:
            continue
        if isinstance(value.get("name"), str):
            return value
    return None


def judge(row, result):
    """The measures that a result meets, from its text alone."""
    schemas = {function["name"]: function.get("parameters", {}) for function in row["functions"]}
    call = first_call(result.text)
    real = call is not None and call["name"] in schemas
    valid = real and jsonschema.Draft202012Validator(schemas[call["name"]]).is_valid(call.get("arguments"))
    right = real and call["name"] == row["answer"]
    met = [result.finish_reason in ("complete", "eos"), call is not None, real, valid, right, right and valid]
    return [measure for measure, holds in zip(MEASURES, met, strict=True) if holds]


def measure(model, options):
    rows = [json.loads(line) for line in options.rows.read_text(encoding="utf-8").splitlines()][: options.limit]
    guided, unguided, broken = Counter(), Counter(), []
    for number, row in enumerate(rows, 1):
        preset = playground.Preset(
            prompt_format="chat",
            prompt=row["prompt"],
            tools={"functions": row["functions"], "format": "json"},
            max_tokens=options.max_tokens,
            sampling={"temperature": 0},
        )
        both = playground.compare(model, preset)
        met = judge(row, both.guided)
        guided.update(met)
        unguided.update(judge(row, both.unguided))
        if "finished" in met:
            reported = [{"name": call.name, "arguments": call.arguments} for call in both.guided.tool_calls]
            if "valid arguments" not in met or reported != [first_call(both.guided.text)]:
                broken.append(f"row {number} finished without a valid call: {both.guided.text!r}")
        command.progress(number, both.guided.finish_reason, repr(both.guided.text), "|", repr(both.unguided.text))
    command.print_table(
        [f"of {len(rows)} rows", "with the grammar", "without"],
        [[name, guided[name], unguided[name]] for name in MEASURES],
    )
    print(f"\nA random function would be right in {sum(1 / len(row['functions']) for row in rows):.0f}.")
    return broken if guided["finished"] else ["no call finished"]


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("rows", type=Path, help="a JSON Lines file")
    arguments.add_argument("--limit", type=int, help="use only the first rows")
    arguments.add_argument("--max-tokens", type=int, default=128)
    command.run(arguments, measure)
