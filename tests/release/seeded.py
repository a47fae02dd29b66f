"""The seeded runs whose traces are pinned: each kind of rule, alone and in pairs, on a table model."""

import playground
from tests.support.table_model import ASCII, CHATML, CHATML_TOKENS, TableModel, noise

WORDS = [" red", " blue", " cat", " the", " sky", " is", " New", " York", ".", ": ", "\n"]
THINKING = CHATML + "<think>\n"
TOOLS = [{"name": "paint", "parameters": {"type": "object", "properties": {"hue": {"enum": ["red", "blue"]}}}}]
OPTIONS = ["red", "blue cat", "New", "New York"]
BIASES = [{"text": "cat", "bias": 2, "times": 2}, {"text": "sky", "bias": "-inf"}]

PRESETS = {
    "plain": {},
    "greedy": {"sampling": {"temperature": 0}},
    "cuts": {"sampling": {"temperature": 0.7, "top_k": 8, "top_p": 0.9, "min_p": 0.05}},
    "rare cuts": {"sampling": {"temperature": 1.5, "temperature_last": True, "typical_p": 0.9, "top_n_sigma": 1}},
    "xtc": {"sampling": {"xtc_probability": 0.6, "xtc_threshold": 0.08}},
    "penalties": {"sampling": {"repetition_penalty": 1.4, "frequency_penalty": 0.5, "presence_penalty": 0.3}},
    "dry": {"prompt": " the sky is the sky", "sampling": {"dry_multiplier": 2, "dry_allowed_length": 1}},
    "healing": {"prompt": " the sky "},
    "stop": {"stop": ["e s", "d "], "max_tokens": 20},
    "prefill": {"prefill": " red", "prefill_ids": [2, 3], "watch": ["York"]},
    "biases": {"biases": [*BIASES, {"sequence": [6, 7], "bias": 3, "shape": "last"}]},
    "conditional": {"biases": [{"text": "red", "bias": 4, "when": {"candidates": ["cat", "is"], "top_k": 4}}]},
    "negative": {"negative_prompts": [{"text": " red", "scale": 2}, {"mode": "last_token"}], "guidance_min_p": 0.1},
    "rewind": {"bans": ["red", "the", {"regex": "s [a-z]"}, {"repeat": 2}]},
    "soft": {"bans": [{"text": "red", "penalty": 1}, {"text": "the", "penalty": 2}, {"text": "cat", "penalty": 1}]},
    "mask": {"bans": ["red", "the sky", {"text": "cat", "penalty": 1}], "ban_strategy": "mask"},
    "lookahead": {"bans": ["red", "is"], "ban_strategy": "lookahead", "lookahead": {"branches": 3, "tokens": 2}},
    "regex": {"regex": "( red| blue| cat){3} and [0-9]", "bans": ["red"], "biases": BIASES},
    "dead end": {"regex": " red", "bans": ["red"]},
    "schema": {"json_schema": {"type": "array", "items": {"enum": ["red", 1]}, "minItems": 2}},
    "gbnf": {"grammar": 'root ::= (" red" | " cat")+ "."'},
    "tools": {"prompt_format": "chat", "tools": {"functions": TOOLS}, "max_tokens": 22},
    "thought": {"prompt_format": "chat", "thinking": True, "regex": "[ab]{2}", "biases": [{"ids": [11], "bias": 9}]},
    "select": {"select": {"options": OPTIONS}, "bans": ["red"], "biases": BIASES},
    "pmi": {"select": {"options": OPTIONS, "method": "pmi", "end": "."}, "negative_prompts": [" cat"]},
    "beam": {"prompt_format": "chat", "select": {"options": OPTIONS, "method": "beam", "list_in_prompt": True}},
    "script": {
        "script": [
            {"feed": " cat: ", "name": "first", "max_tokens": 4, "stop": "e"},
            {"feed": " is", "name": "hue", "select": {"options": OPTIONS}},
            {"regex": "[0-9]{2}", "biases": BIASES},
        ]
    },
}


def wordy(model, tokens):
    logits = noise(seed=1, spread=1.0, memory=3)(model, tokens)
    logits[len(WORDS) :] -= 7
    return logits


def table_model(name="plain"):
    template = THINKING if name == "thought" else CHATML
    return TableModel([*WORDS, "</think>", *ASCII], wordy, chat_template=template, specials=CHATML_TOKENS)


def seeded_run(name):
    """A comparison's JSON, less what depends on the machine and the clock."""
    keys = {"prompt": " the sky is", "seed": 7, "max_tokens": 8, "trace_top_k": 2} | PRESETS[name]
    both = playground.compare(table_model(name), playground.Preset(**keys)).to_dict()
    for side in ("guided", "unguided"):
        del both[side]["environment"], both[side]["usage"]["seconds"]
    del both["unguided"]["steps"]  # the same code as the guided side of "plain"
    return both
