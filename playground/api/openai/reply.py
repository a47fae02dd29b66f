"""Writes an answer in OpenAI's shapes: a completion or a chat completion, whole or in chunks."""

from __future__ import annotations

import codecs
import hashlib
import secrets
import time
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from backends import Vocabulary
from playground.api.openai.output_parser import CallDelta, Delta
from playground.api.openai.request import ParsedRequest
from playground.chat.samples import samples_for
from playground.engine.generation import Side
from playground.engine.scoring import Score
from playground.runs.result import Result
from playground.runs.step import Step
from playground.steering.context import Context

_FINISHES = {"length": "length", "context": "length", "cancelled": "length"}
_FINISHES |= dict.fromkeys(["dead_end", "invalid"], "content_filter")
_LOWEST = -9999.0  # OpenAI's stand-in for a probability of 0

_Placed = tuple[int, Score]  # with the character at which the token begins


class ReplyWriter:
    """What is around the choices, as JSON data. `count` each run, and the `usage` and `notes` follow."""

    def __init__(self, request: ParsedRequest, model: str) -> None:
        self._request = request
        prefix = "chatcmpl" if request.chat else "cmpl"
        self._heading = {"id": f"{prefix}-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}
        self._seed: int | None = None
        self._warnings: dict[str, None] = {}
        self._read = self._written = 0

    def count(self, result: Result, *, new_prompt: bool) -> None:
        """A prompt's tokens count once, however many choices it has."""
        self._seed = result.seed if self._seed is None else self._seed
        self._warnings |= dict.fromkeys(result.warnings)
        self._read += result.usage.prompt_tokens if new_prompt else 0
        self._written += len(result.token_ids)

    def whole(self, choices: list[dict[str, Any]]) -> dict[str, Any]:
        """The unstreamed reply."""
        kind = "chat.completion" if self._request.chat else "text_completion"
        notes = {"seed": self._seed, "warnings": list(self._warnings)}
        return {**self._heading, "object": kind, "choices": choices, "usage": self._usage(), **notes}

    def chunk(self, *choices: dict[str, Any]) -> dict[str, Any]:
        """One chunk of a stream."""
        kind = "chat.completion.chunk" if self._request.chat else "text_completion"
        usage = {"usage": None} if self._request.stream_usage else {}
        return {**self._heading, "object": kind, "choices": choices, **usage}

    def closing(self) -> list[dict[str, Any]]:
        """The chunk with the usage, if that was asked for."""
        return [self.chunk() | {"usage": self._usage()}] if self._request.stream_usage else []

    def _usage(self) -> dict[str, int]:
        total = self._read + self._written
        return {"prompt_tokens": self._read, "completion_tokens": self._written, "total_tokens": total}


class ChoiceWriter:
    """One run's choice as JSON data: `whole`, or `opening`, any number of `part`s and `closing`."""

    def __init__(self, request: ParsedRequest, index: int, side: Side, prompt_scores: Sequence[Score]) -> None:
        """`prompt_scores` are for a prompt that is echoed with its log-probabilities."""
        self._request, self._index, self._seed = request, index, side.seed
        self._vocabulary, start = side.program.vocabulary, side.program.start
        self._prompt = start.text
        self._echoed = start.text if request.echo else ""
        self._end = len(start.text)  # of the text that has been written
        self._echoed_scores = _placed_in(start, prompt_scores, self._vocabulary)

    def whole(self, delta: Delta, result: Result) -> dict[str, Any]:
        """`delta` is all of the output. A call that was cut short is left out."""
        logprobs = self._logprobs(delta, self._echoed_scores)
        if not self._request.chat:
            return self._choice({"text": self._echoed + delta.content}, logprobs, _finish(result))
        calls = [self._call(call) for call in delta.calls[: len(result.tool_calls)]]
        message = _filled(reasoning_content=delta.thought, tool_calls=calls)
        message |= {"role": "assistant", "content": delta.content or (None if calls else "")}
        return self._choice({"message": message}, logprobs, _finish(result))

    def opening(self) -> list[dict[str, Any]]:
        """What begins a stream: a chat's role, or an echoed prompt."""
        if self._request.chat:
            return [self._choice({"delta": {"role": "assistant", "content": ""}})]
        echoed = self._choice({"text": self._echoed}, self._logprobs(Delta(), self._echoed_scores))
        return [echoed] if self._request.echo else []

    def part(self, delta: Delta, finish: str | None = None) -> dict[str, Any]:
        """For one chunk of a stream."""
        logprobs = self._logprobs(delta) if delta.before or delta.steps or delta.after else None
        if not self._request.chat:
            return self._choice({"text": delta.content}, logprobs, finish)
        calls = [{"index": call.index, **self._call(call)} for call in delta.calls]
        added = _filled(content=delta.content, reasoning_content=delta.thought, tool_calls=calls)
        return self._choice({"delta": added}, logprobs, finish)

    def closing(self, result: Result) -> dict[str, Any]:
        """The only part that has a finish reason."""
        return self.part(Delta(), _finish(result))

    def _choice(self, body: dict[str, Any], logprobs: object = None, finish: str | None = None) -> dict[str, Any]:
        return {"index": self._index, **body, "logprobs": logprobs, "finish_reason": finish}

    def _call(self, call: CallDelta) -> dict[str, Any]:
        """An id follows from the conversation and the seed, so that a request that is repeated gets the same reply."""
        if call.name is None:
            return {"function": {"arguments": call.arguments}}
        digest = hashlib.sha256(f"{self._seed} {call.index} {self._prompt}".encode()).hexdigest()
        short = samples_for(self._vocabulary, {}).dialect.short_ids  # the client sends it back
        function = {"name": call.name, "arguments": call.arguments}
        return {"id": digest[:9] if short else "call_" + digest[:24], "type": "function", "function": function}

    def _logprobs(self, delta: Delta, echoed: Sequence[_Placed] = ()) -> dict[str, Any] | None:
        """An entry for each step of the next `delta`. In a completion, one that adds no text is at the text's end."""
        if (count := self._request.top_logprobs) is None:
            return None
        before, after = ([_score_of(step, count) for step in steps] for steps in (delta.before, delta.after))
        placed = [(len(self._prompt) + at, _score_of(step, count)) for at, step in delta.steps]
        if self._request.chat:
            return _chat_logprobs(before, [score for _, score in placed], after, self._vocabulary)
        self._end += len(delta.content)
        return _completion_logprobs([*echoed, *placed, *((self._end, score) for score in after)], self._vocabulary)


def _finish(result: Result) -> str:
    return _FINISHES.get(result.finish_reason, "tool_calls" if result.tool_calls else "stop")


def _filled(**fields: object) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value}


