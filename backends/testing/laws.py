"""What every backend owes the engine. A law that returns nothing has its answers held against fresh passes."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from random import Random

import numpy as np

from backends.cached import CHUNK
from backends.protocol import PartialRow, Plan, Query, Row, Tokens
from backends.testing.session import BrokenLawError, Session, values
from backends.vocabulary import Vocabulary

# Prose, since a real model's rounding errors are far larger after random tokens than its tolerance says.
_SENTENCES = (
    "the ferry left the harbour an hour late, and nobody on deck seemed to mind",
    "her brother kept bees on the roof of a school in the old part of town",
    "when the rain stopped, we walked down to the market and bought some bread",
    "a good map shows less than it could, so that the roads stand out",
    "the doctor opened the window and asked how long the cough had lasted",
    "most of the letters were about money, but one of them held a pressed flower",
    "if you heat the pan first, the onions will brown instead of going soft",
    "by the end of winter the river had moved the bridge a little to the south",
    "he learned to play the piano at sixty, mainly to annoy his neighbours",
    "the program reads each line of the file and counts the words in it",
    "two foxes crossed the field at dawn and vanished into the hedge",
    "she said that the train was faster, although the bus had a better view",
)


def _text(vocabulary: Vocabulary, seed: int, length: int) -> Tokens:
    """So many tokens from the middle of a text. Seeds under twelve each begin with another sentence."""
    random, tokens = Random(seed), list[int]()
    sentence = _SENTENCES[seed % len(_SENTENCES)]
    while len(tokens) < length:
        spelt = vocabulary.encode(f" {sentence.capitalize()}.") if _has_letters(vocabulary) else ()
        tokens += spelt or random.choices(list(vocabulary.plain_ids.values()), k=length)
        sentence = random.choice(_SENTENCES)
    return tuple(tokens[:length])


def _prompt(vocabulary: Vocabulary, seed: int, length: int) -> Tokens:
    start = (vocabulary.bos_id,) if vocabulary.adds_bos and vocabulary.bos_id is not None else ()
    return (*start, *_text(vocabulary, seed, length))[:length]


def _has_letters(vocabulary: Vocabulary) -> bool:
    """A model of proteins or of music has not."""
    return all(letter.encode() in vocabulary.plain_ids for letter in set(_SENTENCES[0]) - set(" ,"))


def check_pieces(session: Session) -> str:
    vocabulary, sentence = session.model.vocabulary, _SENTENCES[0]
    if not all(isinstance(piece, bytes) for piece in vocabulary.pieces):
        raise BrokenLawError("vocabulary.pieces must all be bytes.")
    if not _has_letters(vocabulary):
        return "no English can be written in it, so the other laws use random tokens"
    tokens = list(vocabulary.tokenize(sentence, False))
    if not all(isinstance(token, Integral) and 0 <= token < len(vocabulary) for token in tokens):
        raise BrokenLawError(f"vocabulary.tokenize gave an id that is none of the {len(vocabulary):,} pieces.")
    if (spelt := vocabulary.decode(tokens).decode(errors="replace")).strip() != sentence:
        raise BrokenLawError(
            f"the tokens of {sentence!r} spell {spelt!r}. vocabulary.pieces must hold each token's exact bytes, "
            "and vocabulary.tokenize must add no BOS."
        )
    return "the pieces spell the text that was tokenised"


def check_repeats(session: Session) -> str:
    def run(seed: int) -> list[Row]:
        text = _prompt(session.model.vocabulary, seed, 14)
        session.begin(Plan((text[:10],)))
        calls = [session.ask("in a plain run", Query(text[:end])) for end in range(10, 15)]
        return [row if isinstance(row, PartialRow) else row.copy() for (reply,) in calls for row in reply.logits]

    first, at_once, _, later = run(0), run(0), run(1), run(0)
    is_exact = True
    for when, again in (("at once", at_once), ("after another run", later)):
        for one, other in zip(first, again, strict=True):
            if np.array_equal(values(one), values(other), equal_nan=True):
                continue
            is_exact = False
            if session.capabilities.longest_top is None:  # a server's cache and batches are not ours to order
                moved = values(one) != values(other)
                gap = np.nanmax(np.abs(values(one)[moved] - values(other)[moved]))
                raise BrokenLawError(
                    f"the same run, repeated {when}, gave logits that differ by up to {gap:.2g}. They must be the same "
                    "bit for bit: look for anything random, such as dropout, and for state that outlasts begin."
                )
            session.agree(other, one, f"when the same run is repeated {when}", "the first run")
    return f"a run repeats {'bit for bit' if is_exact else 'within the tolerance'}"


def check_steps(session: Session) -> str:
    text = _prompt(session.model.vocabulary, 2, 18)
    session.begin(Plan((text[:8],)))
    session.ask("after the prompt", Query(text[:8]))
    costs = [session.ask("going on by one token", Query(text[:end]))[0].evaluated for end in range(9, 13)]
    session.ask("going on by several tokens", Query(text, rows=6))
    return f"{session.verdict()}; a step evaluates {costs[-1]} of its 12 tokens"


def check_rewinds(session: Session) -> None:
    vocabulary, random = session.model.vocabulary, Random(0)
    text = _prompt(vocabulary, 3, 16)
    session.begin(Plan((text[:9], text[:1]), width=3))
    session.ask("going on from the prompt", Query(text))
    session.ask("in a peek", Query(text[:14] + _text(vocabulary, 6, 2), aside=True))
    session.ask("after a rewind", Query(text[:12] + _text(vocabulary, 4, 1)))
    session.ask("after a rewind into the prompt", Query(text[:5] + _text(vocabulary, 5, 3), rows=2))
    seen = [text[:1], text]
    for _ in range(10):
        queries = []
        for _ in range(random.randint(1, 3)):
            base = random.choice(seen[-6:])
            kept = random.choice([len(base), random.randint(1, len(base))])
            seen.append(base[:kept] + _text(vocabulary, random.randrange(12), random.choice([0, 1, 1, 5])))
            queries.append(Query(seen[-1], random.randint(1, min(4, len(seen[-1])))))
        session.ask("among rewinds and branches", *queries)


def check_batches(session: Session) -> None:
    vocabulary = session.model.vocabulary
    prompt, other = _prompt(vocabulary, 6, 5), _prompt(vocabulary, 7, 12)
    session.begin(Plan((prompt, other[:9]), width=2))
    for step in (1, 2):
        pair = Query(prompt + _text(vocabulary, 8, step)), Query(other[: 9 + step])
        session.ask("in a batch of two lengths", *pair)
    branches = (Query(prompt + _text(vocabulary, seed, 2 + seed % 3), rows=2) for seed in range(12))
    session.ask("in a batch that is wider than the plan", *branches)
    _, second = session.ask("in a batch of equal queries", Query(other), Query(other))
    if second.evaluated:
        raise BrokenLawError(f"equal queries must be evaluated once, but the second has evaluated={second.evaluated}.")


def check_long_prompts(session: Session) -> None:
    """The text is cut into passes at other places than a fresh pass is, so state that is lost at a cut shows."""
    text = _prompt(session.model.vocabulary, 9, 2 * CHUNK + 5)
    prompt = text[: CHUNK + 3]
    session.begin(Plan((prompt,), room=2 * CHUNK))
    session.ask("after a long prompt", Query(prompt), Query(text[: CHUNK + 4]), Query(text, rows=2))
    session.ask("after a long rewind", Query(text[:20] + text[30:32]))


def check_later_runs(session: Session) -> None:
    vocabulary = session.model.vocabulary
    text, other = _prompt(vocabulary, 10, 15), _prompt(vocabulary, 11, 9)
    session.begin(Plan((text[:8],)))
    session.ask("in a plain run", Query(text[:11]))
    session.begin(Plan((text[:8],), resume=True))
    session.ask("in a resumed run", Query(text[:12]))
    session.ask("for a text that the plan did not name", Query(other[:4]))
    session.begin(Plan((text[:6] + other[-3:],)))
    session.ask("in a run whose prompt begins as the last did", Query(text[:6] + other[-3:]))
    if session.capabilities.batch_size > 1:
        session.ask("in a plain run", Query(text[:13]))
        session.begin(Plan((other[:8],), width=4, room=32, resume=True, joins=True))
        session.ask("after a run has joined another", Query(text[:14]), Query(other))


def check_partial_rows(session: Session) -> None:
    vocabulary = session.model.vocabulary
    prompt, plain = _prompt(vocabulary, 0, 6), list(vocabulary.plain_ids.values())
    session.begin(Plan((prompt,)))
    needs = tuple(Random(0).sample(plain, min(200, len(plain))))
    (named,) = session.ask("with Query.needs", Query(prompt, needs=needs))[0].logits
    (wider,) = session.ask("with Query.wider", Query(prompt, wider=True))[0].logits
    longest = session.capabilities.longest_top or 0
    if isinstance(named, PartialRow) and isinstance(wider, PartialRow) and wider.top <= named.top < longest:
        raise BrokenLawError(f"with Query.wider, a row lists {wider.top} tokens again, and longest_top is {longest}.")


LAWS: dict[str, Callable[[Session], str | None]] = {
    "vocabulary": check_pieces,
    "repeats": check_repeats,
    "steps": check_steps,
    "rewinds": check_rewinds,
    "batches": check_batches,
    "long prompts": check_long_prompts,
    "later runs": check_later_runs,
    "partial rows": check_partial_rows,
}
