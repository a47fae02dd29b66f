"""A table model that writes common English words at their real frequencies, with phrases planted among them."""

import math
from functools import cache
from itertools import pairwise

import numpy as np
import wordfreq

from playground import Preset
from tests.support.table_model import ASCII, CHATML, CHATML_TOKENS, TableModel

PLANTED = {"velvet hush of dusk": 0.08, "gossamer": 0.05, "let out a breath": 0.05}  # the chance of each at any word
SUBJECTS = ["walrus", "zeppelin"]
PROMPTS = [f"{number} {SUBJECTS[number % 2]}." for number in range(32)]
PLAIN = Preset(max_tokens=16, sampling={"temperature": 1})


@cache
def common_words():
    words = [word for word in wordfreq.top_n_list("en", 400) if word.isalpha() and word.isascii()]
    return {word: wordfreq.word_frequency(word, "en") for word in words}


def planted_model(planted=PLANTED, *, chat=False, batch_size=16, on_step=lambda: None):
    """It also keeps coming back to its prompt's subject. A planted phrase's words are tokens of their own."""
    common = common_words()
    # Inside a phrase a token ends in its space, which tells it from the common word that is spelled the same.
    chains = [
        [f" {phrase.split()[0]}" + " " * (" " in phrase), *(f"{word} " for word in phrase.split()[1:-1])]
        for phrase in planted
    ]
    chains = [[*chain, *phrase.split()[1:][-1:]] for chain, phrase in zip(chains, planted, strict=True)]
    pieces = [
        *(f" {word}" for word in [*common, *SUBJECTS, 0]),
        *(piece for chain in chains for piece in chain),
        *ASCII,
    ]
    model = TableModel(pieces, chat_template=CHATML if chat else None, specials=CHATML_TOKENS)
    chances = {f" {word}": frequency for word, frequency in common.items()}
    chances[" 0"] = 1 - sum(common.values())  # stands for all the rarer words
    chances |= {chain[0]: chance for chain, chance in zip(chains, planted.values(), strict=True)}
    usual = model.row({piece: math.log(chance) for piece, chance in chances.items()})
    follows = {model.id(one): two for chain in chains for one, two in pairwise(chain)}

    def table(model, tokens):
        on_step()
        if tokens[-1] in follows:
            return model.row({follows[tokens[-1]]: 0})
        row = np.array(usual)
        row[[token for token in model.ids(*(f" {word}" for word in SUBJECTS)) if token in tokens]] = math.log(0.1)
        return row

    model.table, model.batch_size = table, batch_size
    return model
