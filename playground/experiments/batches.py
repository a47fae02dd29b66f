"""What many runs of one preset need: batches to run in, and dice of its own for each row."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

from backends import Backend, Capabilities, Tokens
from playground.engine.compiling.program import joint_plans
from playground.engine.run import Run

BATCH_RUNS = 16
_BATCH_PROMPTS = 2048  # tokens; attention in a batch looks at every prompt in it
_COPY = 2**20  # between the seeds of two equal rows: more than any row has


class BatchRoom:
    """Counts what one batch holds."""

    def __init__(self, model: Backend) -> None:
        self._width = Capabilities.of(model).batch_size
        self._prompts: set[Tokens] = set()

    def admits(self, runs: Sequence[Run]) -> bool:
        """Whether these gain from running with those before them. The first are always admitted."""
        is_first, plans = not self._prompts, [joint_plans(each.plans())[0][1] for run in runs for each in run.programs]
        self._prompts.update(prompt for plan in plans for prompt in plan.prompts)
        self._width -= sum(plan.width for plan in plans)
        most = max(_BATCH_PROMPTS, sum(map(len, plans[0].prompts)))
        return is_first or (self._width >= 0 and sum(map(len, self._prompts)) <= most)


def row_seed(texts: Iterable[str], copy: int = 0) -> int:
    """What a row adds to the preset's seed. It follows from its texts, and not from their order or the row's place.

    A draw's dice do not depend on the prompt, so under one seed similar rows would all answer alike.
    `copy` numbers the rows that have the same texts. The sum is small enough for JavaScript and spreadsheets to hold.
    """
    joined = "\0".join(sorted(texts)).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(joined, digest_size=4).digest()) + copy * _COPY
