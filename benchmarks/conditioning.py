"""What each `conditioning` costs on a real model, and how likely the model finds the text that it gives."""

from __future__ import annotations

import argparse
import time
from statistics import mean, stdev
from typing import Any

import playground
from backends import Backend
from benchmarks import command

ANIMAL = {
    "type": "object",
    "properties": {
        "animal": {"type": "string", "maxLength": 16},
        "legs": {"type": "integer", "minimum": 0, "maximum": 8},
    },
    "required": ["animal", "legs"],
    "additionalProperties": False,
}
TASKS: dict[str, dict[str, Any]] = {
    "ban": {"prompt": "The tallest mountain on Earth is", "bans": ["Everest"], "max_tokens": 12},
    "schema": {"prompt": "An animal and its number of legs, as JSON:\n", "json_schema": ANIMAL, "max_tokens": 32},
}


def measure(model: Backend, options: argparse.Namespace) -> list[str]:
    rows = []
    for task, keys in TASKS.items():
        for method in ("local", "particles", "exact"):
            keys, began = keys | {"conditioning": method, "sampling": {"temperature": 0.8}}, time.process_time()
            runs = [playground.generate(model, seed=seed, **keys) for seed in range(options.seeds)]
            seconds = (time.process_time() - began) / len(runs)
            logprobs = [run.mean_logprob for run in runs if run.mean_logprob is not None]
            spread = f"{mean(logprobs):.2f} ± {stdev(logprobs) / len(logprobs) ** 0.5:.2f}" if logprobs[1:] else ""
            cost = mean(run.usage.evaluated_tokens for run in runs)
            rows.append([task, method, f"{len(logprobs)} of {len(runs)}", f"{cost:.0f}", f"{seconds:.1f}", spread])
            command.progress(*rows[-1], *(repr(run.text) for run in runs))
    header = ["rule", "conditioning", "found a text", "tokens evaluated", "CPU seconds", "mean log-probability"]
    command.print_table(header, rows)
    return []


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=20)
    command.run(arguments, measure)
