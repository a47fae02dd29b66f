"""How soon the inspector follows a slider, on a real model's logits stretched to a large vocabulary."""

import gc
import time
from statistics import median

import playground
from benchmarks import command
from benchmarks.page import page_for
from benchmarks.speed import workload
from benchmarks.speed.costs import Replay
from playground.engine.probing.row_cache import row_cache
from tests.support.browser import Tab, chromium

# For each value, the milliseconds from the slider's input event until the redrawn table has been painted.
DRAG = """async (slider, values) => {
    const [inspector, times] = [document.querySelector(".lp-inspector"), []];
    const drawn = () => new Promise((resolve) =>
        new MutationObserver((_, watch) => inspector.matches("[data-preview]") && [watch.disconnect(), resolve()])
            .observe(inspector, { attributeFilter: ["data-shown"] })); // which is set each time that it has been drawn
    slider.focus(); // as a press does
    slider.dispatchEvent(new Event("pointerdown", { bubbles: true })); // never released, so nothing else is asked
    for (const value of values) {
        const began = performance.now();
        slider.value = value;
        slider.dispatchEvent(new Event("input", { bubbles: true })); // what that draws at once is not the answer
        await drawn();
        await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
        times.push(performance.now() - began);
    }
    return times;
}"""
SLIDERS = {
    "top-p": ("sampling", "Top-p slider", [0.5 + 0.02 * n for n in range(20)]),
    "temperature": ("sampling", "Temperature slider", [0.85 + 0.05 * n for n in range(20)]),
    "a bias's strength": ("biases", "Strength slider", [-5 + 0.5 * n for n in range(20)]),
    "a negative prompt's strength": ("negative_prompts", "Strength slider", [0.6 + 0.1 * n for n in range(20)]),
}


def measure(model, options):
    replay, rows, broken = Replay(model, options.vocabulary), [], []
    preset = workload.for_lap(workload.steered(model.vocabulary, options.bans, options.tokens), 0)
    preset = preset.replace(ignore_eos=True, negative_prompts=[workload.NEGATIVE])
    with page_for(replay) as (url, _), chromium() as browser:
        tab = Tab(browser, url)
        tab.load(**preset.to_dict())
        tab.run()
        tab.inspect(options.tokens - 1)
        tab.page.wait_for_selector("td.lp-extra:not(:empty)")
        tab.page.wait_for_timeout(2000)
        for name, (section, label, values) in SLIDERS.items():
            slider = tab.section(section).get_by_label(label).first
            before, times = replay.passes, sorted(slider.evaluate(DRAG, values))
            rows.append([name, f"{median(times):.0f} ms", f"{times[-1]:.0f} ms", replay.passes - before])
            broken += [f"{name}: a redraw takes 60 ms or more"] * (median(times) >= 60)
    result = playground.generate(replay, preset)
    for name, ask in {
        "what_if": lambda: playground.what_if(replay, result, options.tokens - 1, sampling={"top_p": 0.5}),
        "bias_to_win": lambda: playground.bias_to_win(replay, result, 0, result.steps[0].candidates[5].id),
    }.items():
        ask()
        before, times = replay.passes, sorted(milliseconds(ask) for _ in range(20))
        rows.append([f"`{name}`", f"{median(times):.0f} ms", f"{times[-1]:.0f} ms", replay.passes - before])
    command.print_table(["change", "median", "slowest of 20", "passes"], rows)
    playground.first_change(replay, result)
    print(f"\nKept rows, after every step has been asked about: {row_cache(replay).size / 2**20:.0f} MB")
    return broken


def milliseconds(work):
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("--vocabulary", type=int, default=150_000)
    arguments.add_argument("--tokens", type=int, default=200, help="of the run, whose last step is the one in view")
    arguments.add_argument("--bans", type=int, default=2000)
    gc.freeze()  # as the server does after its imports
    command.run(arguments, measure)
