"""The Backend protocol on top of any runtime that has a key-value cache: decides what to reuse and what to evaluate."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Protocol, TypeVar

from backends.errors import NoMemoryError, PlaygroundError
from backends.protocol import Logits, Plan, Query, Reply, Tokens, describe, shared_length
from backends.saved_prompts import SavedPrompts
from backends.vocabulary import Vocabulary

CHUNK = 256  # tokens in one forward pass, at most; prompts are cut at multiples of it
_SHARED_SLOTS = 64
_CHECKPOINTS = 4  # each is a copy of a recurrent model's state, which can take 100 MB or more
_ASIDE_SLOTS = 4  # for peeks, which would otherwise lengthen a run's sequences or push them out
RECENT_ROWS = 64  # logits kept, so that a short rewind costs no forward pass
_CALLS_BETWEEN_RETRIES = 256

_T = TypeVar("_T")


@dataclass(frozen=True)
class Job:
    """Append `tokens` to a slot that holds `start` tokens, and give logits after the last `rows` of them."""

    slot: int
    start: int
    tokens: Tokens
    rows: int


class CacheLostError(Exception):
    """The cache had to grow during `evaluate`, and is now empty."""


class Cache(Protocol):
    """A runtime's numbered sequences."""

    slots: int

    def reserve(self, tokens: int) -> bool:
        """Make room for `tokens` over all slots. False if that emptied the cache, which 0 may do to free its memory."""

    def copy(self, source: int, target: int) -> None:
        """Make the empty slot `target` hold what `source` holds."""

    def trim(self, slot: int, length: int) -> bool:
        """Keep a slot's first `length` tokens. False if the model cannot; length 0 always works."""

    def evaluate(self, jobs: Sequence[Job]) -> list[Logits]:
        """The rows of all the jobs, in order. No two jobs name one slot."""

    def close(self) -> None: ...


