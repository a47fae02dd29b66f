"""What models wrote in the history's runs, for the phrase finder."""

from __future__ import annotations

import json

from playground.errors import PlaygroundError
from playground.experiments.pet_phrases.ranking import ModelText
from playground.serving.history import History

LATEST = 200  # runs


def written_texts(history: History, model: str | None = None) -> list[ModelText]:
    """Of the latest finished runs, or of one model's. A run's unguided side is taken if it has one."""
    entries = history.entries("run")
    texts = []
    for entry in [each for each in entries if model in (None, each["heading"].get("model"))][:LATEST]:
        lines = stored.lines.split("\n") if (stored := history.read(entry["id"])) else []
        # Most lines are steps, which are too many to parse for nothing.
        messages = map(json.loads, (line for line in lines if '"prompt_text"' in line))
        sides = {each["side"]: each["result"] for each in messages if each.get("type") == "done"}
        if result := sides.get("unguided") or sides.get("guided"):
            texts.append(ModelText(result["answer"], result["prompt_text"]))
    if not texts:
        models = ", ".join(sorted({str(each["heading"]["model"]) for each in entries if "model" in each["heading"]}))
        others = f" It has runs of {models}." if model and models else " Write something in the page first."
        raise PlaygroundError(f"The history has no finished run{f' of {model}' if model else ''}.{others}")
    return texts
