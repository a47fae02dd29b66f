"""What has no peer: the core's own time, long runs, rewinding and starting up."""

import json
import statistics
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

from backends import Query, Reply, Vocabulary
from benchmarks.command import print_table
from benchmarks.speed import workload
from benchmarks.speed.timing import forget, spread
from playground import Preset, generate, load_preset, stream


class Replay:
    """A real model's logits, recorded once and stretched to any vocabulary with unlikely tokens. It costs nothing."""

    name, tolerance, environment, warnings, context_size = "replay", 0, {}, (), 8192
    passes = 0

    def __init__(self, model, size, steps=64):
        story = generate(model, workload.for_lap(Preset(max_tokens=steps, ignore_eos=True), 0))
        rows = model.logits([Query((*story.prompt_ids, *story.token_ids), steps)])[0].logits
        own, random = model.vocabulary, np.random.default_rng(0)
        extra = size - len(own)  # they come first, which is the worst case for the dice
        self._rows = [np.concatenate([random.choice(row, extra) - 8, row]) for row in rows]
        self.vocabulary = Vocabulary(
            pieces=[*(b" x%d" % token for token in range(extra)), *own.pieces],
            tokenize=lambda text, special: [extra + token for token in own.tokenize(text, special)],
            end_ids=tuple(extra + token for token in own.end_ids),
            special_ids=frozenset(extra + token for token in own.special_ids),
        )

    def begin(self, plan):
        return 0

    def logits(self, queries):
        self.passes += 1
        ends = [range(len(query.tokens) - query.rows + 1, len(query.tokens) + 1) for query in queries]
        return [Reply([self._rows[end % len(self._rows)] for end in each], 1) for each in ends]

    def close(self):
        pass


class Device(Replay):
    """Stands in for a GPU: each pass takes 5 ms, and none of the CPU's time."""

    frees_cpu = True

    def logits(self, queries):
        time.sleep(0.005)
        return super().logits(queries)


def core(model, laps, tokens=256):
    rows = []
    for size in (50_000, 150_000, 260_000):
        replay = Replay(model, size)
        steered = workload.steered(model.vocabulary, 2000, tokens)
        presets = [steered, steered.replace(sampling={}), Preset(max_tokens=tokens, sampling={"top_k": 40})]
        rows.append([f"{size:,}", *(spread(_step_times(replay, preset, laps), unit=" ms") for preset in presets)])
    print_table(["vocabulary", "20 biases, 2,000 bans, top-k on", "the same, no cuts", "no rules, top-k on"], rows)


def _step_times(model, preset, laps):
    times = []
    for lap in range(laps + 1):
        prepared = workload.for_lap(preset, lap)
        began = time.perf_counter()
        steps = len(generate(model, prepared).steps)
        times.append(1000 * (time.perf_counter() - began) / steps)
    return times[1:]


def long_run(model):
    """Memory is measured in a run of its own, as tracing it slows Python down."""
    preset = workload.for_lap(workload.steered(model.vocabulary, 2000, 1000), 0).replace(ignore_eos=True)
    moments = [time.perf_counter() for event in stream(model, preset) if event.type == "step"]
    tracemalloc.start()
    held = [tracemalloc.get_traced_memory()[0] for event in stream(model, preset) if event.type == "step"]
    tracemalloc.stop()
    rows = [
        [f"{count:,}", f"{1000 * statistics.median(np.diff(moments[count - 50 : count])):.1f} ms", _mb(held[count - 1])]
        for count in (100, 1000)
    ]
    print_table(["tokens written", "a step, over the last 50", "held by Python and NumPy"], rows)


def rewinding(model, path, laps, tokens):
    """`path` is a JSON list of phrases, or of `[phrase, number]` pairs."""
    phrases = [item if isinstance(item, str) else item[0] for item in json.loads(path.read_text(encoding="utf-8"))]
    story = {"prompt_format": "chat", "prompt": "Write a fantasy story.", "max_tokens": tokens, "ignore_eos": True}
    presets = {
        "no bans": Preset(**story, sampling=workload.SAMPLING),
        "hard bans": Preset(**story, sampling=workload.SAMPLING, bans=phrases),
        "as imported, soft": load_preset(path).replace(**story, sampling=workload.SAMPLING),
    }
    runs = {name: [] for name in presets}
    for lap in range(laps):
        for name, preset in presets.items():
            forget(model)
            runs[name].append(generate(model, preset.replace(seed=lap)))
    rows = []
    for name, results in runs.items():
        kept = sum(len(result.steps) for result in results)
        wasted = sum(each.usage.evaluated_tokens - each.usage.prompt_tokens + 1 for each in results) - kept
        ratios = [each.usage.seconds / free.usage.seconds for each, free in zip(results, runs["no bans"], strict=True)]
        rewinds = sum(len(result.rewinds) for result in results)
        rows.append([name, f"{kept:,}", rewinds, wasted, spread(ratios, unit="×")])
    print_table([f"{len(phrases):,} phrases", "tokens kept", "rewinds", "extra tokens evaluated", "time"], rows)


def start_up(laps):
    """With everything installed and downloaded."""
    from tests.support.browser import Tab, chromium

    moments = []
    command = [sys.executable, str(Path(__file__).parents[2] / "run"), "--port", "0"]
    with chromium() as browser:
        for _ in range(laps):
            began = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
                try:
                    address = next(word for word in server.stdout.readline().split() if word.startswith("http"))
                    tab = Tab(browser, address)
                    usable = time.perf_counter() - began
                    tab.page.get_by_text("Ready", exact=False).first.wait_for(timeout=300_000)
                    moments.append((usable, time.perf_counter() - began))
                    tab.context.close()
                finally:
                    server.terminate()
    names = ["the page can be edited", "the default model is ready"]
    print_table(
        ["from `./run` until", "time"],
        zip(names, (spread(each, 1, " s") for each in zip(*moments, strict=True)), strict=True),
    )


def _mb(size):
    return f"{size / 1e6:.1f} MB"
