"""A sample of each format, and the preset that it means in its own tool."""

import math
from pathlib import Path

from playground import Preset

FOLDER = Path(__file__).parents[1] / "fixtures" / "imports"
NEVER = -math.inf


def per_token(text, bias):
    return {"text": text, "bias": bias, "exact": True, "shape": "flat"}


def substring(text, **keys):
    return {"text": text, "match": "substring", **keys}


EXPECTED = {
    "sillytavern.json": Preset(
        max_tokens=80,
        sampling={
            "temperature": 0.7,
            "temperature_last": True,
            "top_p": 0.9,
            "repetition_penalty": 1.1,
            "penalty_window": 512,
            "dry_multiplier": 0.8,
            "dry_breakers": ["\n", "Zoë:"],
        },
        negative_prompts=[{"text": "Be vague.", "scale": 1.5, "mode": "replace"}],
        biases=[
            per_token("Well", -4),
            {"ids": [21, 22], "bias": -1.5},
            per_token(" plum", 2),
            {"ids": [11, 12], "bias": NEVER},
        ],
        bans=[substring(" crème de la"), "quaint"],
    ),
    "sillytavern-master.json": Preset(
        name="Café",
        prompt_format="chat",
        system="Serve {{user}} in the café.",
        ignore_eos=True,
        sampling={"temperature": 1.2, "top_k": 1},
    ),
    "sillytavern-chat.json": Preset(
        biases=[per_token("Voilà", -100), per_token("[A", -5), per_token("{x}", 1), {"ids": [7, 8], "bias": 2}]
    ),
    "koboldcpp.json": Preset(
        memory="A café.\n",
        prompt="The waiter",
        max_tokens=30,
        stop=["You:"],
        sampling={"temperature": 0.8, "top_p": 0.95, "temperature_last": True},
        bans=[substring("a beat passed"), {"regex": r"\n\n"}],
        biases=[{"ids": [5, 6], "bias": NEVER}, {"ids": [9], "bias": 100}],
        json_schema={"type": "boolean"},
    ),
    "koboldcpp-lite.json": Preset(
        max_tokens=50,
        seed=12,
        stop=["\nZoë:", "END"],
        ignore_eos=True,
        sampling={"temperature": 0.5, "typical_p": 0.8},
        bans=[substring("mere moments"), substring("a blur")],
        biases=[{"ids": [40], "bias": -3}],
    ),
    "llama-cpp.json": Preset(
        prompt="Déjà vu is",
        seed=4,
        sampling={"temperature": 0.3, "top_k": 20, "repetition_penalty": 1.3},
        biases=[
            {"ids": [30], "bias": 1},
            {"ids": [30], "bias": 0.5},
            {"ids": [31], "bias": NEVER},
            per_token("plum", -2),
        ],
        grammar="root ::= [a-z]+",
    ),
    "openai.json": Preset(
        prompt_format="chat",
        system="Be brief.",
        history=[{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}],
        prompt="Name a café.",
        max_tokens=20,
        stop=["END"],
        sampling={"temperature": 0.2, "presence_penalty": 0.5},
        biases=[{"ids": [50], "bias": -100}, {"text": "plum", "bias": 3}],
        json_schema={"type": "string"},
    ),
    "openai-map.json": Preset(
        biases=[{"ids": [50], "bias": -100}, {"ids": [51], "bias": 2.5}, {"text": "café", "bias": 1}]
    ),
    "generation_config.json": Preset(
        sampling={"temperature": 0.6, "top_k": 50},
        negative_prompts=[{"scale": 2, "mode": "last_token"}],
        biases=[
            {"sequence": [62, 63], "bias": NEVER, "shape": "last"},
            {"sequence": [64], "bias": 1.5, "shape": "last"},
            {"sequence": [60, 61], "bias": NEVER, "shape": "last"},
            {"ids": [65], "bias": NEVER},
        ],
    ),
    "webui.yaml": Preset(
        max_tokens=25,
        stop=["\nYou:", "a, b"],
        sampling={"temperature": 0.9, "repetition_penalty": 1.05, "penalty_window": 1024, "xtc_probability": 0.5},
        negative_prompts=[{"text": "Write a résumé.", "scale": 1.2, "mode": "replace"}],
        biases=[{"ids": [70, 71], "bias": NEVER}],
    ),
    "Modelfile": Preset(
        prompt_format="chat",
        system='You serve in a "café".\n# Be brief.',
        history=[{"role": "user", "content": "Tea, please."}, {"role": "assistant", "content": "At once."}],
        max_tokens=40,
        stop=["Guest: ", "<end>"],
        sampling={"temperature": 0.4, "temperature_last": True, "repetition_penalty": 1.2, "penalty_window": 64},
    ),
    "ollama.json": Preset(
        prompt_format="chat",
        system="Be brief.",
        prompt="Name a café.",
        json_schema={"type": "object"},
        thinking=True,
        template_variables={"reasoning_effort": "low"},
        max_tokens=9,
        stop=["END"],
        seed=5,
        sampling={"temperature": 0, "temperature_last": True},
    ),
    "answer.gbnf": Preset(grammar=(FOLDER / "answer.gbnf").read_text(encoding="utf-8")),
    "schema.json": Preset(
        json_schema={"description": "A café", "type": "object", "properties": {"open": {"type": "boolean"}}}
    ),
    "lm-studio.json": Preset(
        name="Café",
        prompt_format="chat",
        system="Be brief.",
        max_tokens=90,
        stop=["END"],
        sampling={"temperature": 0.3, "min_p": 0.1, "temperature_last": True},
        biases=[{"ids": [7], "bias": NEVER}],
        json_schema={"type": "string"},
    ),
    "lm-studio-old.json": Preset(
        name="Café",
        prompt_format="chat",
        system="Be brief.",
        stop=["Guest:"],
        sampling={"temperature": 0.2, "temperature_last": True},
    ),
    "koboldcpp.kcpps": Preset(
        max_tokens=300,
        thinking=True,
        bans=[substring("a blur")],
        sampling={"temperature": 0.6, "top_k": 20, "temperature_last": True},
    ),
    "sillytavern-system.json": Preset(name="Café", prompt_format="chat", system="Serve {{user}}."),
    "sillytavern-instruct.json": Preset(name="Café", stop=["<end>"]),
    "sillytavern-novelai.json": Preset(
        max_tokens=70,
        sampling={"temperature": 1.4, "top_p": 0.8, "order": ["top_p", "temperature"]}
        | {"repetition_penalty": 2.5, "presence_penalty": 0.2, "penalty_window": 1000},
        bans=["café"],
    ),
    "sillytavern-chat-preset.json": Preset(
        prompt_format="chat", system="Serve in a café.\n\nBe brief.", max_tokens=200, sampling={"temperature": 0.9}
    ),
    "antislop.json": Preset(bans=[substring("lustre", penalty=round(math.log(2), 7)), substring(" façade")]),
    "antislop-counts.json": Preset(bans=["let out a breath", "wasn’t sure"]),
    "regexes.txt": Preset(bans=[{"regex": r"(?i)\bnot \w+, but\b"}, {"regex": r"Café\s+\d{1,2}"}]),
    "phrases.txt": Preset(
        bans=["touch base", "yes, and", "naïve", substring(" utilis")], biases=[{"ids": [80, 81], "bias": NEVER}]
    ),
    "biases.csv": Preset(
        biases=[
            {"text": text, "bias": bias}
            for text, bias in [("plum", 2), ("café", -1.5), ("no, never", -4), ('a "gem"', 0.25), ("whilst", NEVER)]
        ]
    ),
}


def sample(name):
    return (FOLDER / name).read_text(encoding="utf-8")