@dataclass(eq=False)
class CachedBackend:
    """Slot i holds prompt i and does not change during a run. The slots after them hold what grows from the prompts.

    Rounding depends on the shape of a batch and on where in the cache its tokens lie. So a new run empties the growing
    slots, and keeps prompt work only up to the first chunk that differs: what is left is what a fresh model would
    have computed, in the same places.

    A `recurrent` model's slots cannot be trimmed. The last few slots therefore hold checkpoints: copies of the first
    prompt's state after its latest chunks. Its chunks also end where a chat's turns do, so that the next prompt of the
    chat finds a checkpoint just before what is new. Only `begin` reads them.

    When another conversation takes the first prompt's place, its whole chunks are saved, within `prompt_budget` bytes.
    They come back to the same places. Runs that join each other have no fixed slots, and promise no exact rounding.
    """

    name: str
    vocabulary: Vocabulary
    context_size: int
    tolerance: float
    environment: Mapping[str, str]
    cache: Cache | None
    warnings: Sequence[str] = ()
    chunk: int = CHUNK
    recurrent: bool = False
    frees_cpu: bool = False
    prompt_budget: int = 0
    _prompts: dict[Tokens, Logits] = field(default_factory=dict, init=False)  # in slot order, with their next logits
    _held: OrderedDict[int, Tokens] = field(default_factory=OrderedDict, init=False)  # least recently used first
    _checkpoints: dict[int, int] = field(default_factory=dict, init=False)  # the slot for each length
    _recent: OrderedDict[Tokens, Logits] = field(default_factory=OrderedDict, init=False)
    _width: int = field(default=4, init=False)
    _joined: bool = field(default=False, init=False)
    _calls_until_retry: int = field(default=0, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def __post_init__(self) -> None:
        self._saved = SavedPrompts(self.prompt_budget, whole=self.recurrent)

    def __repr__(self) -> str:
        return describe(self)

    @property
    def batch_size(self) -> int:
        """A cache with few slots copies its state for each, and evaluates them one after another."""
        return self._cache.slots // 2 if self._cache.slots >= _SHARED_SLOTS else 1

    def begin(self, plan: Plan) -> int:
        with self._lock:
            for slot in self._held.keys() & self._slots(aside=True):
                self._trim(slot, 0)
            self._width, self._joined, self._calls_until_retry = plan.width + 2, plan.joins, 0
            return self._recovering(lambda: self._begin(plan))

    def logits(self, queries: Sequence[Query]) -> list[Reply]:
        with self._lock:
            for query in queries:
                if not 1 <= query.rows <= len(query.tokens) <= self.context_size:
                    raise ValueError(f"{query.rows} rows of {len(query.tokens)} tokens, in {self.context_size}")
            self._calls_until_retry -= 1
            return self._recovering(lambda: self._answer(queries))

    def close(self) -> None:
        with self._lock:
            if self.cache is not None:
                self._forget()
                self._saved.clear()
                self.cache.close()
                self.cache = None

    @property
    def _cache(self) -> Cache:
        if self.cache is None:
            raise PlaygroundError(f"model: {self.name} has been closed. Load it again.")
        return self.cache

    @property
    def _working_slots(self) -> int:
        """The slots after these are for checkpoints."""
        return self._cache.slots - (min(_CHECKPOINTS, self._cache.slots // 4) if self.recurrent else 0)

    def _recovering(self, work: Callable[[], _T]) -> _T:
        """A failure empties the cache, whose slots may be half written, and gives its memory back.

        That memory may have been held for runs and branches that have ended, so work that lacked some is tried again.
        If it soon lacks some once more, the texts under way do not fit together, and would only evict each other.
        """
        while True:
            try:
                return work()
            except CacheLostError:
                self._forget()
            except BaseException as error:
                self._forget()
                if self.cache is not None:
                    self.cache.reserve(0)
                if not isinstance(error, NoMemoryError) or self._calls_until_retry > 0:
                    raise
                self._calls_until_retry = _CALLS_BETWEEN_RETRIES

    def _begin(self, plan: Plan) -> int:
        prompts = list(dict.fromkeys(plan.prompts))[: self._working_slots // 2]
        if not (prompts or plan.resume):
            self._saved.clear()
        elif prompts and not plan.joins:
            self._save_first(prompts[0])
        if not self._cache.reserve(sum(map(len, prompts)) + plan.room):
            self._forget()
        if plan.joins:
            return self._join(prompts)
        if plan.resume and set(prompts) <= self._prompts.keys():
            return 0
        return self._prime(prompts)

    def _forget(self) -> None:
        self._drop_checkpoints(0)
        for slot in list(self._held):
            self._trim(slot, 0)
        self._prompts.clear()
        self._recent.clear()

    def _trim(self, slot: int, length: int) -> bool:
        """Cut a slot to `length` tokens or, if the model cannot, empty it."""
        tokens = self._held.pop(slot, ())
        if length and (length == len(tokens) or self._cache.trim(slot, length)):
            self._held[slot] = tokens[:length]
            return True
        self._cache.trim(slot, 0)
        return not length

    def _save_first(self, coming: Tokens) -> None:
        """Saves the first prompt's whole chunks, unless the one that takes its place goes on from them."""
        old = next(iter(self._prompts), ())
        length = max(self._checkpoints, default=0) if self.recurrent else len(old) - len(old) % self.chunk
        if shared_length(old, coming) < length:
            self._saved.keep(self._cache, self._checkpoints.get(length, 0), old[:length] if self.recurrent else old)

    def _restore_first(self, prompt: Tokens) -> None:
        """Slot 0 is the only one in use. It takes a saved state, if that has more of the prompt's chunks."""
        tokens, length = self._saved.best(prompt[:-1])
        length -= 0 if self.recurrent else length % self.chunk
        if length > len(self._held.get(0, ())):
            self._forget()
            if self._saved.restore(self._cache, 0, tokens):
                self._held[0] = tokens
                if self._trim(0, length):
                    self._add_checkpoint(length)

    def _join(self, prompts: list[Tokens]) -> int:
        """Saves and frees the slots of runs that have ended, and brings back what is saved of the new prompts."""
        self._prompts.clear()
        wanted = {self._best_source(prompt)[0] for prompt in prompts}
        for slot in [slot for slot in list(self._held)[: -self._width] if slot not in wanted]:
            self._vacate(slot)
        for prompt in prompts:
            tokens, length = self._saved.best(prompt[:-1])
            free = next((slot for slot in range(self._working_slots) if slot not in self._held), None)
            gains = length >= self._best_source(prompt)[1] + self.chunk
            if free is not None and gains and self._saved.restore(self._cache, free, tokens):
                self._held[free] = tokens
                self._trim(free, length)
        # Room for the new sequences beside all that is held, or they would take the slots of those under way.
        self._width = max(self._width, len(self._held) + len(prompts), max(self._held, default=0) + 1)
        return 0

    def _vacate(self, slot: int) -> None:
        """Among runs that join each other, a slot is saved first if it holds a chunk or more that no other does."""
        if self._joined and len(tokens := self._held.get(slot, ())) >= self.chunk:
            others = (shared_length(tokens, each) for other, each in self._held.items() if other != slot)
            if len(tokens) - max(others, default=0) >= self.chunk:
                self._saved.keep(self._cache, slot, tokens)
        self._trim(slot, 0)

    def _prime(self, prompts: list[Tokens]) -> int:
        old = list(self._prompts)
        same = shared_length(old, prompts)
        self._recent.clear()
        self._prompts = {prompt: self._prompts[prompt] for prompt in old[:same]}
        shared = shared_length(old[same], prompts[same][:-1]) if same < min(len(old), len(prompts)) else 0
        for slot in [slot for slot in self._held if slot > same]:
            self._trim(slot, 0)
        if self.recurrent and not same:
            self._return_to_checkpoint(shared)
        elif same in self._held:
            self._trim(same, shared - shared % self.chunk)
        if prompts and not same:
            self._restore_first(prompts[0])

        evaluated = 0
        for slot in range(len(self._prompts), len(prompts)):
            prompt, held = prompts[slot], len(self._held.get(slot, ()))
            self._held[slot] = prompt
            cuts = [end for end in range(held + 1, len(prompt) + 1) if self._ends_chunk(prompt, end)]
            for start, end in pairwise(dict.fromkeys([held, *cuts, len(prompt)])):
                self._prompts[prompt] = self._cache.evaluate([Job(slot, start, prompt[start:end], rows=1)])[0]
                if slot == 0 and end in cuts[-_CHECKPOINTS:]:
                    self._add_checkpoint(end)
            evaluated += len(prompt) - held
        return evaluated

    def _ends_chunk(self, prompt: Tokens, length: int) -> bool:
        """This depends only on the tokens up to there, so prompts that begin alike are cut alike."""
        return length % self.chunk == 0 or (self.recurrent and prompt[length - 1] in self.vocabulary.end_ids)

    def _add_checkpoint(self, length: int) -> None:
        """Copies slot 0, which holds `length` tokens, in place of the earliest checkpoint if need be."""
        if slots := range(self._working_slots, self._cache.slots):
            if len(self._checkpoints) == len(slots):
                self._cache.trim(self._checkpoints.pop(min(self._checkpoints)), 0)
            self._checkpoints[length] = next(slot for slot in slots if slot not in self._checkpoints.values())
            self._cache.copy(0, self._checkpoints[length])

    def _drop_checkpoints(self, longest: int) -> None:
        for length in [length for length in self._checkpoints if length > longest]:
            self._cache.trim(self._checkpoints.pop(length), 0)

    def _return_to_checkpoint(self, shared: int) -> None:
        """Leaves slot 0 with as many of its first `shared` tokens as a checkpoint holds."""
        tokens = self._held.get(0, ())
        self._drop_checkpoints(shared)
        self._trim(0, 0)
        if length := max(self._checkpoints, default=0):
            self._cache.copy(self._checkpoints[length], 0)
            self._held[0] = tokens[:length]

    def _answer(self, queries: Sequence[Query]) -> list[Reply]:
        rows = {query: list(self._recall(query)) for query in queries}
        open_queries = [query for query, known in rows.items() if len(known) < query.rows]
        costs: dict[Query, int] = {}
        for aside in (True, False):
            slots = self._slots(aside=aside) or self._slots(aside=False)
            own = [query for query in open_queries if query.aside == aside]
            for at in range(0, len(own), len(slots)):
                group = [(query.tokens, query.rows - len(rows[query])) for query in own[at : at + len(slots)]]
                jobs = self._place(group, slots)
                for query, job, fresh in zip(own[at:], jobs, self._evaluate(jobs), strict=False):
                    for end, row in enumerate(fresh, len(query.tokens) - len(fresh) + 1):
                        self._remember(query.tokens[:end], row)
                    rows[query] += fresh
                    costs[query] = len(job.tokens)
        return [Reply(rows[query], costs.pop(query, 0)) for query in queries]

    def _slots(self, *, aside: bool) -> range:
        """Those for the sequences that grow, or those after them, which a small cache does not have."""
        first = len(self._prompts) + (self._width if aside else 0)
        return range(first, min(first + (_ASIDE_SLOTS if aside else self._width), self._working_slots))

    def _recall(self, query: Query) -> Iterator[Logits]:
        """The query's leading rows, as far as they are at hand."""
        for end in query.ends:
            tokens = query.tokens[:end]
            row = self._prompts.get(tokens, self._recent.get(tokens))
            if row is None:
                return
            yield row

    def _remember(self, tokens: Tokens, row: Logits) -> None:
        self._recent[tokens] = row
        if len(self._recent) > RECENT_ROWS:
            self._recent.popitem(last=False)

    def _place(self, group: list[tuple[Tokens, int]], slots: range) -> list[Job]:
        """Give each sequence a slot that holds as much of it as possible."""
        wanted = [tokens[: len(tokens) - rows] for tokens, rows in group]
        sources = [self._best_source(prefix) for prefix in wanted]
        placed: dict[int, int] = {}  # by place in the group
        for index, (source, length) in enumerate(sources):
            if source in slots and length == len(self._held[source]) and source not in placed.values():
                placed[index] = source
        # The rest branch off. They leave their source whole, as another side of the run may be growing from it.
        for index, prefix in enumerate(wanted):
            if index not in placed:
                needed = {source for source, _ in sources[index:]}
                spare = [slot for slot in slots if slot not in self._held] + [s for s in self._held if s in slots]
                spare = [slot for slot in spare if slot not in placed.values()]
                placed[index] = next((slot for slot in spare if slot not in needed), spare[0])
                self._branch(prefix, placed[index])

        jobs = []
        for index, (tokens, rows) in enumerate(group):
            start = len(self._held.pop(placed[index], ()))
            self._held[placed[index]] = tokens
            jobs.append(Job(placed[index], start, tokens[start:], rows))
        return jobs

    def _best_source(self, prefix: Tokens, *, whole: bool = False) -> tuple[int, int]:
        """The slot that shares most with `prefix`, and how much; (-1, 0) if none does."""
        best, best_rank = -1, (0, True)
        for slot, tokens in reversed(self._held.items()):
            if tokens == prefix:
                return slot, len(prefix)
        for slot, tokens in self._held.items():
            length = shared_length(tokens, prefix)
            rank = (length, length == len(tokens))
            if rank > best_rank and (rank[1] or not whole):
                best, best_rank = slot, rank
        return best, best_rank[0]

    def _branch(self, prefix: Tokens, slot: int) -> None:
        for whole in (False, True):  # a cache that cannot be trimmed starts again from a slot that needs no trimming
            source, length = self._best_source(prefix, whole=whole)
            if source != slot:
                self._vacate(slot)
                if length:
                    self._cache.copy(source, slot)
                    self._held[slot] = self._held[source]
            if self._trim(slot, length):
                return

    def _evaluate(self, jobs: list[Job]) -> list[list[Logits]]:
        """Each job's rows, from passes of at most `chunk` tokens."""
        rows: dict[int, list[Logits]] = {job.slot: [] for job in jobs}
        waiting = list(jobs)
        while waiting:
            batch, room = [], self.chunk
            while waiting and room:
                job = waiting.pop(0)
                rest = job.tokens[room:]
                if rest:
                    waiting.insert(0, Job(job.slot, job.start + room, rest, min(job.rows, len(rest))))
                    job = Job(job.slot, job.start, job.tokens[:room], max(0, job.rows - len(rest)))
                batch.append(job)
                room -= len(job.tokens)
            fresh = iter(self._cache.evaluate(batch))
            for job in batch:
                rows[job.slot] += [next(fresh) for _ in range(job.rows)]
        return list(rows.values())
