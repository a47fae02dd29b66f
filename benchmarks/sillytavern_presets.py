"""Imports every file in a checkout of SillyTavern's default/content/presets, and checks how each was read.

A file's folder says what it is. What it means is worked out here a second time, without the importer's tables.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

from benchmarks.command import print_table
from playground import PlaygroundError
from playground.preset.loading import open_preset

KINDS = {
    "context": "SillyTavern context template",
    "instruct": "SillyTavern instruct template",
    "kobold": "SillyTavern KoboldAI preset",
    "moving-ui": "SillyTavern MovingUI layout",
    "novel": "SillyTavern NovelAI preset",
    "openai": "SillyTavern chat-completion preset",
    "quick-replies": "SillyTavern quick-reply set",
    "reasoning": "SillyTavern reasoning template",
    "sysprompt": "SillyTavern system prompt",
    "textgen": "SillyTavern preset",
}
OFF = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "typical_p": 1, "repetition_penalty": 1}
OFF |= {"frequency_penalty": 0, "presence_penalty": 0}
THEIR_NAMES = {
    "temperature": ["temp"],
    "typical_p": ["typical"],
    "repetition_penalty": ["rep_pen"],
    "frequency_penalty": ["freq_pen", "repetition_penalty_frequency"],
    "presence_penalty": ["presence_pen", "repetition_penalty_presence"],
}
NOVELAI_ORDER = {
    "temperature": 0,
    "top_k": 1,
    "top_p": 2,
    "tail_free_sampling": 3,
    "top_a": 4,
    "typical_p": 5,
    "min_p": 10,
}
NO_COUNTERPART = {"top_a": 0, "tfs": 1, "tail_free_sampling": 1, "mirostat": 0, "mirostat_mode": 0, "num_beams": 1}
NO_COUNTERPART |= {"epsilon_cutoff": 0, "eta_cutoff": 0, "penalty_alpha": 0, "no_repeat_ngram_size": 0}


def meaning(folder, data):
    """The values that the preset must have, by key. Nothing for a file that should be refused."""
    if folder == "sysprompt":
        return {"system": data["content"]} if data["content"].strip() else {}
    if folder == "instruct":
        return {"stop": data["stop_sequence"].strip().split("\n")} if data["stop_sequence"].strip() else {}
    if folder not in ("textgen", "kobold", "novel", "openai"):
        return {}
    wanted = {
        key: next((data[name] for name in [key, *THEIR_NAMES.get(key, [])] if name in data), off)
        for key, off in OFF.items()
    }
    if data.get("dynatemp"):
        wanted["temperature"] = (data["min_temp"] + data["max_temp"]) / 2
    if data.get("do_sample") is False:
        wanted["temperature"] = 0
    if wanted["top_p"] == 0:
        wanted |= {"top_p": 1, "top_k": 1}
    length = {"novel": "max_length", "openai": "openai_max_tokens"}.get(folder, "genamt")
    return wanted | ({"max_tokens": data[length]} if length in data else {})


def check(path):
    """Whether the file was read or refused, and what is wrong with that."""
    folder, data = path.parent.name, json.loads(path.read_text(encoding="utf-8"))
    if folder == "novel":  # a sampler that the order leaves out is off
        data = {
            key: value for key, value in data.items() if key not in NOVELAI_ORDER or NOVELAI_ORDER[key] in data["order"]
        }
    kind, wanted = KINDS.get(folder, folder), meaning(folder, data)
    try:
        imported = open_preset(path)
    except PlaygroundError as error:
        return "refused", [str(error)] if wanted or kind not in str(error) else []
    read = dict(imported.preset) | dict(imported.preset.sampling)
    faults = [f"{key} is {read[key]!r}, not {value!r}" for key, value in wanted.items() if read[key] != value]
    if imported.format != kind or not wanted:
        faults.append(f"it was read as {imported.format}")
    reported = {note.text.partition(":")[0] for note in imported.notes if note.kind == "left_out"}
    on = {key for key, off in NO_COUNTERPART.items() if data.get(key) not in (None, 0, off)}
    faults += [
        f"the notes are wrong about {key}"
        for key in on ^ (reported & NO_COUNTERPART.keys())
        if folder != "novel" or key != "mirostat"
    ]
    return "read", faults


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("folder", type=Path, help="SillyTavern's default/content/presets")
    paths = sorted(arguments.parse_args().folder.glob("*/*.json"))
    if not paths:
        arguments.error("that folder has no subfolders with .json files in them")
    counts = Counter()
    for path in paths:
        outcome, faults = check(path)
        counts[path.parent.name, "wrong" if faults else outcome] += 1
        for fault in faults:
            print(f"WRONG: {path.parent.name}/{path.name}: {fault}")
    outcomes = ["read", "refused", "wrong"]
    folders = sorted({folder for folder, _ in counts})
    print_table(["folder", *outcomes], [[folder, *(counts[folder, each] for each in outcomes)] for folder in folders])
    sys.exit(any(outcome == "wrong" for _, outcome in counts))


if __name__ == "__main__":
    main()
