"""What the page costs on a long run: generation with and without it, and the time from a click to its chart."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import playground
from benchmarks import command
from playground.serving.models import Models
from playground.ui.server import create_app
from tests.support.browser import Tab, chromium, serving

RUN = """() => new Promise((resolve) => {
    const running = () => document.body.hasAttribute("data-running");
    new MutationObserver(() => running() || resolve()).observe(document.body, { attributeFilter: ["data-running"] });
    document.getElementById("lp-run").click();
})"""
CLICK = """async (token) => {
    const began = performance.now();
    const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    token.click();
    do await frame();
    while (document.querySelector(".lp-inspector").dataset.shown !== `guided ${token.dataset.step}`);
    return performance.now() - began;
}"""


def measure(model, options):
    # Counting keeps the unguided side going too, which `ignore_eos` does not.
    keys = {
        "prompt": "1, 2, 3, 4, 5, 6, 7, 8, 9, 10,",
        "seed": 0,
        "max_tokens": options.tokens,
        "ignore_eos": True,
        "sampling": {"temperature": 0},
        "biases": [{"text": "seven", "bias": 2}],
        "bans": ["12"],
    }
    models = Models([model.name], {})
    models.add(model.name, model)
    alone, in_page = [], []
    clicks = []
    with serving(create_app(models, None)) as url:
        for _ in range(options.rounds):
            began = time.perf_counter()
            # On a thread that ends, as in the page. One that stayed would keep its OpenMP team and slow the next.
            with ThreadPoolExecutor(1) as thread:
                both = thread.submit(playground.compare, model, playground.Preset(**keys)).result()
            alone.append(time.perf_counter() - began)
            with chromium() as browser:  # closed while `compare` is timed
                tab = Tab(browser, url)
                tab.load(**keys)
                began = time.perf_counter()
                tab.page.evaluate(RUN)  # waits inside the page: Playwright's own polling would take a core too
                in_page.append(time.perf_counter() - began)
                command.progress(alone[-1], in_page[-1])
                same = tab.text() == both.guided.text
                steps = range(7, options.tokens, options.tokens // 20)
                clicks += [tab.tokens().nth(step).evaluate(CLICK) for step in steps]
    slowdowns = sorted(page / plain - 1 for page, plain in zip(in_page, alone, strict=True))
    rows = [
        ["tokens: guided, unguided", f"{len(both.guided.steps)}, {len(both.unguided.steps)}"],
        ["seconds: `compare`, the page", f"{median(alone):.1f}, {median(in_page):.1f}"],
        ["slowdown", f"{median(slowdowns):.1%} ({slowdowns[0]:.1%} to {slowdowns[-1]:.1%})"],
        ["click to painted chart: median, slowest", f"{median(clicks):.0f} ms, {max(clicks):.0f} ms"],
    ]
    command.print_table(["figure", "value"], rows)
    promises = {
        "the page shows another text than compare gives": same,
        "the page slows generation by 10% or more": median(slowdowns) < 0.1,
        "a click takes over 300 ms": max(clicks) <= 300,
    }
    return [promise for promise, kept in promises.items() if not kept]


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("--tokens", type=int, default=1000)
    arguments.add_argument("--rounds", type=int, default=3)
    command.run(arguments, measure)
