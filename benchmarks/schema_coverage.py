"""How many real JSON Schemas compile, and whether a value that is called complete is ever invalid.

python -m benchmarks.schema_coverage FOLDER    # the data folder of a clone of guidance-ai/jsonschemabench

A random byte model writes a value for each. The judge is the jsonschema package's own validator, without our changes.
"""

from __future__ import annotations

import argparse
import json
import random
from collections import Counter
from pathlib import Path
from typing import Any

import jsonschema
import numpy as np
from referencing import Registry

import playground
from playground.steering.grammar import compiles
from tests.support.table_model import BYTES, TableModel, noise


def eager_model(seed: int) -> TableModel:
    """Random, but it likes to close a string, a list or an object, so that most values get finished."""
    random_logits = noise(seed, spread=1.5)

    def table(model: TableModel, tokens: tuple[int, ...]) -> Any:
        logits = random_logits(model, (*tokens[-64:], len(tokens)))
        logits[128:256] -= 6
        logits[model.ids('"', ",", "}", "]")] += np.array([4, 2, 2, 2])
        logits[model.ids("e", "E")] -= 3  # most random exponents overflow
        return logits

    return TableModel(BYTES, table)


def judge(schema: dict[str, Any], text: str) -> str:
    """`valid`, `invalid`, or `no verdict` where the judge cannot read the schema."""
    validator = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        return "valid" if validator(schema, registry=Registry()).is_valid(json.loads(text)) else "invalid"
    except Exception:
        return "no verdict"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    paths = random.Random(arguments.seed).sample(sorted(arguments.folder.glob("*/*.json")), arguments.sample)
    counts = Counter[str]()
    for number, path in enumerate(paths):
        schema = json.loads(path.read_text(encoding="utf-8"))
        counts["compile unchanged"] += compiles(schema)
        try:
            keys = {"prompt": "Q:", "seed": number, "max_tokens": 600, "trace_top_k": 0}
            result = playground.generate(eager_model(number), json_schema=schema, **keys)
        except playground.PlaygroundError as error:
            counts["refused"] += 1
            print(f"{path.name}: refused: {str(error)[:150]!r}")
            continue
        counts["compile"] += 1
        outcome = result.finish_reason
        if outcome in ("complete", "invalid"):
            verdict = judge(schema, result.text)
            if verdict != {"complete": "valid", "invalid": "invalid"}[outcome]:
                print(f"{path.name}: {outcome}, judged {verdict}: {result.text[:100]} {result.warnings[-1:]}")
            outcome += f", judged {verdict}"
        counts[f"ended {outcome}"] += 1
    for name, count in sorted(counts.items()):
        print(f"{name}: {count:,} ({count / len(paths):.1%})")


if __name__ == "__main__":
    main()
