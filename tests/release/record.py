"""Writes the fixtures that pin a release. Copy tests/release into a checkout of that release, and run it there:

python -m tests.release.record FOLDER

Keep the files that hold something which no earlier release's do.
"""

import json
import re
import subprocess
import sys
import tempfile
from inspect import signature
from pathlib import Path

import playground
from playground.preset.gallery import gallery_names
from playground.preset.links import to_link
from playground.preset.loading import preset_yaml
from tests.api.served import served
from tests.release import histories
from tests.release.interface import COMMANDS, DOCUMENTED, members, resolve
from tests.release.seeded import PRESETS, seeded_run, table_model
from tests.support.browser import Tab, chromium
from tests.ui.test_shared_address import close, save, sharing

_READ_STORAGE = """async () => {
    const opening = indexedDB.open("logit-playground");
    const database = await new Promise((done) => (opening.onsuccess = () => done(opening.result)));
    const reading = database.transaction("presets").objectStore("presets").get("Mine");
    const saved = await new Promise((done) => (reading.onsuccess = () => done(reading.result)));
    return { version: database.version, saved, current: localStorage.getItem("preset") };
}"""


def lines(items):
    """One entry a line, so that a diff shows which one changed."""
    rows = (f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in items.items())
    return "{\n" + ",\n".join(rows) + "\n}\n"


def rounded(data):
    return json.loads(json.dumps(data), parse_float=lambda number: round(float(number), 4))


def interface():
    names = [f"{module}:{name}" for module in ("playground", "backends") for name in __import__(module).__all__]
    described = {}
    for name in [*names, *DOCUMENTED]:
        value = resolve(name)
        takes_arguments = callable(value) and not name.endswith(("Error", "Logits", "Row", "Tokens", ":Backend"))
        arguments = signature(value).parameters.values() if takes_arguments else ()
        described[name] = {"arguments": [[each.name, each.kind.name] for each in arguments], "members": members(value)}
    return described


def flags(command):
    usage = subprocess.check_output([sys.executable, "app.py", *command.split(), "--help"], text=True)
    return sorted(set(re.findall(r"(?m)(?:^  |, )(--[\w-]+)", usage)))


def routes():
    with served(table_model()) as server:
        paths = server.http.get("/openapi.json").json()["paths"]
    return {path: {verb: each["operationId"] for verb, each in verbs.items()} for path, verbs in paths.items()}


def presets():
    examples = {name: playground.load_preset(name) for name in gallery_names()}
    examples |= {name: playground.Preset(**keys) for name, keys in PRESETS.items()}
    return {
        name: {"data": each.to_dict(), "yaml": preset_yaml(each), "link": to_link(each, "http://a/")}
        for name, each in examples.items()
    }


def from_the_page(browser):
    """What a visitor's browser stores, and a run that was branched and continued before it was saved."""
    with sharing() as address:
        tab = Tab(browser, address)
        biases = [{"text": " cat", "bias": "-inf"}, {"text": "blue", "bias": 2}]
        tab.load(prompt=" <b> 🦜\n is", seed=2**60 + 1, bans=["No", "red"], biases=biases, max_tokens=3, trace_top_k=3)
        save(tab, "Mine")
        close(tab)
        tab.run()
        tab.inspect(1)
        tab.branch()
        return tab.page.evaluate(_READ_STORAGE), tab.trace()


if __name__ == "__main__":
    with chromium() as browser, tempfile.TemporaryDirectory() as scratch:
        storage, branched = from_the_page(browser)
        on_disk, in_browser = histories.on_disk(browser, Path(scratch)), histories.in_browser(browser)
    script = playground.Preset(prompt=" the sky is", seed=7, trace_top_k=2, **PRESETS["script"])
    files = {
        "traces.json": lines({name: rounded(seeded_run(name)) for name in PRESETS}),
        "interface.json": lines(interface()),
        "flags.json": lines({command: flags(command) for command in COMMANDS}),
        "routes.json": lines(routes()),
        "history-on-disk.json": lines(on_disk),
        "history-in-browser.json": lines(in_browser),
        "presets.json": lines(presets()),
        "browser.json": lines(storage),
        "page-run.json": lines(branched),
        "script-run.json": lines(playground.generate(table_model(), script).to_dict()),
    }
    for name, text in files.items():
        Path(sys.argv[1], name).write_text(text, encoding="utf-8")
