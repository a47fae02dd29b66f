import pytest

from tests.support.model_stores import empty_home


@pytest.fixture
def home(tmp_path, monkeypatch):
    return empty_home(tmp_path, monkeypatch)
