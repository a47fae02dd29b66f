"""How the history's file grows while a text is written in the page, in many Continues with edits between them."""

import sys

from benchmarks import command
from benchmarks.page import PRESS, page_for
from tests.support.browser import Tab, chromium
from tests.ui.conftest import table_model

PASSAGE = 50  # tokens
MOST_GROWTH = 1.25  # of the bytes for each token, from the shortest text to the longest


def sizes(model, lengths):
    """For each length: the tokens on screen, and the bytes of the file and of its traces."""
    sampling = {"temperature": 0.8, "min_p": 0.05}
    with page_for(model) as (url, history), chromium() as browser:
        tab = Tab(browser, url)
        tab.load(
            prompt="Once upon a time", seed=0, max_tokens=PASSAGE, ignore_eos=True, sampling=sampling, bans=["very"]
        )
        tab.page.get_by_label("Compare").uncheck()
        tab.saved()
        empty = history.size()
        for passage in range(1, max(lengths) // PASSAGE + 1):
            tab.page.evaluate(PRESS, "Continue")
            if passage % 3 == 0:  # every third passage is written twice, and then edited in two places
                tab.page.evaluate(PRESS, "Another take")
                for place in (0.5, 1):
                    tab.type_at(int(place * len(tab.editor.input_value())), " and then")
                    tab.saved()
            if passage * PASSAGE in lengths:
                tab.saved()
                command.progress(passage * PASSAGE, "tokens")
                yield tab.tokens().count(), history.size() - empty, sum(run["size"] for run in history.entries("run"))


def measure(model, options):
    found = list(sizes(model, options.tokens))
    rows = [
        [f"{tokens:,}", *(f"{size / 1000:,.0f} kB" for size in (total, total - traces)), f"{total / tokens:,.0f}"]
        for tokens, total, traces in found
    ]
    command.print_table(["tokens in the text", "file", "without the traces", "bytes a token"], rows)
    first, last = (total / tokens for tokens, total, _ in (found[0], found[-1]))
    return ["the history grows faster than the text"] if last > MOST_GROWTH * first else []


if __name__ == "__main__":
    arguments = command.parser(__doc__)
    arguments.add_argument("--tokens", type=int, nargs="+", default=[300, 3000], help=f"multiples of {PASSAGE}")
    arguments.add_argument("--table", action="store_true", help="use the tests' table model, which needs no download")
    if (options := arguments.parse_args()).table:
        sys.exit("".join(measure(table_model(), options)) or 0)
    command.run(arguments, measure)
