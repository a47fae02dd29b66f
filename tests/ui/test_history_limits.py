"""A browser's history keeps to its limits by the rule that the history on disk follows."""

import pytest

from playground.ui import history_routes
from tests.ui.test_shared_address import sharing

WRITE = """async (starMeanwhile) => {
    const { history } = await import("./page/static/history/history.js");
    const write = async (id) => {
        await new Promise((later) => setTimeout(later, 2)); // entries are ordered by their times
        await history.write({ id, kind: "run", heading: {}, needs: [], body: "my words" });
    };
    const [send, sent] = [window.fetch, []];
    window.fetch = async (address, options) => {
        if (`${address}`.endsWith("to-evict")) {
            sent.push(options.body);
            if (starMeanwhile) await history.mark("oldest", { starred: true });
        }
        return send(address, options);
    };
    await write("named");
    await history.mark("named", { name: "my name" });
    for (const id of ["oldest", "newest"]) await write(id);
    return [(await history.entries("run")).map(({ id }) => id), sent.join()];
}"""


@pytest.mark.parametrize(
    ("star_meanwhile", "kept"), [(False, ["newest", "named"]), (True, ["newest", "oldest", "named"])]
)
def test_only_unmarked_entries_go_and_the_server_sees_no_words(new_tab, monkeypatch, star_meanwhile, kept):
    monkeypatch.setattr(history_routes, "MAX_ENTRIES", 2)
    with sharing() as address:
        left, sent = new_tab(address).page.evaluate(WRITE, star_meanwhile)
    assert left == kept
    assert "oldest" in sent and "my " not in sent
