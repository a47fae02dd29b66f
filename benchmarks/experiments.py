"""What batching gains over single runs, and how an experiment's time and memory grow with its rows."""

import time
import tracemalloc

import playground
from benchmarks import command

STORY = playground.Preset(prompt="Once upon a time there was a", max_tokens=24, biases=[{"text": "dragon", "bias": 3}])
SUM = {"prompt": "{{a}} plus {{b}} is an", "select": {"options": ["even number", "odd number"]}}
SEEDS = 16


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def on_rows(model, count):
    """Seconds, and the peak of the megabytes that Python and NumPy hold, from separate runs."""
    rows = [
        {"a": n, "b": 3 * n % 7, "sum": SUM["select"]["options"][(n + 3 * n % 7) % 2]} for n in range(100, 100 + count)
    ]
    taken = seconds(lambda: playground.evaluate(model, SUM, data=rows, label="sum"))
    tracemalloc.start()
    playground.evaluate(model, SUM, data=rows, label="sum")
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return taken, peak


def measure(model, options):
    playground.generate(model, STORY)  # warms up
    together = seconds(lambda: playground.evaluate(model, STORY, seeds=SEEDS))
    compared = seconds(lambda: [playground.compare(model, STORY.replace(seed=seed)) for seed in range(SEEDS)])
    generated = seconds(lambda: [playground.generate(model, STORY.replace(seed=seed)) for seed in range(SEEDS)])
    few, many = on_rows(model, options.rows), on_rows(model, 10 * options.rows)
    rows = [
        [f"{SEEDS} seeds, both sides", f"{together:.1f} s"],
        [f"{SEEDS} calls of `compare`", f"{compared:.1f} s (ratio {together / compared:.2f})"],
        [f"{SEEDS} calls of `generate`, one side", f"{generated:.1f} s (ratio {together / generated:.2f})"],
        [f"{options.rows} rows", f"{few[0]:.1f} s, {few[1]:.0f} MB"],
        [f"{10 * options.rows} rows", f"{many[0]:.1f} s, {many[1]:.0f} MB"],
    ]
    command.print_table(["work", "cost"], rows)
    promises = {
        "seeds take half the time of single runs, or more": together < compared / 2,
        "ten times the rows takes over thirteen times as long": many[0] < 13 * few[0],
        "ten times the rows takes half as much memory again": many[1] < 1.5 * few[1],
    }
    return [promise for promise, kept in promises.items() if not kept]


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("--rows", type=int, default=32)
    command.run(arguments, measure)
