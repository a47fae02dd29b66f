"""Whole servers over HTTP: many clients at once, and conversations that take turns."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

import playground
from backends import Backend
from benchmarks.command import print_table
from benchmarks.speed import workload
from benchmarks.speed.timing import EndedEarlyError, Race
from tests.support.servers import llama_server

CLIENTS = 8


@contextmanager
def _ours(name: str, *flags: str) -> Iterator[str]:
    command = [sys.executable, str(Path(__file__).parents[2] / "app.py"), "--model", name, "--port", "0"]
    with subprocess.Popen([*command, "--no-history", *flags], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def _clients(count: int, address: str, body: dict[str, Any]) -> Callable[[int], None]:
    """Each has a prompt of its own. The lap ends when the last has its reply."""
    http = httpx.Client(base_url=address, timeout=None, trust_env=False)

    def ask(number: int) -> None:
        reply = http.post(
            "/v1/completions", json=body | {"prompt": f"{number}. {workload.prompt(number)}", "seed": number}
        )
        if reply.raise_for_status().json()["usage"]["completion_tokens"] < body["max_tokens"]:
            raise EndedEarlyError

    def run(lap: int) -> None:
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(ask, range(lap * count, (lap + 1) * count)))

    return run


def client_races(model: Backend, flags: list[str], threads: int, tokens: int) -> Iterator[Race]:
    """Our requests are steered and traced. llama-server's are plain."""
    plain = {**workload.SAMPLING, "max_tokens": tokens, "ignore_eos": True}
    rules = workload.steered(model.vocabulary, 2000, tokens).to_dict()
    steered = plain | {"biases": rules["biases"], "bans": rules["bans"], "model": model.name}
    flags, is_gguf = [*flags, "--threads", str(threads)], model.name.endswith(".gguf")
    with _ours(model.name, *flags) as queued, _ours(model.name, *flags, "--batch", str(CLIENTS)) as batched:
        many, work = _clients(CLIENTS, batched, steered), f"{CLIENTS} clients, `--batch {CLIENTS}`"
        yield Race(work, "our queue", 1.6 if is_gguf else 3.5, many, _clients(CLIENTS, queued, steered))
        if is_gguf and os.environ.get("LLAMA_SERVER"):
            slots = ["--parallel", str(CLIENTS), "--ctx-size", "4096", "--threads", str(threads)]
            with llama_server(model.name, *slots) as (theirs, _):
                yield Race("1 client", "llama-server", 1.1, _clients(1, queued, steered), _clients(1, theirs, plain))
                yield Race(work, "llama-server", 1.4, many, _clients(CLIENTS, theirs, plain))


def server_races(address: str, tokens: int) -> Iterator[Race]:
    """Our runs have 500 bans and the trace. The server writes by itself, under the same samplers."""
    model, http = playground.load_model(address), httpx.Client(base_url=address, timeout=None, trust_env=False)
    bans, served = workload.idle_bans(model.vocabulary, 500), http.get("/v1/models").json()["data"][0]["id"]

    def race(work: str, sampling: dict[str, float], target: float | None) -> Race:
        keys: dict[str, Any] = {"max_tokens": tokens, "ignore_eos": True}
        preset = playground.Preset(bans=bans, sampling=sampling, **keys)
        body = {"model": served, "top_k": 0, "top_p": 1, "min_p": 0, **sampling, **keys}

        def theirs(lap: int) -> None:
            own = {"prompt": workload.prompt(lap), "seed": lap, "cache_prompt": False}  # as for our short prompts
            http.post("/v1/completions", json=body | own).raise_for_status()

        name = model.environment["backend"]
        target = target if name == "llama-server" else None
        return Race(work, name, target, lambda lap: playground.generate(model, workload.for_lap(preset, lap)), theirs)

    yield race("greedy", {"temperature": 0}, 0.75)
    yield race("sampled with top-k", workload.SAMPLING, 0.75)
    yield race("uncut", {"temperature": 1}, None)


def chats(model: Backend) -> None:
    """Two chats of about 1,500 tokens, which take turns."""
    histories = [[{"role": "system", "content": workload.long_prompt(model.vocabulary, at, 1500)}] for at in (0, 1)]
    lengths, rows = [0, 0], []
    for turn, question in enumerate(["What did the boats carry?", "Who kept the ledger?", "What else?"], 1):
        for at, history in enumerate(histories):
            keys: dict[str, Any] = {"history": history, "prompt": question, "max_tokens": 24, "seed": 1}
            result = playground.generate(model, prompt_format="chat", **keys)
            history += [{"role": "user", "content": question}, {"role": "assistant", "content": result.text}]
            usage, written = result.usage, len(result.steps) - 1
            new, lengths[at] = usage.prompt_tokens - lengths[at], usage.prompt_tokens
            rows.append(["AB"[at], turn, lengths[at], new, usage.evaluated_tokens - written, f"{usage.seconds:.2f}"])
    print_table(["chat", "turn", "prompt tokens", "new", "evaluated for the prompt", "seconds"], rows)
