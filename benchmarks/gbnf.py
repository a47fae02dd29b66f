"""The CPU time of a GBNF mask, on the grammars that come with llama.cpp, beside llguidance's own inexact converter."""

import argparse
import os
import random
import statistics
import time
from types import SimpleNamespace

import llama_cpp
from llguidance.gbnf_to_lark import gbnf_to_lark

from backends.llama_cpp.tokenizer import read_vocabulary
from backends.llama_cpp.weights import start_llama_cpp
from benchmarks.command import print_table
from playground.steering.grammar import Grammar, from_text
from tests.support.source_package import packaged

RECORD = '{"name": "Ada Lovelace", "born": 1815, "notes": ["She wrote the first program for the engine.", null]}'
TEXTS = {
    "json": RECORD,
    "json_arr": f"[\n{RECORD},\n{RECORD}]",
    "c": "int add(int a){// the sum of it and two\nint b = a+2;while(b<10){b = b*2;}return b;}",
}


def vocabulary_of(path):
    start_llama_cpp()
    settings = llama_cpp.llama_model_default_params()
    settings.vocab_only = True
    model = llama_cpp.llama_model_load_from_file(os.fsencode(path), settings)
    return read_vocabulary(SimpleNamespace(model=model, check_open=lambda: None), None)


def masks(source, vocabulary, tokens):
    """Milliseconds for each step of the text."""
    grammar, times = Grammar("grammar", source, vocabulary, start=0), []
    for count in range(len(tokens)):
        began = time.process_time()
        grammar.forced(tokens[:count]), grammar.allowed(tokens[:count])
        times.append(1000 * (time.process_time() - began))
    return f"{statistics.mean(times):.1f} ({max(times):.0f})"


def random_text(source, vocabulary):
    grammar, dice, tokens = Grammar("grammar", source, vocabulary, start=0), random.Random(0), ()
    while len(tokens) < 40 and (allowed := sorted(set(grammar.allowed(tokens).tolist()) - set(vocabulary.end_ids))):
        tokens += (dice.choice(allowed),)
    return tokens


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("gguf", help="a GGUF file, of which only the vocabulary is read")
    vocabulary, rows = vocabulary_of(arguments.parse_args().gguf), []
    for name, text in packaged(".gbnf").items():
        source = from_text("grammar", text, vocabulary)[0]
        tokens = vocabulary.encode(TEXTS[name]) if name in TEXTS else random_text(source, vocabulary)
        assert Grammar("grammar", source, vocabulary, start=0).accepts(tokens), name
        rows.append([name, masks(source, vocabulary, tokens)])
        try:
            converted = gbnf_to_lark(text)
            fits = Grammar("grammar", converted, vocabulary, start=0).accepts(tokens)
            rows[-1].append(masks(converted, vocabulary, tokens) if fits else "refuses the text")
        except Exception:  # the converter raises bare exceptions
            rows[-1].append("refuses the grammar")
    print(f"{len(vocabulary):,} tokens; mean (and slowest) ms a step")
    print_table(["grammar", "ours", "the converter's"], rows)


if __name__ == "__main__":
    main()
