"""Conversations that take turns on one model."""

from random import Random

import numpy as np
import pytest

from backends import Plan, Query, load_model
from backends.cached import CHUNK
from backends.saved_prompts import SavedPrompts
from tests.backends.conftest import GGUF
from tests.backends.test_contract import check, tokens

KINDS = ["llama", "gemma2", "mamba2", "lfm2", *GGUF]


def turn(model, prompt):
    """The tokens evaluated for a prompt, and the logits after it and after one more token."""
    evaluated = model.begin(Plan((prompt,), room=8))
    return evaluated, [model.logits([Query(each)])[0].logits[0] for each in (prompt, (*prompt, 9))]


@pytest.mark.parametrize("kind", KINDS)
def test_each_pays_for_its_new_turn_and_gets_a_fresh_models_logits_bit_for_bit(subjects, kind):
    model, random = load_model(subjects(kind).name, device="cpu"), Random(0)
    chats = [tokens(random, 2 * CHUNK + 20), tokens(random, CHUNK + 100)]
    for chat in chats:
        turn(model, chat)
    for added in (30, 200):
        for place, old in enumerate(chats):
            chats[place] = chat = old + tokens(random, added)
            evaluated, rows = turn(model, chat)
            assert evaluated == added + len(old) % CHUNK
            assert np.array_equal(rows, turn(load_model(subjects(kind).name, device="cpu"), chat)[1])


def test_without_a_budget_each_pays_for_its_whole_history(subjects):
    model, random = load_model(subjects("llama").name, device="cpu", prompt_cache_mb=0), Random(0)
    chats = [tokens(random, 300), tokens(random, 300)]
    assert [turn(model, chat)[0] for chat in chats * 2] == [300] * 4


@pytest.mark.parametrize("kind", ["llama", "llama.gguf"])
def test_runs_that_join_each_other_get_their_conversations_back(subjects, kind):
    subject, random = subjects(kind), Random(1)
    subject.model.begin(Plan(()))
    chats = [tokens(random, CHUNK + 10) for _ in range(6)]
    for expected in (CHUNK + 15, 5):
        for place, chat in enumerate(chats):
            chats[place] = chat = chat + tokens(random, 5)
            subject.model.begin(Plan((chat,), width=1, room=1500, resume=True, joins=True))
            assert subject.model.logits([Query(chat)])[0].evaluated == expected
            check(subject, [Query((*chat, 3))])
    subject.model.begin(Plan(()))


class Sized:
    def save(self, slot, limit):
        return bytes(slot) if slot <= limit else None

    def restore(self, slot, state):
        return True


def test_the_budget_holds_and_the_conversation_used_longest_ago_goes_first():
    saved, cache = SavedPrompts(100, whole=False), Sized()
    saved.keep(cache, 40, (1,))
    saved.keep(cache, 40, (2,))
    saved.keep(cache, 50, (2, 2))  # in place of its own beginning
    saved.keep(cache, 101, (9,))
    assert saved.size == 90
    saved.restore(cache, 0, (1,))
    saved.keep(cache, 30, (3,))
    assert [saved.best((first, first))[1] for first in (1, 2, 3, 9)] == [1, 0, 1, 0]
