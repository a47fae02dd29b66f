import pytest
from fastapi.testclient import TestClient

from playground.ui.models import Models
from playground.ui.server import create_app


def client(**options):
    models = Models(["offered"], {}, only_these=not options.get("local", True))
    return TestClient(create_app(models, None, **options), base_url="http://127.0.0.1:7860")


@pytest.mark.parametrize("headers", [{"host": "evil.example"}, {"origin": "http://evil.example"}, {"origin": "null"}])
def test_other_sites_are_refused(headers):
    page = client()
    assert page.get("/page/schema", headers={"origin": "http://127.0.0.1:7860"}).status_code == 200
    assert page.get("/page/schema", headers=headers).status_code == 403


def test_the_password_covers_the_page_and_its_routes():
    page = client(auth="ann:sésame")
    for path in ["/", "/config", "/page/schema", "/page/static/page.css", "/gradio_api/info"]:
        assert page.get(path).status_code == page.get(path, auth=("ann", "wrong")).status_code == 401
        assert page.get(path, auth=("ann", "sésame")).status_code == 200


def test_visitors_of_a_shared_address_name_no_model_and_save_no_file():
    page = client(local=False)
    refusal = page.post("/page/vocabulary", json={"query": "a", "model": "private.gguf"})
    assert "offers only offered" in refusal.text
    assert "keeps no presets" in page.post("/page/presets/save", json={"name": "a", "preset": {}}).text
