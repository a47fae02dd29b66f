import pytest

from tests.api.soak import soak


@pytest.mark.slow
def test_a_crowd_gets_the_replies_that_each_would_get_alone(caplog):
    report = soak(clients=16, requests=300)
    assert report.broken == []
    assert report.kinds.total() == 300
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
