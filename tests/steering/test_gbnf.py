"""GBNF, judged by llama.cpp's own grammar engine."""

import ctypes
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import playground
from playground import Preset
from playground.errors import PresetError
from playground.steering.grammar import Grammar, from_text
from tests.engine.runs import greedy, quick, run
from tests.support.optional import need_llama_cpp
from tests.support.source_package import packaged
from tests.support.table_model import ASCII, BYTES, TableModel, writes

ATOMS = ['"a"', '"t"', '" "', '"at"', '" cat"', '"he"', '""', r'"\u00e9"', r'"\""', r'"\n"', '"/"', "."]
ATOMS += ["[a-e]", "[^a ]", r"[\u0430-\u044f]", r"[\]\-^/]", "[t-]", r'[^"\\]', r'"\"" [^"]* "\""', r'"\"" [at]+ "\""']
COUNTS = ["*", "+", "?", "{2}", "{0,2}", "{1,}", "+?", "{0}"]


def expressions(*rules):
    return st.recursive(
        st.sampled_from([*ATOMS, *rules * 4]),
        lambda inner: st.one_of(
            st.builds("{} {}".format, inner, inner),
            st.builds("({} |\n {})".format, inner, inner),
            st.builds("({} [a-h]){}".format, inner, st.sampled_from(COUNTS[:-2])),
            st.builds("{}{}".format, st.sampled_from(ATOMS[:6] + ATOMS[11:18]), st.sampled_from(COUNTS)),
        ),
        max_leaves=5,
    )


# llama.cpp refuses left recursion, so a rule comes back only after some text.
GRAMMARS = st.builds(
    "root ::= {} start {} # a comment\r\nstart ::= {} | {}\n\nlast-1 ::= {}".format,
    expressions("start", "last-1"),
    expressions("last-1"),
    expressions("last-1"),
    st.sampled_from(['"t"', '"a" root', '"(" start ")"', '" " start', r'"\"" [a-t ]* "\"" start']),
    expressions(),
)


class Theirs:
    """llama.cpp's grammar sampler, on a model's vocabulary."""

    def __init__(self, path):
        self.llama = llama = need_llama_cpp()
        self.vocabulary = playground.load_model(path, device="cpu").vocabulary
        settings = llama.llama_model_default_params()
        settings.vocab_only = True
        self._vocab = llama.llama_model_get_vocab(llama.llama_model_load_from_file(str(path).encode(), settings))
        # llama.cpp only guesses at part of a character, and lets a special token stand for any text that it spells.
        self.whole = {
            token
            for token, piece in enumerate(self.vocabulary.pieces)
            if piece and b"\0" not in piece and piece.decode(errors="ignore").encode() == piece
        } - self.vocabulary.special_ids

    def allowed(self, sampler):
        size = len(self.vocabulary)
        data = np.zeros(size, dtype=[("id", "i4"), ("logit", "f4"), ("p", "f4")])
        data["id"] = np.arange(size)
        pointer = data.ctypes.data_as(self.llama.llama_token_data_p)
        self.llama.llama_sampler_apply(
            sampler, ctypes.byref(self.llama.llama_token_data_array(pointer, size, -1, False))
        )
        return set(np.flatnonzero(data["logit"] == 0).tolist())

    def agrees(self, text, seed, steps):
        """Both engines allow the same tokens at each step of a random text. Gives whether that text was ended."""
        dice, vocabulary, tokens = random.Random(seed), self.vocabulary, ()
        ours = Grammar("grammar", from_text("grammar", text, vocabulary)[0], vocabulary, start=0)
        sampler = self.llama.llama_sampler_init_grammar(self._vocab, text.encode(), b"root")
        assert sampler, "llama.cpp refuses this grammar"
        try:
            for _ in range(steps):
                theirs, mine = self.allowed(sampler), set(ours.allowed(tokens).tolist())
                where = f"after {vocabulary.decode(tokens)}"
                assert mine & self.whole <= theirs, where
                assert (vocabulary.end_ids[0] in theirs) == ours.satisfied(tokens), where
                if ours.forced(tokens):  # of the ways to cut forced text, we write only the tokenizer's own
                    assert all(ours.accepts((*tokens, token)) for token in theirs & self.whole), where
                elif not ours.finished(tokens):
                    assert theirs & self.whole <= mine, where
                choices = sorted(theirs & (self.whole | mine) - set(vocabulary.end_ids))
                if not choices:
                    return True
                signs = [token for token in choices if vocabulary.pieces[token].strip() in SIGNS]
                tokens += (dice.choice(signs if signs and dice.random() < 0.6 else choices),)
                self.llama.llama_sampler_accept(sampler, tokens[-1])
            return False
        finally:
            self.llama.llama_sampler_free(sampler)


