"""Which models stay in memory, on a pretended GPU, and which loads are given up."""

import threading
from concurrent.futures import CancelledError

import pytest

from backends.supervision import claim_memory
from playground import PlaygroundError
from playground.serving import models as pool
from playground.serving.jobs import QueuedJob
from playground.serving.memory import Wish
from playground.serving.picking import Picking
from tests.api.served import eventually, tiny
from tests.serving.test_jobs import outcome

SPILLED = "device: the model does not fit on the GPU, so layers are kept in the CPU's memory."


class Gpu:
    """It has room for so many models. A load waits at `fetching[name]` or `reading[name]`, if there is one."""

    def __init__(self):
        self.room, self.made, self.begun, self.ended, self.fetching, self.reading = 1.5, [], [], [], {}, {}

    def load(self, name, **options):
        try:
            self.begun.append(name)
            assert name not in self.fetching or self.fetching[name].wait(30)
            claim_memory()
            fits = len(self.held) + 1 <= self.room
            if name == "broken" or (name == "rigid" and not fits):
                raise PlaygroundError(
                    "model: it is broken." if name == "broken" else "model: it does not fit in memory."
                )
            self.made.append(model := tiny())
            model.name, model.warnings = name, [] if fits else [SPILLED]
            assert name not in self.reading or self.reading[name].wait(30)
            return model
        finally:
            self.ended.append(name)

    @property
    def held(self):
        return [model.name for model in self.made if not model.closed]


@pytest.fixture
def gpu(monkeypatch):
    gpu = Gpu()
    monkeypatch.setattr(pool, "load_model", gpu.load)
    yield gpu
    for event in [*gpu.fetching.values(), *gpu.reading.values()]:
        event.set()


@pytest.fixture
def models(gpu):
    models = pool.Models(["old"], {})
    models.get("old")
    return models


@pytest.fixture
def picking(models):
    return Picking(models)


def pick(picking, name, tab="tab", beside=()):
    picking.begin(tab, wish := Wish(name, beside, "old"))
    return wish


def finish(picking, wish, tab="tab"):
    model = wish.model.result(30)
    picking.confirm(tab, wish)
    return model


def test_the_model_that_was_left_is_freed_before_the_chosen_one_loads(gpu, models, picking):
    assert finish(picking, pick(picking, "new")).warnings == []
    assert (gpu.begun, gpu.held, models.default) == (["old", "new"], ["new"], "new")


def test_it_comes_back_if_the_load_fails(gpu, models, picking):
    with pytest.raises(PlaygroundError, match="broken"):
        finish(picking, pick(picking, "broken"))
    eventually(lambda: models.peek("old"))
    assert (gpu.begun, gpu.held, models.default) == (["old", "broken", "old"], ["old"], "old")


@pytest.mark.parametrize("name", ["other", "rigid"])
@pytest.mark.parametrize("room", [1.5, 2])
def test_another_tabs_idle_model_is_freed_only_if_both_do_not_fit(gpu, models, room, name):
    gpu.room = room
    assert models.get(name).warnings == []
    assert gpu.held == ["old", name][-int(room) :]


def test_a_third_model_is_never_in_memory_beside_two_idle_ones(gpu, models):
    gpu.room = 2
    for name in ("second", "third"):
        models.get(name)
    assert (gpu.begun, gpu.held) == (["old", "second", "third"], ["second", "third"])


def test_a_second_model_of_the_tab_stays(gpu, picking):
    assert finish(picking, pick(picking, "new", beside=["old"])).warnings == [SPILLED]
    assert (gpu.begun, gpu.held) == (["old", "new"], ["old", "new"])


def test_a_choice_that_does_not_fit_waits_for_a_run_to_end(gpu, models, picking):
    with models.memory.using(["old"]):
        wish = pick(picking, "new")
        eventually(lambda: models.memory.blocked_by("new") == "old")
        assert gpu.held == ["old"]
    assert (finish(picking, wish).warnings, gpu.held) == ([], ["new"])


def test_a_job_keeps_its_models_between_its_turns(gpu, models):
    def work(job):
        job.model()
        job.leave()
        models.switch("old", "second")
        models.get("third")
        job.send(" ".join(gpu.held))

    assert outcome(QueuedJob(models, "old", work, roles={"small": "second"})) == (b"old second third", None)
    assert models.memory.free(["old", "second"]) == ["old", "second"]


def test_a_shared_server_frees_nothing_and_gives_up_nothing(gpu):
    models = pool.Models(["old", "slow", "new"], {}, only_these=True)
    picking, gpu.fetching["slow"] = Picking(models), threading.Event()
    models.get("old")
    pick(picking, "slow")
    picking.cancel("tab", "slow")
    finish(picking, pick(picking, "new"))
    gpu.fetching["slow"].set()
    eventually(lambda: models.peek("slow"))
    assert (gpu.held, models.default) == (["old", "new", "slow"], "old")


def test_a_newer_choice_does_not_wait_for_a_download_which_then_takes_no_memory(gpu, models, picking):
    gpu.fetching["slow"] = threading.Event()
    first = pick(picking, "slow")
    eventually(lambda: "slow" in gpu.begun)
    finish(picking, pick(picking, "new"))
    gpu.fetching["slow"].set()
    eventually(lambda: "slow" in gpu.ended)
    picking.confirm("tab", first)
    assert "cancelled" in str(first.model.exception())
    assert ([model.name for model in gpu.made], models.default) == (["old", "new"], "new")


def test_a_model_that_was_being_read_is_closed_before_the_newer_choice_is_read(gpu, models, picking):
    gpu.reading["large"] = threading.Event()
    pick(picking, "large")
    eventually(lambda: gpu.held == ["large"])
    wish = pick(picking, "new")
    eventually(lambda: "new" in gpu.begun)
    gpu.reading["large"].set()
    assert (finish(picking, wish).warnings, gpu.held, models.offered()) == ([], ["new"], ["new", "old"])


@pytest.mark.parametrize("then", ["another tab waits", "the page is reloaded"])
def test_a_load_goes_on_for_whoever_still_wants_it(gpu, picking, then):
    gpu.fetching["slow"] = threading.Event()
    first = pick(picking, "slow")
    if then == "the page is reloaded":
        picking.end("tab", first)
    second = pick(picking, "slow", "other")
    picking.cancel("tab", "slow")
    gpu.fetching["slow"].set()
    assert (finish(picking, second, "other").name, gpu.begun) == ("slow", ["old", "slow"])


def test_a_run_that_waits_for_a_load_can_be_stopped(gpu, models):
    gpu.fetching["slow"], cancel = threading.Event(), threading.Event()
    cancel.set()
    with pytest.raises(CancelledError):
        models.get("slow", cancel=cancel)
