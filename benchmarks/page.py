"""What the page costs: a run with and without it, a long text and history, and a class that presses Run at once."""

import gc
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import playground
from backends.wrapper import Wrapper
from benchmarks import command
from benchmarks.speed.costs import Replay
from playground.serving.history import History, Write
from playground.serving.models import Models
from tests.api.served import events, posted
from tests.support.browser import Tab, chromium
from tests.support.launched import client_for, launched

# These wait inside the page, as Playwright's own polling would take a core too. They give milliseconds.
PRESS = """(name) => new Promise((resolve) => {
    const [began, running] = [performance.now(), () => document.body.hasAttribute("data-running")];
    const painted = () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - began)));
    const watch = new MutationObserver(() => running() || [watch.disconnect(), painted()]);
    watch.observe(document.body, { attributeFilter: ["data-running"] });
    [...document.querySelectorAll(".lp-actions button")].find((button) => button.textContent === name).click();
})"""
TIME_EVENTS = """() => {
    const painted = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const shown = () => document.querySelector(".lp-inspector").dataset.shown;
    const timing = (wait) => (event) => (window.timed = wait().then(() => performance.now() - event.timeStamp));
    addEventListener("keydown", timing(painted), true);
    addEventListener("click", timing(async () => {
        const before = shown();
        do await painted();
        while (shown() === before);
    }), true);
}"""
ADD_BAN = "async (ban) => (await import('./page/static/main.js')).page.rules.addRules('bans', [ban])"
PASSAGE = 500  # tokens


class Hurried(Wrapper):
    """The model, with a clock on its passes. A long text is written on its recorded logits, which saves minutes."""

    def __init__(self, model, context_size):
        super().__init__(model)
        self.recorded = Replay(model, len(model.vocabulary), 128)
        self.context_size, self.in_use, self.seconds = context_size, model, 0.0

    def begin(self, plan):
        return self._timed(self.in_use.begin, plan)

    def logits(self, queries):
        return self._timed(self.in_use.logits, queries)

    def _timed(self, call, argument):
        began = time.perf_counter()
        try:
            return call(argument)
        finally:
            self.seconds += time.perf_counter() - began


@contextmanager
def page_for(model):
    """Its address, and its history."""
    models = Models([model.name], {})
    models.add(model.name, model)
    with tempfile.TemporaryDirectory() as folder:
        history = History(Path(folder, "history.sqlite3"))
        with launched(models, None, history=history) as url:
            yield url, history


def run_cost(model, options):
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
    alone, in_page = [], []
    with page_for(model) as (url, _):
        for _ in range(options.rounds):
            began = time.perf_counter()
            # On a thread that ends, as in the page. One that stayed would keep its OpenMP team and slow the next.
            with ThreadPoolExecutor(1) as thread:
                both = thread.submit(playground.compare, model, playground.Preset(**keys)).result()
            alone.append(time.perf_counter() - began)
            with chromium() as browser:  # closed while `compare` is timed
                tab = Tab(browser, url)
                tab.load(**keys)
                tab.page.wait_for_timeout(3000)  # until the browser has done with starting
                in_page.append(tab.page.evaluate(PRESS, "Run") / 1000)
                command.progress(alone[-1], in_page[-1])
                same = tab.text() == both.guided.text
    slowdowns = sorted(page / plain - 1 for page, plain in zip(in_page, alone, strict=True))
    rows = [
        ["tokens: guided, unguided", f"{len(both.guided.steps)}, {len(both.unguided.steps)}"],
        ["seconds: `compare`, the page", f"{median(alone):.1f}, {median(in_page):.1f}"],
        ["slowdown", f"{median(slowdowns):.1%} ({slowdowns[0]:.1%} to {slowdowns[-1]:.1%})"],
    ]
    return rows, {
        "the page shows another text than compare gives": same,
        "the page slows generation by 10% or more": median(slowdowns) < 0.1,
    }


def begin_story(browser, url):
    tab = Tab(browser, url)
    sampling = {"temperature": 0.8, "min_p": 0.05, "dry_multiplier": 0.8}
    tab.load(prompt="Once upon a time", seed=0, max_tokens=1, ignore_eos=True, sampling=sampling, bans=["very"])
    tab.page.get_by_label("Compare").uncheck()
    return tab


