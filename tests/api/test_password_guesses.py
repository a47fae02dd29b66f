import pytest
from fastapi.testclient import TestClient

from playground.api import password_guesses
from playground.api.access_control import Access
from playground.api.app import create_api
from playground.serving.models import Models
from playground.serving.recent_runs import RecentRuns


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(password_guesses, "monotonic", lambda: now[0])
    return now


@pytest.fixture
def ask(clock):
    app = create_api(Models(["tiny"], {}), None, RecentRuns(keep=False), Access(auth="ann:sesame"))

    def send(key, address="192.0.2.1"):
        client = TestClient(app, base_url="http://localhost", client=(address, 1))
        return client.get("/v1/models", headers={"Authorization": f"Bearer {key}"} if key else {})

    return send


def test_after_twenty_guesses_an_address_gets_one_every_three_seconds(ask, clock):
    assert [ask(f"guess {number}").status_code for number in range(22)] == [401] * 20 + [429] * 2
    refused = ask("sesame")
    assert (refused.json()["error"]["code"], refused.headers["retry-after"]) == ("too_many_guesses", "3")
    assert ask("sesame", "192.0.2.2").status_code == 200
    clock[0] += 3
    assert [ask(key).status_code for key in ("sesame", "sesame", "one", "two")] == [200, 200, 401, 429]


def test_a_missing_or_repeated_key_holds_nobody_up(ask):
    assert {ask(key).status_code for key in ["", "stale"] * 25} == {401}
    assert ask("sesame").status_code == 200


def test_an_ipv6_host_gains_nothing_by_changing_its_address(ask):
    assert [ask(number + 1, f"2001:db8::{number}").status_code for number in range(21)][-2:] == [401, 429]
    assert ask("sesame", "2001:db8:1::1").status_code == 200
