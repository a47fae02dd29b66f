"""How far a derived rule moves its token in contexts that it was not derived from."""

import json
from pathlib import Path
from statistics import fmean

import playground
from benchmarks import command
from playground import derive

BIAS = -10


def strength(model, rule, context):
    """The share of the bias that a real run adds to the word's first token."""
    preset = playground.Preset(prompt=context, biases=[rule], watch=[rule.text], max_tokens=1, seed=0)
    step = playground.generate(model, preset).steps[0]
    place = [token.id for token in step.candidates].index(model.vocabulary.encode(rule.text)[0])
    return (step.stages[-1].logits[place] - step.stages[0].logits[place]) / BIAS


def measure(model, options):
    rows, broken = [], []
    for case in json.loads(options.contexts.read_text(encoding="utf-8"))["cases"]:
        for count in (1, len(case["like"])):
            rule = derive(model, case["word"], case["like"][:count], case["unlike"][:count], bias=BIAS).rule
            command.progress(case["word"], count, rule.when)
            like, unlike = ([strength(model, rule, text) for text in case[key]] for key in ("new_like", "new_unlike"))
            ordered = fmean((one > other) + (one == other) / 2 for one in like for other in unlike)
            moved = [f"{fmean(side) * BIAS + 0:.1f}" for side in (like, unlike)]
            acted = [f"{sum(value > 0 for value in side)} of {len(side)}" for side in (like, unlike)]
            rows.append([f"`{case['word']}`", count, *moved, *acted, f"{ordered:.2f}"])
            if fmean(like) <= fmean(unlike):
                broken.append(f"{case['word']!r}, from {count} a side, moves no more in like contexts than in unlike")
    header = ["word", "examples a side", "mean move: like", "unlike", "acted in: like", "unlike", "AUC"]
    command.print_table(header, rows)
    return broken


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("contexts", type=Path, nargs="?", default=Path(__file__).with_suffix(".json"))
    command.run(arguments, measure)
