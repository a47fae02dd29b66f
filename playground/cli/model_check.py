"""The work of `doctor --check`: the contract on one model, and then its speed.

It runs in a process of its own. So whatever a library prints, from Python or from C, passes through the doctor, and a
crash on an untried device still leaves a report.
"""

import gc
import json
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from backends import Backend, LoadOptions, Tokens, load_model, testing
from backends.errors import PlaygroundError, first_line
from backends.testing.peers import PEERS, Writer
from playground.library import generate

FAILED, NOT_LOADED = 1, 2
_MARK = "\x1efinding "  # no library prints a record separator
_TOKENS = 64
_LAPS = 3  # the best counts, so the first also warms up


@dataclass(frozen=True)
class Line:
    """A line of the report, with the exit status that it calls for. One without a subject is from a library's log."""

    subject: str
    found: str
    status: int = 0


def examine_apart(name: str, options: Mapping[str, Any]) -> Iterator[Line]:
    """`examine` in another process, with all that is printed there."""
    quiet = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TQDM_DISABLE": "1"}
    same = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen(
        [sys.executable, "-P", "-u", "-c", f"import {__name__} as check; check.answer()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | quiet | same,
        encoding="utf-8",
        errors="replace",
    ) as process:
        assert process.stdin and process.stdout
        try:
            with process.stdin as request:  # other users could read a command line
                json.dump([name, options], request)
            for printed in process.stdout:
                logged, _, finding = printed.partition(_MARK)
                if logged.strip():
                    yield Line("", logged.rstrip())
                if finding:
                    yield Line(*json.loads(finding))
            if status := process.wait():
                yield Line("crash", f"FAILED: the check ended with status {status}, after the lines above.", FAILED)
        finally:
            process.kill()


def answer() -> None:
    """The other process's side of `examine_apart`."""
    for line in examine(*json.load(sys.stdin)):
        print(_MARK + json.dumps([line.subject, line.found, line.status]) + "\n", end="")


def examine(name: str, options: Mapping[str, Any]) -> Iterator[Line]:
    try:
        model = load_model(name, **options)
    except PlaygroundError as error:
        yield Line("model", f"FAILED: {error}", NOT_LOADED)
        return
    sizes = f"{len(model.vocabulary):,} tokens, context {model.context_size:,}, tolerance {model.tolerance:g}"
    yield Line("model", f"{model.name}: {sizes}")
    yield Line("environment", ", ".join(f"{key} {value}" for key, value in model.environment.items()))
    yield from (Line("warning", warning) for warning in model.warnings)
    for outcome in testing.outcomes(model):
        if outcome.error:
            yield _failure(outcome.law, outcome.found, outcome.error)
        else:
            yield Line(outcome.law, f"ok: {outcome.found}")

    # Counting, which no model ends early. Each lap begins elsewhere, so that none finds its prompt in a cache.
    texts = [f"{first}, {first + 1}, {first + 2}, {first + 3}," for first in range(1, _LAPS + 1)]
    try:
        prompts = [model.vocabulary.encode_prompt(text) for text in texts]
        count = max(1, min(_TOKENS, model.context_size - max(map(len, prompts))))
        ours = _speed(_our_writer(model, dict(zip(prompts, texts, strict=True))), prompts, count)
    except Exception as error:
        yield _failure("speed", first_line(error), error)
        return
    yield Line("speed", f"{ours:,.1f} tokens a second, greedy and traced; the best of {_LAPS} runs of {count} tokens")
    environment = dict(model.environment)
    model.close()
    del model  # there may be room for only one copy
    gc.collect()
    if peer := PEERS.get(environment.get("backend", "")):
        common = LoadOptions(**{each.name: options.get(each.name) for each in fields(LoadOptions)})
        try:
            with peer.load(os.path.expanduser(name.strip()), common, environment) as write:
                theirs = _speed(write, prompts, count)
            yield Line("beside", f"{theirs:,.1f} with {peer.title}, so ours is {ours / theirs:.2f}×")
        except Exception as error:  # which is no fault of the model as we run it
            yield Line("beside", f"{peer.title} did not run: {first_line(error)}")


def _our_writer(model: Backend, texts: Mapping[Tokens, str]) -> Writer:
    def write(prompt: Tokens, count: int) -> int:
        result = generate(model, prompt=texts[prompt], max_tokens=count, sampling={"temperature": 0}, ignore_eos=True)
        return len(result.steps)

    return write


def _speed(write: Writer, prompts: Sequence[Tokens], count: int) -> float:
    rates = []
    for prompt in prompts:
        began = time.perf_counter()
        rates.append(write(prompt, count) / (time.perf_counter() - began))
    return max(rates)


def _failure(subject: str, found: str, error: Exception) -> Line:
    if not isinstance(error, PlaygroundError | testing.BrokenLawError):
        traceback.print_exception(error)
    return Line(subject, f"FAILED: {found}", FAILED)
