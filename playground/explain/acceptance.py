"""How far a run was forced, and how a search by conditioning went, in words."""

from __future__ import annotations

import math

from playground.engine.result import Result
from playground.engine.trace.searches import Search
from playground.explain.sentences import one_in, percent
from playground.preset.naming import quote


def hardest_step(result: Result) -> int | None:
    """Where the masks refused the most. None if they refused nothing."""
    refused = result.refusals()
    return refused.index(max(refused)) if any(refused) else None


def acceptance_sentence(result: Result) -> str:
    """It also counts the rewinds, which `acceptance` leaves out."""
    refused, step, count = result.refusals(), hardest_step(result), len(result.rewinds)
    rewinds = f" Apart from that, text was taken back {'once' if count == 1 else f'{count:,} times'}." if count else ""
    if step is None:
        return f"Acceptance is 100%: no mask refused anything on the way to this text.{rewinds}"
    most, token = percent(math.log(-math.expm1(-refused[step]))), quote(result.steps[step].token.text)
    return (
        f"Acceptance is {one_in(-sum(refused))}: that much of the probability got past the masks on the way to this "
        f"text. They refused the most, {most}, at step {step} ({token}).{rewinds}"
    )


def search_sentence(search: Search) -> str:
    """The outcome of one search."""
    if search.method == "exact":
        if search.attempts and search.attempts[-1].refused_by is None:
            return f"Exact conditioning accepted attempt {search.tries:,}."
        return f"Exact conditioning refused all {search.tries:,} attempts."
    for chosen in (each for each in search.particles if each.chosen):
        texts = "one text" if len(search.particles) == 1 else f"{len(search.particles)} different texts"
        weight = percent(math.log(chosen.weight))
        return f"The {search.tries} particles ended as {texts}. This one had {weight} of the weight."
    return f"All {search.tries} particles ran into a rule."
