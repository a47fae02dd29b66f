"""Chats through the real `openai` client."""

from tests.api.served import HELLO

CITY = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 12}}, "required": ["city"]}


def chat(server, model="tiny", messages=HELLO, **fields):
    """The whole reply, once its stream is seen to add up to the same."""
    request = {"model": model, "messages": messages, "seed": 5} | fields
    whole = server.openai.chat.completions.create(**request)
    *chunks, last = server.openai.chat.completions.create(
        **request, stream=True, stream_options={"include_usage": True}
    )
    choice, parts = whole.choices[0], [chunk.choices[0] for chunk in chunks]
    calls = joined_calls(parts)
    assert parts[0].delta.role == "assistant"
    assert "".join(part.delta.content or "" for part in parts) == (choice.message.content or "")
    finished = [call.model_dump() for call in choice.message.tool_calls or ()]
    assert finished in (calls, calls[:-1] if choice.finish_reason in ("length", "content_filter") else calls)
    assert [part.finish_reason for part in parts] == [None] * (len(parts) - 1) + [choice.finish_reason]
    scored = [entry for part in parts if part.logprobs for entry in part.logprobs.content]
    assert scored == (choice.logprobs.content if choice.logprobs else [])
    assert (last.choices, last.usage) == ([], whole.usage)
    return whole


def joined_calls(parts):
    """As front ends put them together: only the arguments come in pieces."""
    calls = []
    for call in (call for part in parts for call in part.delta.tool_calls or ()):
        if call.index == len(calls):
            calls.append(call.model_dump(exclude={"index"}))
        else:
            assert (call.id, call.function.name, call.index) == (None, None, len(calls) - 1)
            calls[-1]["function"]["arguments"] += call.function.arguments
    return calls


def content(reply):
    return reply.choices[0].message.content


def last_run(server):
    return server.http.get(f"/page/api-runs/{server.http.get('/page/api-runs').json()[0]['id']}").json()["run"]
