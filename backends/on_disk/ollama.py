"""Ollama's store: a manifest for each name, whose layers are files under blobs/. The model's layer is a GGUF file."""

import difflib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backends.errors import PlaygroundError
from backends.on_disk import places
from backends.on_disk.gguf_header import GgufHeader, has_chat_template, read_header
from backends.on_disk.listing import Listing, UnusableError, read_json

PREFIX = "ollama:"
OWN_LAYOUT = (
    "Ollama keeps this model in a layout of its own, which llama.cpp may not read without Ollama's patches. "
    "Use a GGUF file of it from Hugging Face."
)
GO_TEMPLATE = (
    "This model's chat template is only in Ollama's own form (Go syntax), which is not read. "
    "Plain text works; for chat, give a Jinja template with --chat-template."
)
OWN_PROMPT = "The SYSTEM and MESSAGE lines of its Modelfile are not used. Put them in your prompt."

_LAYER = "application/vnd.ollama.image."
_RUNNERS = ("llamacpp", "ggml", "ollama")  # those with a GGUF file, the best first; the others' may need patches
_NO_GGUF = "it has no GGUF file. It may run in Ollama's cloud, or on MLX"
# Ollama's names for architectures that llama.cpp calls something else or lacks
_OWN_ARCHITECTURES = (
    "gptoss",
    "glm4moelite",
    "qwen25vl",
    "deepseekocr",
    "glmocr",
    "olmo3",
    "mllama",
    "nemotron_h_omni",
)


@dataclass(frozen=True)
class OllamaModel:
    path: Path
    header: GgufHeader
    quantization: object
    notes: list[str]


def add_models(listing: Listing) -> None:
    for name, manifest in _manifests(listing).items():
        with listing.skipping(name):
            model = _read(manifest)
            if model.header.generates_text:
                listing.add(name, "ollama", model.path.stat().st_size, "gguf", model.quantization, model.notes)


def find(name: str) -> OllamaModel:
    """The model for `ollama:NAME`, where NAME is what `ollama run` takes. Raises `PlaygroundError` if there is none."""
    manifests = {known.lower(): path for known, path in _manifests(Listing()).items()}
    wanted = _short(name.lower().removeprefix(PREFIX))
    manifest = manifests.get(wanted) or manifests.get(f"{wanted}:latest")
    if manifest is None:
        nearest = "".join(f"Did you mean {each}? " for each in difflib.get_close_matches(wanted, manifests, n=1))
        raise PlaygroundError(
            f"model: {name} is not in Ollama's store. {nearest}`ollama pull` fetches a model. "
            "If the store has been moved, set OLLAMA_MODELS."
        )
    try:
        return _read(manifest)
    except (UnusableError, OSError) as error:
        raise PlaygroundError(f"model: cannot load {name}: {error}.") from error


def load_failure(name: str, model: OllamaModel, error: PlaygroundError) -> PlaygroundError:
    """llama.cpp's refusal of the blob, under the name that the user knows and with its likeliest cause."""
    message = str(error).replace(str(model.path), name)
    if not message.startswith("model: cannot load") or "memory" in message:
        return PlaygroundError(message)
    if OWN_LAYOUT in model.notes:
        return PlaygroundError(f"{message.partition('. ')[0]}. {OWN_LAYOUT}")
    return PlaygroundError(
        f"{message} If Ollama runs it, it needs Ollama's own patches: use a GGUF file of it instead."
    )


def _manifests(listing: Listing) -> dict[str, Path]:
    """By name. Each is at FOLDER/HOST/NAMESPACE/MODEL/TAG, and the first store to have a name wins.

    The older folder also has stand-ins for the newer one's models, so it counts only where that has no live link.
    """
    found: dict[str, Path] = {}
    for store in places.ollama():
        with listing.skipping(store):
            for path in [*sorted(store.glob("manifests-v2/*/*/*/*")), *sorted(store.glob("manifests/*/*/*/*"))]:
                host, namespace, model, tag = path.parts[-4:]
                name = f"{host}/{namespace}/{model}:{tag}"
                if name.isascii() and not tag.startswith(".") and os.path.exists(path):
                    found.setdefault(_short(name), path)
    return found


def _short(name: str) -> str:
    """As `ollama list` shows it."""
    return PREFIX + re.sub(r"^(registry\.ollama\.ai|ollama\.com)/", "", name).removeprefix("library/")


def _read(manifest: Path) -> OllamaModel:
    """A manifest may be a list, with a child for each runner. A pull fetches only the one that Ollama will use."""
    store, data = manifest.parents[4], read_json(manifest, "manifest")
    if "manifests" not in data:
        return _model(store, data)
    try:
        children = [
            each for runner in _RUNNERS for each in data["manifests"] if each.get("runner", "").lower() == runner
        ]
    except (TypeError, AttributeError) as error:
        raise UnusableError("its manifest is damaged") from error
    failures = []
    for child in children:
        try:
            if "layers" in child:
                return _model(store, child)
            if (path := _blob_path(store, child)).exists():
                return _model(store, read_json(path, "manifest"))
        except UnusableError as error:
            failures.append(error)
    raise failures[0] if failures else UnusableError(_NO_GGUF)


def _model(store: Path, data: dict[str, Any]) -> OllamaModel:
    try:
        layers = {layer["mediaType"].removeprefix(_LAYER): layer for layer in data["layers"] or ()}
    except (KeyError, TypeError, AttributeError) as error:
        raise UnusableError("its manifest is damaged") from error
    if "model" not in layers:
        raise UnusableError(_NO_GGUF)
    if "adapter" in layers:
        raise UnusableError("its Modelfile adds a LoRA adapter, which cannot be applied here")
    path = _blob(store, layers["model"])
    header = read_header(path)
    if header.keys.get("split.count", 1) not in (0, 1):
        raise UnusableError("it is split into several blobs, which cannot be loaded here. Use its GGUF files instead")
    config: dict[str, Any] = {}
    with suppress(UnusableError, OSError):  # the model runs without it
        config = read_json(_blob(store, data.get("config")), "config")

    notes = []
    if header.architecture in _OWN_ARCHITECTURES or header.own("vision.block_count"):  # llama.cpp keeps that apart
        notes.append(OWN_LAYOUT)
    if ({"template", "prompt"} & layers.keys() or config.get("renderer")) and not has_chat_template(path):
        notes.append(GO_TEMPLATE)
    if {"system", "messages"} & layers.keys():
        notes.append(OWN_PROMPT)
    kind = config.get("file_type")
    return OllamaModel(path, header, None if kind == "unknown" else kind, notes)


def _blob(store: Path, layer: Any) -> Path:
    path = _blob_path(store, layer)
    if not path.is_file() or path.stat().st_size != layer.get("size"):
        raise UnusableError("its weights are missing or incomplete. Pull it again")
    return path


def _blob_path(store: Path, entry: Any) -> Path:
    digest = re.fullmatch("sha256[:-]([0-9a-f]{64})", str(entry.get("digest"))) if isinstance(entry, dict) else None
    if not digest:
        raise UnusableError("its manifest is damaged")
    return store / "blobs" / f"sha256-{digest[1]}"
