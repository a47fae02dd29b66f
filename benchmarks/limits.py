"""CPU time and memory for oversized input and for long jobs, each at one size and at ten times that size.

Only our own work is measured: the model answers at once. Oversized input meets the tokenizer of --model. Long jobs have
a vocabulary of 300 tokens, so that work over a large one does not hide what grows. It needs Linux.
"""

import ctypes
import gc
import itertools
import json
import multiprocessing
import re
import resource
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import playground
from backends import Reply
from benchmarks import command
from playground.cli import terminal
from playground.experiments.template import read_sweep
from playground.formats.importing import read_preset
from playground.preset.links import from_link, to_link
from tests.support.table_model import BYTES, TableModel

MOST_GROWTH = 13
NOISE_MB = 3  # a job can take this much from memory that is free already
MOST_SECONDS, MOST_MB = 3, 500  # for oversized input, at its first size
WORDS = [f" {first}{rest}" for first in "bcdfghlmnp" for rest in ("et", "ell", "ame", "ook")]


class Cost(NamedTuple):
    outcome: str
    seconds: float  # of CPU time
    mb: float  # by which the process grew, at its peak


class Instant:
    """A backend with some rows of random logits, in which `liked` pieces have the given ones."""

    name, tolerance, environment, warnings, context_size = "instant", 1e-6, {}, (), 8192

    def __init__(self, vocabulary, liked=None):
        self.vocabulary = vocabulary
        self._rows = np.random.default_rng(0).normal(0, 1, (61, len(vocabulary))).astype(np.float32)
        for piece, logit in (liked or {}).items():
            self._rows[:, vocabulary.plain_ids[piece.encode()]] += logit
        self._rows[:, list(vocabulary.end_ids)] = -100

    def begin(self, plan):
        return 0

    def logits(self, queries):
        ends = (range(len(query.tokens) - query.rows, len(query.tokens)) for query in queries)
        return [Reply([self._rows[end % 61] for end in each], 1) for each in ends]

    def close(self):
        pass


def run(model, max_tokens=8, **keys):
    result = playground.generate(model, **{"prompt": "Once", "seed": 1, "max_tokens": max_tokens} | keys)
    assert result.finish_reason != "length" or len(result.steps) >= max_tokens
    return "runs"


def phrases(count):
    return ["".join(words) + " again" for words in itertools.islice(itertools.product(WORDS, repeat=3), count)]


def terminals(count):
    return "start: T0\n" + "".join(f'T{n}: "a" T{n + 1}\n' for n in range(count)) + f'T{count}: "a"'


def references(count):
    return {
        "$ref": "#/$defs/0",
        "$defs": {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(count)} | {str(count): {}},
    }


def linked(model, **keys):
    return run(model, preset=from_link(to_link(keys, "")))


def opened(text):
    read_preset(text)
    return "opens"


def regex_bans(count, source):
    return [{"regex": source.replace("@", str(n))} for n in range(count)]


def swept(text):
    key, values = read_sweep(text)
    playground.Preset(**{key: values[0]})
    return "opens"


def printed(text):
    assert "\x9b" not in terminal.as_json(text)
    return "escaped"


