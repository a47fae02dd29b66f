"""Answers one request: a run for each of its choices, one after another."""

from __future__ import annotations

import secrets
from collections import deque
from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

from fastapi.sse import format_sse_event

from backends import Backend
from playground.api.openai.limits import MAX_LOGPROBS
from playground.api.openai.output_parser import OutputParser
from playground.api.openai.prompts import check_room, count_tokens, prompt_keys
from playground.api.openai.reply import ChoiceWriter, ReplyWriter
from playground.api.openai.request import ParsedRequest
from playground.api.openai.request_preset import request_preset
from playground.api.responses import dump, server_event
from playground.engine.compiling.lengths import check_length
from playground.engine.events import Event
from playground.engine.run import Run, results
from playground.engine.scoring import Score, score_tokens
from playground.errors import PlaygroundError, PresetError
from playground.preset.schema import Preset
from playground.runs.result import Result
from playground.serving.errors import ServingError, cut_short
from playground.serving.jobs import QueuedJob


class Completion:
    """Each choice takes a turn of its own in the queue, and is what a request for it alone would give."""

    def __init__(
        self,
        request: ParsedRequest,
        named: Preset | None,
        title: str,
        keep: Callable[[Result], object] | None,
    ) -> None:
        """`named` is the preset that the request gave as its model. `keep` takes each run, with its whole trace."""
        self._request, self._named, self._keep = request, named, keep
        self._reply = ReplyWriter(request, title)
        self._choices: list[dict[str, Any]] = []  # of a reply that is not streamed
        self._held = 0  # log-probabilities in those
        self._prompt_scores: list[Score] = []
        self._per_token = 0 if request.top_logprobs is None else request.top_logprobs + 1

    def work(self, job: QueuedJob) -> None:
        """All of the job's work."""
        request, model = self._request, job.model()
        preset, warnings = request_preset(self._named, request, model)
        if not request.chat:
            tokens = count_tokens(request.prompts, model, preset)
            self._check_size(tokens * request.n * self._per_token if request.echo else 0)
        seed = secrets.randbits(32) if preset.seed is None else preset.seed
        waiting = deque(enumerate(product(request.prompts, range(request.n))))

        def next_choice() -> bool:
            if job.cancel.is_set():
                return False
            index, (prompt, take) = waiting.popleft()
            own, own_seed = preset.replace(**prompt_keys(prompt, model.vocabulary)), (seed + take) % 2**64
            own = own.replace(seed=own_seed) if take and preset.seed is not None else own
            self._choose(job, model, Run.compile(model, own, seed=own_seed, models=job.models), index, warnings)
            return bool(waiting)

        job.turns(next_choice)
        if waiting:
            return
        if request.stream:
            job.send(_events(self._reply.closing()) + format_sse_event(data_str="[DONE]"))
        else:
            job.send(dump(self._reply.whole(self._choices)))

    def _choose(self, job: QueuedJob, model: Backend, run: Run, index: int, warnings: list[str]) -> None:
        request, reply = self._request, self._reply
        (side,) = run.sides
        program = side.program
        if program.preset.max_tokens:
            check_room("prompt", program.room(program.segments[0], program.start.tokens))
        program.warnings += warnings
        if (new_prompt := index % request.n == 0) and request.echo and request.top_logprobs is not None:
            check_length("echo", len(program.start.tokens), model)  # every token is scored after all before it
            try:
                self._prompt_scores = list(score_tokens(model, program.start.tokens, request.top_logprobs, job.cancel))
            except PlaygroundError as error:
                raise ServingError("model_failed", str(error)) from error
        output = OutputParser(program, chat=request.chat)
        choice = ChoiceWriter(request, index, side, self._prompt_scores)
        # The opening waits for the first text, so that a failure before that still has a status of its own.
        unsent = choice.opening() if request.stream else []

        def send(part: dict[str, Any], **notes: object) -> None:
            job.send(_events([*map(reply.chunk, unsent), reply.chunk(part) | notes]))
            unsent.clear()

        def relay(event: Event) -> Event:
            delta = output.read(event)
            if delta and request.stream and (self._per_token or delta.thought or delta.content or delta.calls):
                send(choice.part(delta))
            return event

        events, failure = run.events(job.cancel, traced=bool(self._keep or request.top_logprobs)), None
        try:
            result = run.outcome(results(map(relay, events)))
        except PlaygroundError as error:
            result, failure = cut_short(run, error)
        assert isinstance(result, Result)
        if self._keep:
            self._keep(result)
        if failure:
            raise failure.with_partial(text=output.whole.content)
        reply.count(result, new_prompt=new_prompt)
        if request.stream:
            send(choice.closing(result), seed=result.seed, warnings=result.warnings)
        else:
            self._held += (len(self._prompt_scores) + len(result.steps)) * self._per_token
            self._check_size(self._held if index else 0)
            self._choices.append(choice.whole(output.whole, result))

    def _check_size(self, logprobs: int) -> None:
        if logprobs > MAX_LOGPROBS:
            raise PresetError(
                "logprobs",
                f"the reply would hold over {MAX_LOGPROBS:,} log-probabilities, which is the limit. "
                "Ask for fewer alternatives, choices or prompts.",
            )


def _events(chunks: Iterable[dict[str, Any]]) -> bytes:
    return b"".join(map(server_event, chunks))
