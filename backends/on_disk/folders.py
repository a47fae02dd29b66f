"""Finds GGUF files and transformers models in a folder and under it."""

import os
import re
from itertools import takewhile
from pathlib import Path

from backends.on_disk.gguf_header import parts_of, read_header
from backends.on_disk.listing import Listing, Source, UnusableError, read_json

MAX_DEPTH = 6
MAX_FOLDERS = 10_000  # under each folder that is searched

_QUANTIZATION = re.compile(
    r"(?<![a-z\d])(?:[IT]?Q\d(?:_[A-Z\d]{1,3}\b|_[A-Z\d](?=_))*|B?F16|F32|MXFP4)(?![a-z\d])", re.I
)
WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # in the order that transformers prefers


class FolderSearch:
    """Adds to a listing. Weights that several paths lead to are listed under the first."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._seen: set[str] = set()

    def add(self, root: Path, source: Source, repository: str | None = None) -> None:
        """If `root` is the main snapshot of a Hugging Face `repository`, its models are named after that."""
        walk = os.walk(root, followlinks=True, onerror=self._unreadable)
        for count, (here, inner, files) in enumerate(walk):
            folder = Path(here)
            if count == MAX_FOLDERS:
                self._listing.skip(f"the rest of {root}", f"it has over {MAX_FOLDERS:,} folders. Name one inside it")
                return
            if not self._is_new(folder):
                inner.clear()
                continue
            deeper = len(folder.relative_to(root).parts) < MAX_DEPTH
            inner[:] = sorted(name for name in inner if deeper and not name.startswith("."))
            if "config.json" in files and "modules.json" not in files:  # the second marks an embedding model
                name = repository if repository and folder == root else here
                with self._listing.skipping(name):
                    self._add_transformers(folder, name, source)
            for file in sorted(files):
                if file.lower().endswith(".gguf") and not file.startswith("."):
                    path = folder / file
                    name = f"{repository}:{path.relative_to(root).as_posix()}" if repository else str(path)
                    with self._listing.skipping(name):
                        self._add_gguf(path, name, source)

    def _add_gguf(self, path: Path, name: str, source: Source) -> None:
        parts = [path.with_name(each) for each in parts_of(path.name)]
        if any(part.exists() for part in takewhile(lambda part: part != path, parts)):
            return  # an earlier part stands for it
        size = _size(parts)
        if read_header(path).generates_text and self._is_new(path):
            named = _QUANTIZATION.findall(path.stem)
            self._listing.add(name, source, size, "gguf", named[-1].upper() if named else None)

    def _add_transformers(self, folder: Path, name: str, source: Source) -> None:
        weights = _weights(folder)
        if not weights:  # only a tokenizer was fetched, or it is some other program's config.json
            return
        config = read_json(folder / "config.json", "config.json")
        classes = str(config.get("architectures"))
        writes = re.search("ForCausalLM|LMHeadModel", classes) or (
            "ForConditionalGeneration" in classes and "vision_config" in config
        )
        if not writes or config.get("is_encoder_decoder"):
            return
        settings = config.get("quantization_config")
        method = settings.get("quant_method") if isinstance(settings, dict) else None
        if "quantization" in config and not method:
            raise UnusableError("it is quantised for MLX, which transformers cannot read")
        size = _size(weights)
        if self._is_new(weights[0]):
            self._listing.add(name, source, size, "transformers", method)

    def _is_new(self, path: Path) -> bool:
        real = os.path.realpath(path)
        is_new = real not in self._seen
        self._seen.add(real)
        return is_new

    def _unreadable(self, error: OSError) -> None:
        self._listing.skip(error.filename, f"it cannot be read ({error.strerror})")


def _weights(folder: Path) -> list[Path]:
    for name in WEIGHTS:
        if (folder / name).exists():
            return [folder / name]
        if (index := folder / f"{name}.index.json").exists():
            shards = read_json(index, index.name).get("weight_map")
            if not isinstance(shards, dict):
                raise UnusableError(f"its {index.name} is damaged")
            return [folder / shard for shard in sorted(set(map(str, shards.values())))]
    return []


def _size(files: list[Path]) -> int:
    if missing := next((file for file in files if not file.is_file()), None):
        raise UnusableError(f"{missing.name} is missing. Finish its download")
    return sum(file.stat().st_size for file in files)
