"""What each `conditioning` costs on a real model, and how likely the model finds the text that it gives.

python -m benchmarks.conditioning --model MODEL
"""

from __future__ import annotations

import argparse
from statistics import mean, stdev
from typing import Any

import playground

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    model = playground.load_model(arguments.model, threads=arguments.threads)
    print(
        "| rule | conditioning | texts found | tokens evaluated a run | mean log-probability |\n" + "| --- " * 5 + "|"
    )
    for task, keys in TASKS.items():
        for method in ("local", "particles", "exact"):
            keys = keys | {"conditioning": method, "sampling": {"temperature": 0.8}, "trace_top_k": 0}
            runs = [playground.generate(model, seed=seed, **keys) for seed in range(arguments.seeds)]
            logprobs = [run.mean_logprob for run in runs if run.mean_logprob is not None]
            spread = f"{mean(logprobs):.2f} ± {stdev(logprobs) / len(logprobs) ** 0.5:.2f}" if logprobs[1:] else ""
            cost = mean(run.usage.evaluated_tokens for run in runs)
            print(f"| {task} | {method} | {len(logprobs)} of {len(runs)} | {cost:.0f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
