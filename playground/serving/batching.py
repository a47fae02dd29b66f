"""One model for several runs at once: the queries that they make at about the same time go into one pass."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import islice

from backends import Backend, Capabilities, Plan, Query, Reply, checked
from backends.wrapper import Wrapper
from playground.serving.threads import on_own_thread

MAX_BATCH = 32
_LEAST_PATIENCE = 0.005  # seconds after a run's query, in which the next run's may still join the pass
_MOST_PATIENCE = 0.05
_IDLE = 0.25  # seconds after which the thread of the passes ends


@dataclass(eq=False)
class _Request:
    run: threading.Thread
    queries: Sequence[Query]
    begins: bool
    replies: Future[list[Reply]] = field(default_factory=Future)


def gains_from_batches(model: Backend) -> bool:
    """Whether its sequences share a pass. Other models would only take turns at each token."""
    return Capabilities.of(model).batch_size > 1


class BatchedModel(Wrapper):
    """A `Backend` on which each thread is a run of its own. A run joins with `begin`, and leaves by ending."""

    def __init__(self, model: Backend, runs: int) -> None:
        super().__init__(model)
        self.environment = {**model.environment, "batch": str(runs)}
        self.batch_size = max(2, Capabilities.of(model).batch_size // runs)  # an experiment's share of a pass
        self._plans: dict[threading.Thread, Plan] = {}
        self._waiting: list[_Request] = []
        self._is_served = False
        self._changed = threading.Condition()

    def begin(self, plan: Plan) -> int:
        """The prompts come first, so that the sequences which branch from one do not each evaluate it."""
        with self._changed:
            self._plans[threading.current_thread()] = plan
        return sum(reply.evaluated for reply in self._ask(list(map(Query, plan.prompts)), begins=True))

    def logits(self, queries: Sequence[Query]) -> list[Reply]:
        return self._ask(queries, begins=False)

    def _ask(self, queries: Sequence[Query], *, begins: bool) -> list[Reply]:
        request = _Request(threading.current_thread(), queries, begins)
        with self._changed:
            if not self._is_served:
                on_own_thread(self._serve)
                self._is_served = True
            self._waiting.append(request)
            self._changed.notify()
        return request.replies.result()

    def _serve(self) -> None:
        expected: set[threading.Thread] = set()
        patience = _LEAST_PATIENCE
        while batch := self._gather(expected, patience):
            began = time.monotonic()
            self._answer(batch)
            patience = min(_MOST_PATIENCE, max(_LEAST_PATIENCE, (time.monotonic() - began) / 2))
            expected = {request.run for request in batch}

    def _gather(self, expected: set[threading.Thread], patience: float) -> list[_Request]:
        """Waits for the runs of the last pass. One that is slow misses this pass, and is not waited for again."""
        with self._changed:
            self._is_served = bool(self._changed.wait_for(lambda: self._waiting, _IDLE))
            while self._waiting and any(run.is_alive() for run in expected - {each.run for each in self._waiting}):
                if not self._changed.wait(patience):
                    break
            batch, self._waiting = self._waiting, []
            return batch

    def _answer(self, batch: list[_Request]) -> None:
        """If the pass fails, each run gets one of its own, so that a fault reaches only those that meet it alone."""
        try:
            if any(request.begins for request in batch):
                checked.begin(self.inner, self._joint_plan(batch))
            replies = iter(checked.logits(self.inner, [query for request in batch for query in request.queries]))
        except BaseException as error:
            if len(batch) > 1:
                for request in batch:
                    self._answer([request])
                return
            with self._changed:
                self._plans.pop(batch[0].run, None)
            batch[0].replies.set_exception(error)
            return
        for request in batch:
            request.replies.set_result(list(islice(replies, len(request.queries))))

    def _joint_plan(self, batch: list[_Request]) -> Plan:
        """For the runs under way, and those that this batch begins."""
        with self._changed:
            self._plans = {run: plan for run, plan in self._plans.items() if run.is_alive()}
            plans = list(self._plans.values())
        prompts = tuple(query.tokens for request in batch if request.begins for query in request.queries)
        room = sum(plan.room + sum(map(len, plan.prompts)) for plan in plans) - sum(map(len, prompts))
        return Plan(prompts, sum(plan.width for plan in plans), room, resume=True, joins=True)