def lengthen(tab, model, tokens):
    model.in_use = model.recorded
    tab.field("Length").first.fill(str(PASSAGE))
    for _ in range(tokens // PASSAGE):
        command.progress("a passage:", tab.page.evaluate(PRESS, "Continue"))
    tab.field("Length").first.fill("1")
    model.in_use = model.inner


def continuing(model, options):
    """From the press until the new token is painted and the page is idle, less the model's passes."""
    model, rows, usual, written = Hurried(model, options.context), [], [], 0

    def press(pause=1000):
        tab.page.wait_for_timeout(pause)
        before = model.seconds
        return tab.page.evaluate(PRESS, "Continue") - 1000 * (model.seconds - before)

    with page_for(model) as (url, _), chromium() as browser:
        tab = begin_story(browser, url)
        for length in (lengths := sorted(options.text or [5000, 20_000])):
            lengthen(tab, model, length - written)
            written, first = length, press()
            with tab.page.expect_request_finished(lambda request: "/call/run/" in request.url) as answer:
                times = [press(pause) for pause in range(0, 1200, 100)]  # so that some meet History's saving
            sizes = answer.value.sizes()
            tab.page.evaluate(ADD_BAN, f"the {length}th")
            changed = press()
            tab.saved()
            tab.reload()
            reloaded = press()
            if length == max(lengths):  # from here on the text is a prompt
                tab.type_at(len(tab.editor.input_value()), " And")
                typed = f"{press():.0f}; {median(press() for _ in range(3)):.0f} ms"
            usual.append(median(times))
            rows += [
                [f"Continue after {length:,} tokens: median, slowest of 12", f"{usual[-1]:.0f}, {max(times):.0f} ms"],
                ["the first after a passage; a new ban; a reload", f"{first:.0f}; {changed:.0f}; {reloaded:.0f} ms"],
                ["the server's answer", f"{sizes['responseBodySize'] / 1000:,.0f} kB"],
            ]
    rows.append(["the first after typing; the next ones", typed])
    return rows, {"Continue takes over 300 ms beyond the model's pass": max(usual) <= 300}


def long_text(model, options):
    model = Hurried(model, options.context)
    with page_for(model) as (url, history), chromium() as browser:
        empty = seconds_to_open(browser, url)
        tab = begin_story(browser, url)
        lengthen(tab, model, max(options.text or [5000]))
        tab.saved()
        runs = history.entries("run")
        for number in range(options.runs - len(runs)):
            run = runs[number % len(runs)]
            copy = {key: run[key] for key in ("owner", "kind", "time", "heading")}
            history.write(Write(id=f"{number:024x}", **copy, lines=[history.read(run["id"]).lines]))
        tab.context.close()
        full = seconds_to_open(browser, url)

        tab = Tab(browser, url)
        tab.page.wait_for_timeout(3000)
        tab.page.evaluate(TIME_EVENTS)
        count, clicks, keys = tab.tokens().count(), [], []
        words = [at for at, text in enumerate(tab.tokens().all_text_contents()) if text.isalpha()]
        for index in words[:: len(words) // 20]:
            tab.inspect(index)
            clicks.append(tab.page.evaluate("timed"))
            tab.page.wait_for_timeout(500)  # by then the model is at work on the step's biases to win
        command.progress("clicks:", *map(round, clicks))
        for place in (1, 0.5, 0):
            tab.type_at(int(place * len(tab.editor.input_value())), "")
            for key in " and then the rain came down":
                tab.page.keyboard.press(key)
                keys.append(tab.page.evaluate("timed"))
                tab.page.wait_for_timeout(100)
        began = time.perf_counter()
        tab.button("History").click()
        tab.page.locator(".lp-entry").first.wait_for()
        listing = time.perf_counter() - began
        size = history.size() / 1e6
    keys.sort()
    usual = keys[int(0.95 * len(keys))]
    rows = [
        ["tokens in the text; runs in history", f"{count:,}; {options.runs} ({size:.0f} MB)"],
        [
            "a keystroke until it is painted: median, 95%, slowest",
            f"{median(keys):.0f}, {usual:.0f}, {keys[-1]:.0f} ms",
        ],
        ["a click on a token until its chart: median, slowest", f"{median(clicks):.0f}, {max(clicks):.0f} ms"],
        ["opening the page: empty, full", f"{empty:.2f}, {full:.2f} s"],
        ["opening History", f"{listing:.2f} s"],
    ]
    return rows, {
        "a keystroke takes over 50 ms": usual <= 50,
        "the page opens over 2 s later than an empty one": full - empty <= 2,
        "a click takes over 300 ms": max(clicks) <= 300,
    }


def seconds_to_open(browser, url):
    """In a browser with an empty cache, until the text has been painted. The median of three."""
    times = []
    for _ in range(3):
        began = time.perf_counter()
        tab = Tab(browser, url)
        tab.page.evaluate("new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")
        times.append(time.perf_counter() - began)
        tab.context.close()
    return median(times)


def visitors(model, options):
    """Each sends what the page's Run does, from one address, to a shared server with its defaults."""
    presets = [{"prompt": f"Story {seed}: once", "seed": seed, "max_tokens": 16} for seed in range(options.visitors)]
    models = Models([model.name], {}, only_these=True)
    models.add(model.name, model)

    def visit(preset):
        with client_for(url, headers={"X-Visitor": str(preset["seed"])}) as http:
            done = events(posted(http, "run", {"preset": preset}))
        return done[-1].get("result", {}).get("text") if done else None

    with launched(models, local=False) as url, ThreadPoolExecutor(len(presets)) as threads:
        began = time.perf_counter()
        texts = list(threads.map(visit, presets))
        together = time.perf_counter() - began
    began = time.perf_counter()
    own = sum(text == playground.generate(model, **preset).text for text, preset in zip(texts, presets, strict=True))
    rows = [
        ["visitors; different texts; those who got their own", f"{len(presets)}; {len(set(texts))}; {own}"],
        ["seconds: all at once, `generate` in a loop", f"{together:.1f}, {time.perf_counter() - began:.1f}"],
    ]
    return rows, {"a visitor did not get their own result": own == len(presets)}


PARTS = {"run": run_cost, "continue": continuing, "text": long_text, "visitors": visitors}


def measure(model, options):
    found = [PARTS[name](model, options) for name in options.only or PARTS]
    command.print_table(["figure", "value"], [row for rows, _ in found for row in rows])
    return [promise for _, promises in found for promise, kept in promises.items() if not kept]


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("--only", action="append", choices=PARTS)
    arguments.add_argument("--tokens", type=int, default=500, help="of the timed run")
    arguments.add_argument("--rounds", type=int, default=5)
    arguments.add_argument("--text", type=int, action="append", help="tokens in the long text")
    arguments.add_argument("--context", type=int, default=2048, help="how many of them the model sees")
    arguments.add_argument("--runs", type=int, default=500, help="in the history")
    arguments.add_argument("--visitors", type=int, default=40, help="who press Run at once")
    gc.freeze()  # as the server does after its imports
    command.run(arguments, measure)