def _score_of(step: Step, count: int) -> Score:
    """With the unsteered model's best `count`. A token that was fed has none."""
    scored = zip(step.candidates, step.stages[0].logprobs, strict=True) if step.stages else ()
    possible = [(token.id, logprob) for token, logprob in scored if logprob is not None]
    return Score(step.token.id, step.logprob, tuple(sorted(possible, key=lambda each: -each[1])[:count]))


def _placed_in(prompt: Context, scores: Sequence[Score], vocabulary: Vocabulary) -> list[_Placed]:
    """Counted from the end, since a tokenizer can put a BOS token or a space before the text."""
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    *starts, _ = accumulate((len(decode(vocabulary.pieces[score.token])) for score in scores), initial=0)
    added = len((vocabulary.decode(prompt.tokens) + prompt.healed).decode(errors="replace")) - len(prompt.text)
    return [(max(0, start - added), score) for start, score in zip(starts, scores, strict=True)]


def _chat_logprobs(
    before: Sequence[Score], content: Sequence[Score], after: Sequence[Score], vocabulary: Vocabulary
) -> dict[str, Any]:
    """The `logprobs` of a chat's choice. OpenAI lists the content's tokens only, so the others go beside them."""

    def entry(token: int, logprob: float | None) -> dict[str, Any]:
        return {"token": vocabulary.label(token), "logprob": _finite(logprob), "bytes": list(vocabulary.pieces[token])}

    def entries(scores: Sequence[Score]) -> list[dict[str, Any]]:
        return [
            entry(each.token, each.logprob) | {"top_logprobs": [entry(*top) for top in each.top]} for each in scores
        ]

    others = {key: entries(scores) for key, scores in (("before_content", before), ("after_content", after)) if scores}
    return {"content": entries(content), "refusal": None} | others


def _completion_logprobs(placed: Sequence[_Placed], vocabulary: Vocabulary) -> dict[str, Any]:
    """The `logprobs` of a completion's choice. Each token is among its own alternatives."""

    def alternatives(score: Score) -> dict[str, float | None]:
        # Two tokens can have the same text, and then the likelier one stands for both.
        listed = dict[str, float | None]()
        for token, logprob in [*score.top, (score.token, score.logprob)]:
            listed.setdefault(vocabulary.label(token), _finite(score.logprob if token == score.token else logprob))
        return listed

    return {
        "tokens": [vocabulary.label(score.token) for _, score in placed],
        "token_logprobs": [_finite(score.logprob) for _, score in placed],
        "top_logprobs": [None if score.logprob is None else alternatives(score) for _, score in placed],
        "text_offset": [at for at, _ in placed],
    }


def _finite(logprob: float | None) -> float | None:
    return None if logprob is None else max(_LOWEST, logprob)
