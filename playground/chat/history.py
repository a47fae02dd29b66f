"""Mends a conversation that a model's template would refuse or misread."""

import hashlib
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from playground.chat.framing import Framing, Thought
from playground.chat.splitter import Splitter
from playground.preset.schema import Message

_SHORT_ID = re.compile("[A-Za-z0-9]{9}")


def without_markers(message: Message, framing: Framing) -> Message:
    """An earlier reply as the model wrote it, with its thought moved to where the template looks for one."""
    if message.role != "assistant" or not (framing.own or framing.lead):
        return message
    text = message.content
    opened = opened_before(text, framing)
    splitter = Splitter(framing, 0, opened if opened is framing.own else None)
    if splitter.split(text).phase == "thinking":
        return message
    thought, answer = splitter.parts(text, 0, whole=True)
    return message.model_copy(update={"content": answer, "reasoning": message.reasoning or thought})


def opened_before(reply: str, framing: Framing) -> Thought | None:
    """The thought that an earlier reply's prompt had opened, so that only its closing is in the reply."""
    closed = next((thought for thought in framing.thoughts if thought.closing.strip() in reply), None)
    return closed if closed and Splitter(framing, 0).split(reply).thought is None else None


def with_call_ids(messages: list[Message], *, short: bool) -> tuple[list[Message], bool]:
    """Gives each call an id, and each result that of its call. Also returns whether an id had to be made `short`."""
    mended, waiting, changed = [], list[str](), False

    def fitted(given: object) -> str:
        nonlocal changed
        text = str(given)
        if not short or _SHORT_ID.fullmatch(text):
            return text
        changed = True
        return short_id(text)

    for place, message in enumerate(messages):
        update: dict[str, Any] = {}
        if message.tool_calls:
            calls = enumerate(message.tool_calls)
            waiting = [fitted(call.get("id") or short_id(f"{place} {index}")) for index, call in calls]
            update["tool_calls"] = [call | {"id": id} for call, id in zip(message.tool_calls, waiting, strict=True)]
        elif message.role == "tool":
            answered = fitted(message.tool_call_id or next(iter(waiting), short_id(str(place))))
            update["tool_call_id"], waiting = answered, [each for each in waiting if each != answered]
        mended.append(message.model_copy(update=update))
    return mended, changed


def short_id(text: str) -> str:
    """Nine letters and digits, which every template takes."""
    return hashlib.sha256(text.encode()).hexdigest()[:9]


def repairs(messages: list[Message]) -> Iterator[tuple[list[Message], str]]:
    """Ever tidier versions of a conversation, each with a warning that says what the latest step changed."""
    joined: list[Message] = []
    for message in messages:
        last = joined[-1] if joined else None
        if last and last.role == message.role != "tool" and not last.tool_calls:
            joined[-1] = message.model_copy(update={"content": paragraphs(last.content, message.content)})
        else:
            joined.append(message)
    if joined != messages:
        yield joined, "history: this model's template wants turns that alternate, so turns in a row were joined."
    first = next((place for place, message in enumerate(joined) if message.role != "system"), len(joined))
    if first == len(joined) or joined[first].role != "user":
        joined = [*joined[:first], Message(role="user"), *joined[first:]]
        yield joined, "history: this model's template wants the user to speak first, so an empty turn was put first."
    if (single := list(_one_call_a_turn(joined))) != joined:
        joined = single
        yield joined, "history: this model's template takes one call a turn, so each call was given its own."
    answered = [joined[0]]
    for last, message in pairwise(joined):
        answered += [Message(role="assistant", content=" ")] * ((last.role, message.role) == ("tool", "user"))
        answered.append(message)
    if answered != joined:
        yield answered, "history: this model's template wants a reply to a tool's result, so an empty one was added."


def _one_call_a_turn(messages: list[Message]) -> Iterator[Message]:
    waiting: list[Message] = []
    for message in messages:
        if len(message.tool_calls) > 1:
            waiting += [Message(role="assistant", tool_calls=[call]) for call in message.tool_calls]
            waiting[-len(message.tool_calls)] = message.model_copy(update={"tool_calls": message.tool_calls[:1]})
            continue
        due = [each for each in waiting if message.role != "tool" or each.tool_calls[0]["id"] == message.tool_call_id]
        waiting = [each for each in waiting if each not in due]
        yield from (*due, message)
    yield from waiting


def paragraphs(*texts: str) -> str:
    """Those that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, texts))