SIGNS = {sign.encode() for sign in ["", "a", "t", "at", "cat", "he", *'"\\(){}[],:;=']}


def test_generated_grammars_allow_what_llama_cpp_allows(tmp_path):
    need_llama_cpp()
    from tests.support.gguf_files import random_gguf

    theirs, ended = Theirs(random_gguf(tmp_path / "tiny.gguf", size=300)), []

    @quick(200)
    @given(GRAMMARS, st.integers(0, 99))
    def check(text, seed):
        ended.append(theirs.agrees(text, seed, steps=25))

    check()
    assert 20 < sum(ended) < len(ended)


def test_the_grammars_that_come_with_llama_cpp_allow_what_it_allows(gguf_path):
    theirs, grammars = Theirs(gguf_path), packaged(".gbnf")
    assert len(grammars) >= 8
    for text in grammars.values():
        theirs.agrees(text, seed=0, steps=25)


@pytest.mark.parametrize(
    ("grammar", "text"),
    [
        ('root ::= why " so " ("yes" | "no")\nwhy ::= [a-z]+ (" " [a-z]+)* "."?', "ice is cold. so yes"),
        ('root ::= why " so " ("yes" | "no") | "(" root ")"\nwhy ::= [a-z]+ (" " [a-z]+)*', "ice is cold so yes"),
        ('root ::= why " so " ("yes" | "no")\nwhy ::= [a-z]+ (" " [a-z]+)*', "ice is cold so yes"),
        (r'root ::= "d\u00e9bat \U0001F600 \x7f\x01"', "débat 😀 \x7f\x01"),
        (r"root ::= [\u0430-\u044f]+", "привет"),
        ('root ::= "a" . "b"', "a\nb"),
        ('root ::= start "!"\nstart ::= "go"', "go!"),
        ('root ::= my_rule\nmy_rule ::= my_rule "a" | "b"', "baa"),
        ('root ::= "<think>" [a-z]+ "</think>" "!"', "<think>hm</think>!"),
        ("root ::= <think> !</think>* </think> [a-z]", "<think>1 < 2</think>a"),
    ],
)
def test_a_model_can_write_what_the_grammar_allows(grammar, text):
    model = TableModel([" so", " is", *BYTES], writes("x" + text), specials=["<think>", "</think>"])
    result = greedy(model, prompt="x", grammar=grammar)
    assert (result.text, result.finish_reason) == (text, "complete")


def test_a_grammar_without_an_end_writes_up_to_the_limit():
    for grammar in ['root ::= [a-z] "," root', 'root ::= "ab" root']:
        assert run(TableModel(ASCII), prompt="x", grammar=grammar, max_tokens=9).finish_reason == "length"


def test_what_llama_cpp_does_in_silence_gets_a_warning():
    result = run(TableModel(ASCII), prompt="x", grammar='root ::= "a"\nroot ::= "b"{1,2001}')
    assert set(result.text) == {"b"} and "twice" in result.warnings[0] and "means none" in result.warnings[1]


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ('root ::= "a"\n  | "b"', "line 2, column 3: a rule ends with its line"),
        ('root ::= "a', 'closing "'),
        ('root ::= ("a"\nb ::= "b"', r"root needs a `\)`"),
        (r"root ::= [\d]", r"\\d is not an escape"),
        ("root ::= 'a'", "double quotes"),
        ("root ::= word", "word is used but not defined"),
        ('main ::= "a"', "root ::="),
        ('root ::= * "a"', "nothing here to repeat"),
        ('root ::= "a"{3,1}', "Swap"),
        ('root ::= "a"{2001}', "limit of 2,000"),
        ('root ::= a{2000}\na ::= "a"{2000}', "limit of 1,000,000"),
        ("root ::= " + "(" * 5000 + '"a"' + ")" * 5000, "limit of 500"),
        ("root ::= r0\n" + "".join(f'r{n} ::= "a" r{n + 1}\n' for n in range(4000)) + "r4000 ::= root", "limit of 500"),
        (r'root ::= "\ud83d"', "not a character"),
        ("root ::= [z-a]", "low to high"),
        ("root ::= <none>", "not one token"),
        ("root ::= <[99999]>", "token ids"),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_is_named_before_the_run(grammar, message):
    with pytest.raises(PresetError, match=f"^grammar: .*{message}"):
        playground.stream(TableModel(ASCII), Preset(grammar=grammar))


@pytest.mark.parametrize("last", ['"b"', '"b" | root'])
def test_the_deepest_grammar_that_is_allowed_runs(last):
    grammar = "root ::= r0\n" + "".join(f'r{n} ::= "a" r{n + 1}\n' for n in range(497)) + f"r497 ::= {last}"
    assert run(TableModel(ASCII), prompt="x", grammar=grammar, max_tokens=3).text == "aaa"
