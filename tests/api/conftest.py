import pytest

from playground.preset.store import PresetStore
from tests.api.served import served, tiny


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    return PresetStore(tmp_path_factory.mktemp("presets"))


@pytest.fixture(scope="package")
def running(store):
    with served(page=True, store=store) as server:
        yield server


@pytest.fixture
def server(running, store):
    running.use(tiny())
    yield running
    for name in store.names():  # or the next file's tests would find them among the models
        store.delete(name)
