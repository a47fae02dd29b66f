"""The prompts and rules that every measurement uses."""

import random
import re

from playground import Preset

SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}  # llama-cpp-python's defaults
NEGATIVE = "It was a dull and ordinary day."
_OPENINGS = ["In", "During", "After", "Before", "Throughout", "Since", "Until"]
_BIASED = "river night cold stone light door small voice wind dark road old house fire water green bird dream rain hill"
_FILLER = (
    "The harbour master kept a ledger of every boat that came in, with its cargo, its crew and the weather it had met. "
    "Some pages told of herring and salt, others of timber, coal or wool, and a few of boats that never returned. "
)


def prompt(lap):
    """Neighbouring laps begin differently, so that nobody finds the prompt in a cache."""
    return f"{_OPENINGS[lap % len(_OPENINGS)]} the long winter, the keeper of the lighthouse wrote in her diary that"


def long_prompt(vocabulary, lap, length):
    tokens = vocabulary.encode(prompt(lap) + " " + _FILLER * (length // 40))[:length]
    return vocabulary.decode(tokens).decode().rstrip()


def words(vocabulary):
    """The vocabulary's whole words, the common ones first."""
    return [piece.decode().strip() for piece in vocabulary.pieces if re.fullmatch(rb" [a-z]{3,}", piece)]


def idle_bans(vocabulary, count):
    """Phrases that begin with common words, so that the matcher has work to do, and that no story finishes."""
    known, pick = words(vocabulary), random.Random(0).choice
    return [f"{pick(known[:2000])} {pick(known)} {pick(known)}" for _ in range(count)]


def steered(vocabulary, bans, tokens):
    biases = [{"text": word, "bias": 1.5 if place % 2 else -1.5} for place, word in enumerate(_BIASED.split())]
    return Preset(biases=biases, bans=idle_bans(vocabulary, bans), sampling=SAMPLING, max_tokens=tokens)


def for_lap(preset, lap):
    return preset.replace(prompt=prompt(lap), seed=lap)
