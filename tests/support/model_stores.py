"""Other programs' model folders, in a home of the test's own."""

import hashlib
import json

import gguf

from backends.on_disk import places
from tests.support.gguf_files import finish


def empty_home(folder, monkeypatch):
    for variable in ("OLLAMA_MODELS", "LLAMA_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("LOGIT_PLAYGROUND_DATA", str(folder / "data"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder / "hub"))
    monkeypatch.setattr(places, "OLLAMA_SERVICE", folder / "service")
    return folder


def header_only(path, architecture="llama", **keys):
    """A GGUF file without weights. In a key, a double underscore stands for a dot."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_array("general.tags", ["a", "list"])
    writer.add_array("general.numbers", [1, 2, 3])
    writer.add_block_count(1)
    for key, value in keys.items():
        writer.add_key_value(key.replace("__", "."), value, gguf.GGUFValueType.get_type(value))
    writer.add_token_list(["a", "b"])
    finish(writer)
    return path


def ollama_model(home, name, config=None, **layers):
    """Stores layers, each a file or a text, under HOST/NAMESPACE/MODEL/TAG or its end. Returns the manifest."""
    store = home / ".ollama/models"

    def blob(kind, content):
        data = content.encode() if isinstance(content, str) else content.read_bytes()
        digest = hashlib.sha256(data).hexdigest()
        (store / "blobs").mkdir(parents=True, exist_ok=True)
        (store / f"blobs/sha256-{digest}").write_bytes(data)
        return {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    manifest = store.joinpath("manifests", *["registry.ollama.ai", "library"][: 3 - name.count("/")], name)
    manifest.parent.mkdir(parents=True, exist_ok=True)
    listed = [blob(kind, content) for kind, content in layers.items()]
    manifest.write_text(json.dumps({"config": blob("config", json.dumps(config or {})), "layers": listed}))
    return manifest


def ollama_list(home, name, **children):
    """Moves each runner's manifest into the blobs, and links a list of them under NAMESPACE/MODEL/TAG.

    A child that is None has not been pulled. Returns the link.
    """
    store = home / ".ollama/models"

    def blob(data):
        (path := store / f"blobs/sha256-{hashlib.sha256(data).hexdigest()}").write_bytes(data)
        return path

    entries = []
    for runner, manifest in children.items():
        digest = blob(manifest.read_bytes()).name.replace("-", ":") if manifest else f"sha256:{'0' * 64}"
        entries.append({"digest": digest, "runner": runner})
        if manifest:
            manifest.unlink()
    listed = {"mediaType": "application/vnd.ollama.manifest.list.v2+json", "manifests": entries}
    (link := store / "manifests-v2/ollama.com" / name).parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(f"../../../../blobs/{blob(json.dumps(listed).encode()).name}")
    return link