OVERSIZED = {
    "chained Lark terminals": (4000, lambda m, n: run(m, grammar=terminals(n))),
    "chained `$ref`s": (4000, lambda m, n: run(m, json_schema=references(n))),
    "chained `$ref`s in a share link": (1000, lambda m, n: linked(m, json_schema=references(n))),
    "`prefill_ids`": (60_000, lambda m, n: run(m, prefill_ids=[100] * n)),
    "characters of `feed`": (500_000, lambda m, n: run(m, script=[{"feed": "word " * (n // 5)}])),
    "characters of `prompt`": (500_000, lambda m, n: run(m, prompt="word " * (n // 5))),
    "`dry_breakers`": (
        1000,
        lambda m, n: run(m, sampling={"dry_multiplier": 1, "dry_breakers": [f"e{k}" for k in range(n)]}),
    ),
    "aliases of an entry with 1,900 bans": (
        2000,
        lambda m, n: opened(f"script: [&e {{bans: [{'a,' * 1900}]}}, {'*e,' * n}]"),
    ),
    "bans like `(a{300}){300}7`, only opened": (
        60,
        lambda m, n: opened(json.dumps({"bans": regex_bans(n, "(a{300}){300}@")})),
    ),
    "bans like `(a{300}){300}7`": (60, lambda m, n: run(m, bans=regex_bans(n, "(a{300}){300}@"))),
    "negative prompts": (2000, lambda m, n: run(m, negative_prompts=phrases(n))),
    "characters in a bias": (200_000, lambda m, n: run(m, biases=[{"text": "word " * (n // 5), "bias": 1}])),
    "characters in a ban": (7_000_000, lambda m, n: run(m, bans=["word " * (n // 5)])),
    "`stop` strings": (20_000, lambda m, n: run(m, stop=[f"stop {k}" for k in range(n)])),
    "`max_rewinds`": (10**8, lambda m, n: run(m, bans=[{"regex": "(?s).{4}"}], max_rewinds=n)),
    "bans like `(?R)?x`": (10, lambda m, n: run(m, bans=regex_bans(n, "(?R)?x"))),
    "characters in a sweep's value, after a carriage return": (140_000, lambda m, n: swept("prompt=a\r" + "b" * n)),
    "lone surrogates": (1000, lambda m, n: opened('{"prompt": "' + "\\ud800" * n + '"}')),
    "control characters in JSON for a terminal": (100_000, lambda m, n: printed("\x9b" * n)),
}


def call(model, tokens, value):
    function = {"name": "f", "parameters": {"properties": {"text": value}, "required": ["text"]}}
    return run(model, tokens, tools={"functions": [function]})


def sweep(model, count):
    preset = playground.Preset(prompt="Once", max_tokens=2)
    found = playground.evaluate(model, preset, seeds=1, sweep={"sampling.top_k": list(range(1, count + 1))})
    assert len(found.summary) == count
    return "runs"


def scripted(model, count):
    return run(model, 2, bans=phrases(count), script=[{"bans": [f"own {n}"]} for n in range(count // 125)])


TIMED = [{"text": word.strip(), "bias": 0.5, "times": 10_000} for word in WORDS[:20]]
LONG = {
    "tokens, with no rules": (200, run),
    "tokens, with 20 biases that have `times`": (200, lambda m, n: run(m, n, biases=TIMED)),
    "tokens, with the ban `(?s)e.*zzzq`": (200, lambda m, n: run(m, n, bans=[{"regex": "(?s)e.*zzzq"}])),
    "tokens of a tool call with one string": (200, lambda m, n: call(m, n, {"type": "string"})),
    "tokens of a tool call with a list": (
        200,
        lambda m, n: call(m, n, {"type": "array", "items": {"enum": WORDS}, "minItems": 2000}),
    ),
    "regex bans": (500, lambda m, n: run(m, bans=regex_bans(n, r"\bword@s?\b"))),
    "values of a sweep": (300, sweep),
    "tokens, with a ban and a constraint": (600, lambda m, n: run(m, n, regex="[a-z ]+", bans=["zebra"])),
    "bans, and for each 125 a script entry with one more": (500, scripted),
}


def memory(name):
    return int(re.search(name + r":\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def measured(job, model, size):
    """Its cost, in a process of its own."""

    def child():
        resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + (3 << 30),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
        run(model, regex="a")  # touches the pages of the code
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, began = memory("VmRSS"), time.process_time()
        try:
            outcome = job(model, size)
        except playground.PlaygroundError as error:
            command.progress(str(error)[:150])
            outcome = "refused"
        answer.send(Cost(outcome, time.process_time() - began, (memory("VmHWM") - before) / 2**20))

    gc.freeze()  # or the collector would walk, and so copy, all of the parent's objects
    reader, answer = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return reader.recv() if reader.poll() else Cost("CRASHED", np.inf, np.inf)


def at_both_sizes(jobs, model, only, rounds):
    """For each job, its row's name and what the quickest round gave at each size."""
    run(model, regex="a", bans=["b"])  # what is built once for a vocabulary
    for name, (size, job) in jobs.items():
        if only in name:
            tries = [[measured(job, model, each) for each in (size, 10 * size)] for _ in range(rounds)]
            first, second = (min(each, key=lambda cost: cost.seconds) for each in zip(*tries, strict=True))
            command.progress(name, first, second)
            yield f"{size:,} {name}", first, second


def report(costs, heading, verdict):
    rows = [
        [name, f"{one.seconds:.2f}", f"{ten.seconds:.2f}", f"{one.mb:.0f}", f"{ten.mb:.0f}", verdict(one, ten)]
        for name, one, ten in costs
    ]
    command.print_table(["input", "seconds", "at 10×", "MB", "at 10×", heading], rows)
    print(flush=True)


def long_jobs(options):
    model = Instant(TableModel([*WORDS, *BYTES]).vocabulary, dict.fromkeys(WORDS, 25))
    costs = list(at_both_sizes(LONG, model, options.only, options.rounds))
    report(costs, "time grows by", lambda one, ten: f"{ten.seconds / one.seconds:.1f}")
    return [
        name
        for name, one, ten in costs
        if ten.outcome in ("refused", "CRASHED")
        or ten.seconds > MOST_GROWTH * one.seconds
        or ten.mb > MOST_GROWTH * max(NOISE_MB, one.mb)
    ]


def oversized_input(model, options):
    costs = list(at_both_sizes(OVERSIZED, Instant(model.vocabulary), options.only, rounds=1))
    report(costs, "outcome", lambda one, ten: ", then ".join(dict.fromkeys([one.outcome, ten.outcome])))
    return [
        name for name, one, ten in costs if one.seconds > MOST_SECONDS or one.mb > MOST_MB or ten.outcome == "CRASHED"
    ]


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("--only", default="", help="measure the rows whose name holds this text")
    arguments.add_argument("--rounds", type=int, default=3, help="of a long job; the quickest counts")
    broken = long_jobs(arguments.parse_args())  # first, as loading a model leaves free memory that would hide theirs
    command.run(arguments, lambda model, options: broken + oversized_input(model, options))
