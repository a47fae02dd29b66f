import pytest

from backends import Plan
from tests.conftest import GPT2, SMOL
from tests.real_models.reference import Reference


@pytest.fixture(scope="session")
def smol_reference():
    return Reference(SMOL)


@pytest.fixture(scope="session")
def gpt2_reference():
    return Reference(GPT2)


@pytest.fixture
def computed(monkeypatch):
    """Empties a model's cache, then lists each token that its runtime really computes, as the tokens up to it."""

    def watch(model):
        model.begin(Plan(()))
        prefixes, evaluate = [], model.cache.evaluate

        def spy(jobs):
            for job in jobs:
                prefixes.extend(model._held[job.slot][: job.start + n + 1] for n in range(len(job.tokens)))
            return evaluate(jobs)

        monkeypatch.setattr(model.cache, "evaluate", spy)
        return prefixes

    return watch
