"""The real runtimes under a supervisor, with a pretended GPU and a Hugging Face of the test's own, on loopback."""

import hashlib
import shutil
import threading
import weakref
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers.modeling_utils
from huggingface_hub import constants
from transformers import AutoModelForCausalLM

from backends.transformers import devices
from playground.serving.memory import Wish
from playground.serving.models import Models
from playground.serving.picking import Picking
from tests.api.served import eventually


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """It serves `folder` as every repository. With `endless` set, weights never stop coming."""
    hub = SimpleNamespace(folder=tmp_path / "served", endless=False, hung_up=threading.Event(), fetched=[])

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.file = hub.folder / self.path.rpartition("/")[2]
            self.is_endless = hub.endless and self.file.suffix in (".gguf", ".safetensors")
            self.send_response(200 if self.file.is_file() else 404)
            self.send_header("x-repo-commit", "0" * 40)
            if self.file.is_file():
                self.send_header("etag", hashlib.sha256(self.file.read_bytes()).hexdigest())
                self.send_header("content-length", 10**9 if self.is_endless else self.file.stat().st_size)
            else:
                self.send_header("x-error-code", "EntryNotFound")
            self.end_headers()

        def do_GET(self):
            if self.path.startswith("/api/"):  # a list of chat templates, or the latest revision
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"[]" if "/tree/" in self.path else b'{"id": "ann/any", "sha": "%s"}' % (b"0" * 40))
                return
            self.do_HEAD()
            hub.fetched.append(self.file.name)
            try:
                while self.is_endless and not hub.hung_up.wait(0.01):
                    self.wfile.write(bytes(1000))
                self.wfile.write(self.file.read_bytes() if self.file.is_file() else b"")
            except OSError:
                hub.hung_up.set()

        def log_message(self, *arguments):
            pass

    transformers.utils.hub.hf_api()  # it is made once, and must keep the real address for later tests
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        settings = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": str(tmp_path / "hub")}
        for key, value in settings.items():
            monkeypatch.setattr(constants, key, value)
        monkeypatch.setattr(transformers.utils.hub.hf_api(), "endpoint", address)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield hub
        hub.hung_up.set()
        server.shutdown()


@pytest.mark.parametrize("name", ["ann/slow:model.gguf", "ann/sharded"])
def test_a_newer_choice_stops_a_download_and_leaves_no_part_of_it(hub, tiny, name):
    shutil.copytree(tiny("llama"), hub.folder, ignore=shutil.ignore_patterns("*.safetensors"))
    AutoModelForCausalLM.from_pretrained(tiny("llama")).save_pretrained(hub.folder, max_shard_size="60KB")
    shutil.copy(tiny("llama.gguf"), hub.folder / "model.gguf")
    hub.endless, picking = True, Picking(Models([name], {"device": "cpu"}))
    picking.begin("tab", Wish(name, instead_of=name))
    eventually(lambda: any(file.endswith((".gguf", ".safetensors")) for file in hub.fetched))
    assert list(Path(constants.HF_HUB_CACHE).rglob("*.incomplete"))
    picking.begin("tab", newer := Wish(tiny("llama"), instead_of=name))
    assert newer.model.result(30).name == tiny("llama")
    assert hub.hung_up.wait(30)
    eventually(lambda: not list(Path(constants.HF_HUB_CACHE).rglob("*.incomplete")))


def test_transformers_gets_all_of_a_gpu_with_room_for_one_model_and_a_half(tiny, tmp_path, monkeypatch):
    """As with torch, memory that a model has given up is free only once the cache has been emptied."""
    first = tiny("llama", num_hidden_layers=4)
    second, size = str(shutil.copytree(first, tmp_path / "second")), Path(first, "model.safetensors").stat().st_size
    taken, plan = [], transformers.modeling_utils._get_device_map

    def plan_and_stay_on_the_cpu(model, *arguments):
        model.planned = SimpleNamespace(hf_device_map=plan(model, *arguments))
        taken.append(weakref.ref(model))
        return {"": "cpu"}

    def empty_cache():
        taken[:] = [model for model in taken if model()]

    places = devices.places
    monkeypatch.setattr(transformers.modeling_utils, "_get_device_map", plan_and_stay_on_the_cpu)
    monkeypatch.setattr("backends.transformers.model.choose_device", lambda asked: (torch.device("cuda"), []))
    monkeypatch.setattr(
        "backends.transformers.model.spill_warnings", lambda model, gpu: devices.spill_warnings(model.planned, gpu)
    )
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "empty_cache", empty_cache)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (2**30 + int((1.5 - len(taken)) * size), 2**33))
    models = Models([first], {"dtype": "float32"})

    def where(model):
        return places(taken[-1]().planned), list(model.warnings)

    assert where(models.get(first)) == (["cuda:0"], [])
    Picking(models).begin("tab", choice := Wish(second, instead_of=first))
    assert where(choice.model.result(30)) == (["cuda:0"], [])
    assert where(models.get(first)) == (["cuda:0"], [])  # for another tab
    assert "cpu" in where(models.get(second, beside=[first]))[0]
