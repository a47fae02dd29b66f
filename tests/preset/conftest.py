import pytest


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    """No test sees or changes the developer's own presets."""
    monkeypatch.setenv("LOGIT_PLAYGROUND_DATA", str(tmp_path / "data"))
    return tmp_path / "data"
