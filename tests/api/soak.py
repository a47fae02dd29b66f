"""Many clients at once, some of them wrong or gone. The test and benchmarks/soak.py both run this."""

import json
import random
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import httpx

from playground.api.responses import dump
from tests.api.served import HELLO, cached, events, eventually, posted, sent, served, tiny

_TOOLS = [{"type": "function", "function": {"name": "wait"}}]
# A kept prompt costs nothing, and each run is held under a key of its own.
_VARYING = re.compile(r'"(seconds|evaluated_tokens|created)":[\d.e-]+|cmpl-\w+|"key":"[\w-]+"')
_BAD = [
    ("/api/v1/generate", b'{"prompt": '),
    ("/api/v1/compare?stream=true", b'{"biases": [{"ids": [99999], "bias": 1}]}'),
    ("/api/v1/generate", b'{"regex": "("}'),
    ("/v1/chat/completions", b'{"messages": [{"role": "cat"}]}'),
    ("/v1/completions", b'{"model": "missing", "prompt": "\xff"}'),
    ("/v1/completions", b'{"model": "missing", "prompt": "a"}'),
]


@dataclass
class Report:
    kinds: Counter = field(default_factory=Counter)
    broken: list = field(default_factory=list)  # promises


def good_requests(seed):
    """Their prompts share a beginning of several cache chunks."""
    preset = {"prompt": " the sky is" * 6 + " red" * (seed % 3), "seed": seed, "max_tokens": 5, "trace_top_k": 2}
    chat = {"messages": HELLO, "seed": seed, "max_tokens": 6, "stream": bool(seed % 2)}
    return [
        ("/api/v1/generate", preset | {"bans": ["red", "blue"]}),
        ("/api/v1/generate?stream=true", preset | {"select": {"options": ["red cat", "red sky", "green"]}}),
        ("/api/v1/compare", preset | {"negative_prompts": [" cat"]}),
        ("/api/v1/generate", preset | {"prefill_ids": [seed % 9, 2]}),
        ("/api/v1/tokenize", {"text": preset["prompt"]}),
        ("/v1/completions", preset | {"logprobs": 2, "logit_bias": {"0": -100}, "stream": bool(seed % 2)}),
        ("/v1/chat/completions", chat | {"model": "no-red", "temperature": 1}),
        ("/v1/chat/completions", chat | {"tools": _TOOLS, "tool_choice": "required", "max_tokens": 40}),
        ("run", {"model": "tiny", "preset": preset}),
    ]


def soak(clients=16, requests=1000, on_progress=lambda done: None):
    report, lock, draw = Report(), threading.Lock(), random.Random(0)
    good = [request for seed in range(6) for request in good_requests(seed)]
    kinds = draw.choices(["good", "bad", "gone"], [7, 2, 1], k=requests)
    plan = [(number, kind, draw.randrange(len(_BAD if kind == "bad" else good))) for number, kind in enumerate(kinds)]

    with served(cached(tiny()), page=True) as server:

        def ask(http, path, body):
            reply = posted(http, path, body)
            lines = reply.text.splitlines() if "/" in path else map(dump, events(reply))
            lines = [line for line in lines if line and "in line" not in line]
            return reply.status_code, _VARYING.sub("", "\n".join(lines))

        def fault(http, number, kind, pick):
            if kind == "bad":
                status = http.post(_BAD[pick][0], content=_BAD[pick][1]).status_code
                return status not in (400, 404) and f"a bad request got {status}"
            path, body = good[pick]
            if kind == "good":
                return ask(http, path, body) != alone[pick] and f"{path} differs for {json.dumps(body)}"
            with sent(server, path, body | ({"max_tokens": 50} if "/" in path else {})) as connection:
                if number % 2:  # half leave while they wait, and half once the reply has begun
                    connection.recv(1)
            return None

        def client(own):
            with httpx.Client(base_url=server.url, timeout=120, headers={"user-agent": str(own)}) as http:
                for number, kind, pick in plan[own::clients]:
                    found = fault(http, number, kind, pick)
                    with lock:
                        report.kinds[kind] += 1
                        report.broken += [found] if found else []
                        on_progress(report.kinds.total())

        alone = [ask(server.http, *request) for request in good]
        report.broken += [f"a good request got {status} alone" for status, _ in alone if status != 200]
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(client, range(clients)))
        try:
            eventually(lambda: not server.places() and not _workers())
        except AssertionError:
            report.broken.append(f"{server.places()} places and {_workers()} threads are left")
    return report


def _workers():
    return sum(thread.name == "playground-work" for thread in threading.enumerate())
