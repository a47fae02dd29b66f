"""Writes an answer in OpenAI's shapes: a completion or a chat completion, whole or in chunks."""

from __future__ import annotations

import hashlib
import json
import secrets
import time
from collections.abc import Iterator
from typing import Any

from backends import Vocabulary
from playground.api.openai.output_parser import Delta
from playground.api.openai.request import ParsedRequest
from playground.chat.samples import samples_for
from playground.engine.result import Result
from playground.engine.trace import Step, Token

_LOWEST = -9999.0  # OpenAI's stand-in for a probability of 0
_FINISHES = {"length": "length", "context": "length", "cancelled": "length", "dead_end": "content_filter"}


class ReplyWriter:
    """Builds one request's reply as JSON data: `whole`, or `opening`, any number of `chunk`s and `closing`."""

    def __init__(self, request: ParsedRequest, model: str, vocabulary: Vocabulary) -> None:
        self._request, self._vocabulary = request, vocabulary
        self._short_ids = samples_for(vocabulary, {}).dialect.short_ids  # the client sends them back
        prefix = "chatcmpl" if request.chat else "cmpl"
        self._heading = {"id": f"{prefix}-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}

    def whole(self, delta: Delta, result: Result) -> dict[str, Any]:
        """The unstreamed reply, where `delta` is all of the output."""
        choice = self._choice(delta, "message", self._finish(result))
        if self._request.chat:
            calls = self._calls(result)
            choice["message"] |= {"role": "assistant", "content": delta.content or (None if calls else "")}
            choice["message"] |= {"tool_calls": calls} if calls else {}
        kind = "chat.completion" if self._request.chat else "text_completion"
        return {**self._heading, "object": kind, "choices": [choice], "usage": _usage(result), **_notes(result)}

    def opening(self) -> list[dict[str, Any]]:
        """The chunks that begin a stream: one with the role for a chat, and none for a completion."""
        return [self._bare_chunk({"role": "assistant", "content": ""})] if self._request.chat else []

    def chunk(self, delta: Delta, finish: str | None = None) -> dict[str, Any]:
        """One chunk of a stream. Only the finishing chunk has a `finish` reason."""
        return self._chunk([self._choice(delta, "delta", finish)])

    def closing(self, result: Result) -> Iterator[dict[str, Any]]:
        """The chunks that end a stream: each tool call, the finish reason, and the usage if it was asked for."""
        for index, call in enumerate(self._calls(result)):
            yield self._bare_chunk({"tool_calls": [{"index": index, **call}]})
        yield self.chunk(Delta(), self._finish(result)) | _notes(result)
        if self._request.stream_usage:
            yield self._chunk([]) | {"usage": _usage(result)}

    def _chunk(self, choices: list[dict[str, Any]]) -> dict[str, Any]:
        kind = "chat.completion.chunk" if self._request.chat else "text_completion"
        usage = {"usage": None} if self._request.stream_usage else {}
        return {**self._heading, "object": kind, "choices": choices, **usage}

    def _bare_chunk(self, delta: dict[str, Any]) -> dict[str, Any]:
        return self._chunk([{"index": 0, "delta": delta, "logprobs": None, "finish_reason": None}])

    def _choice(self, delta: Delta, key: str, finish: str | None) -> dict[str, Any]:
        wanted = self._request.top_logprobs is not None and (bool(delta.steps) or key == "message")
        choice = {"index": 0, "logprobs": self._logprobs(delta) if wanted else None, "finish_reason": finish}
        if not self._request.chat:
            return {**choice, "text": delta.content}
        texts = {"content": delta.content, "reasoning_content": delta.thought}
        return {**choice, key: {name: text for name, text in texts.items() if text}}

    def _finish(self, result: Result) -> str:
        return _FINISHES.get(result.finish_reason, "tool_calls" if self._calls(result) else "stop")

    def _calls(self, result: Result) -> list[dict[str, Any]]:
        """An id follows from the conversation and the seed, so that a request that is repeated gets the same reply."""
        calls = result.tool_calls[: None if self._request.several_calls else 1]
        digests = [hashlib.sha256(f"{result.seed} {at} {result.prompt_text}".encode()) for at in range(len(calls))]
        ids = [each.hexdigest()[:9] if self._short_ids else "call_" + each.hexdigest()[:24] for each in digests]
        return [
            {
                "id": id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)},
            }
            for id, call in zip(ids, calls, strict=True)
        ]

    def _logprobs(self, delta: Delta) -> dict[str, Any]:
        steps = [step for _, step in delta.steps]
        if self._request.chat:
            entries = [
                self._entry(step.token, step.logprob) | {"top_logprobs": [self._entry(*top) for top in self._top(step)]}
                for step in steps
            ]
            return {"content": entries, "refusal": None}
        prompt = len(self._request.preset.prompt)
        return {
            "tokens": [step.token.text for step in steps],
            "token_logprobs": [max(_LOWEST, step.logprob) for step in steps],
            "top_logprobs": [
                {token.text: max(_LOWEST, logprob) for token, logprob in [*self._top(step), (step.token, step.logprob)]}
                for step in steps
            ],
            "text_offset": [prompt + at for at, _ in delta.steps],
        }

    def _entry(self, token: Token, logprob: float) -> dict[str, Any]:
        return {"token": token.text, "logprob": max(_LOWEST, logprob), "bytes": list(self._vocabulary.pieces[token.id])}

    def _top(self, step: Step) -> list[tuple[Token, float]]:
        """The unsteered model's best. A token that was fed has none."""
        scored = zip(step.candidates, step.stages[0].logprobs, strict=True) if step.stages else ()
        possible = [(token, logprob) for token, logprob in scored if logprob is not None]
        return sorted(possible, key=lambda each: -each[1])[: self._request.top_logprobs]


def _usage(result: Result) -> dict[str, int]:
    prompt, written = result.usage.prompt_tokens, len(result.token_ids)
    return {"prompt_tokens": prompt, "completion_tokens": written, "total_tokens": prompt + written}


def _notes(result: Result) -> dict[str, Any]:
    return {"seed": result.seed, "warnings": result.warnings}
